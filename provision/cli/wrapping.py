"""Sentences fitted to a terminal. Diffs and commands are left alone, so that they can be copied."""

import textwrap
from collections.abc import Iterable, Iterator
from itertools import accumulate

from rich.console import Console
from rich.text import Text

from provision.cli.terminal import styled

Part = str | tuple[str, str]
NARROWEST = 24


class Sentence(Text):
    """Goes on under its own start. An aside that does not fit starts a line."""

    indent = aside_at = 0


def sentence(lead: Iterable[Part], *parts: Part, aside: str = "") -> Sentence:
    line = Sentence()
    line.indent = len(line.append_text(styled(*lead)))
    line.aside_at = len(line.append_text(styled(*parts)))
    line.append_text(styled(("  " * bool(aside) + aside, "dim")))
    return line


def _rows(text: Text, width: int) -> Iterator[Text]:
    for paragraph in text.split("\n"):
        chunks = textwrap.wrap(
            paragraph.plain,
            width,
            expand_tabs=False,
            drop_whitespace=False,
            break_long_words=False,
            break_on_hyphens=False,
        )
        for row in paragraph.divide(accumulate(map(len, chunks))):
            row.rstrip()
            if row:
                yield row[len(row) - len(row.plain.lstrip()) :]


def fitted(lines: Iterable[Text], width: int) -> Iterator[Text]:
    for line in lines:
        if not isinstance(line, Sentence) or line.cell_len <= width or width - line.indent < NARROWEST:
            yield line
            continue
        lead, *parts = line.divide([line.indent, line.aside_at])
        for row in (row for part in parts for row in _rows(part, width - line.indent)):
            yield Text.assemble(lead, row)
            lead = Text(" " * line.indent)


def show(console: Console, lines: Iterable[Text]) -> None:
    """In a pipe each stays one line, for grep."""
    console.print(Text("\n").join(fitted(lines, console.width) if console.is_terminal else lines))
