"""Fits sentences to a terminal. Diffs and commands are left alone, so that they can be copied."""

import re
from collections.abc import Iterable, Iterator

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from provision.cli.render.text import Part, styled

# With less room than this beside its lead, a sentence is left for the terminal to wrap.
_NARROWEST_COLUMN = 24
# What is never broken: a word, path or URL, or a command in backticks with the punctuation around it.
_UNBREAKABLE = re.compile(r"(?:`[^`]*`|\S)+")


class Sentence(Text):
    """A line that may be wrapped. It has a lead, such as a mark, then its text, and then perhaps an aside.

    The text goes on under its own start. If the line does not fit, the aside starts a row of its own.
    """

    text_start = 0
    aside_start = 0


def sentence(lead: Iterable[Part], *parts: Part, aside: str = "") -> Sentence:
    line = Sentence()
    line.append_text(styled(*lead))
    line.text_start = len(line)
    line.append_text(styled(*parts))
    line.aside_start = len(line)
    if aside:
        line.append_text(styled((f"  {aside}", "dim")))
    return line


def _rows_of_paragraph(paragraph: Text, width: int) -> Iterator[Text]:
    """Yield rows with as many words as fit. A word that is wider than a row gets one to itself."""
    plain = paragraph.plain
    words = list(_UNBREAKABLE.finditer(plain))
    if not words:
        return
    row_start = words[0].start()
    row_end = words[0].end()
    for word in words[1:]:
        if cell_len(plain[row_start : word.end()]) > width:
            yield paragraph[row_start:row_end]
            row_start = word.start()
        row_end = word.end()
    yield paragraph[row_start:row_end]


def _wrapped(line: Sentence, width: int) -> Iterator[Text]:
    lead = line[: line.text_start]
    text = line[line.text_start : line.aside_start]
    aside = line[line.aside_start :]
    for paragraph in [*text.split("\n"), *aside.split("\n")]:
        for row in _rows_of_paragraph(paragraph, width - line.text_start):
            yield Text.assemble(lead, row)
            lead = Text(" " * line.text_start)


def fitted(lines: Iterable[Text], width: int) -> Iterator[Text]:
    """Yield the lines, with each sentence that is too wide broken between its words."""
    for line in lines:
        if isinstance(line, Sentence) and line.cell_len > width and width - line.text_start >= _NARROWEST_COLUMN:
            yield from _wrapped(line, width)
        else:
            yield line


def show(console: Console, lines: Iterable[Text]) -> None:
    """Print the lines. They are wrapped only on a terminal: in a pipe each stays one line, for grep."""
    if console.is_terminal:
        lines = fitted(lines, console.width)
    console.print(Text("\n").join(lines))
