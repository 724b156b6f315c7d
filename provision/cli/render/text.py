"""The pieces that all output is made of. Text from users and hosts is only ever printed as plain text."""

import re

from rich.text import Text

from provision.model.secrets import mask

# Some text, or some text and its style.
Part = str | tuple[str, str]

# The colours of a change's mark, of a diff's lines and of a status.
COLOURS = {
    "+": "green",
    "~": "yellow",
    "-": "red",
    "!": "bold yellow",
    "ok": "green",
    "changed": "yellow",
    "pending": "yellow",
    "skipped": "yellow",
}

# A terminal's escape sequences, such as ESC [ 31 m for red, or ESC ] 0 ; title BEL.
_ESCAPE_SEQUENCES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)?)")
# Control characters other than tab and newline, and those that turn the direction of text.
_CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    """Return the text with secrets masked, and without anything that a terminal would act on."""
    text = text.encode(errors="replace").decode()
    text = _ESCAPE_SEQUENCES.sub("", text)
    text = _CONTROL_CHARACTERS.sub("", text)
    return mask(text)


def styled(*parts: Part) -> Text:
    """Return the parts as one line, each made harmless."""
    line = Text()
    for part in parts:
        if isinstance(part, str):
            line.append(harmless(part))
        else:
            text, style = part
            line.append(harmless(text), style)
    return line


def count(number: int, noun: str) -> str:
    """Return words such as `1 host` or `2 hosts`."""
    if number == 1:
        return f"1 {noun}"
    return f"{number} {noun}s"
