"""The list of what will not come back, for the terminal and as a comment at the end of an inventory."""

import re
from collections.abc import Iterator

from rich.text import Text

from provision.cli.render.text import harmless, styled
from provision.cli.render.wrapping import sentence
from provision.model.change import abridged
from provision.model.sizes import size
from provision.model.summary import Loss, Losses

_HEADINGS = {
    "cron": "Cron jobs",
    "unit": "systemd units",
    "edited": "Edited settings",
    "checkout": "Checkouts with unpushed work",
    "home": "The rest of the homes",
    "folder": "Folders",
    "file": "Files",
    "package": "Packages",
    "password": "Passwords",
}
_MOST_NAMES = 40  # of those inside one folder; the JSON has them all
_SIZE_COLUMN = re.compile(r"(?m)^# +>?[\d.]+ [kMGT]?B ")


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else "?" for char in text)


def _row(loss: Loss, owner_width: int, most_names: int) -> tuple[str, str]:
    """Return the size and the owner as columns, and then what is lost."""
    amount = "" if loss.bytes is None else (">" if loss.at_least else "") + size(loss.bytes)
    text = loss.path
    if loss.names:
        text += f": {abridged(loss.names, most_names)}"
    if loss.detail:
        text += f" ({loss.detail})"
    # A file's name may hold a line break, after which YAML would read on.
    return f"{amount:>8}  {loss.owner:<{owner_width}}  ", _printable(text)


def _rows(losses: Losses, most_names: int) -> Iterator[tuple[str, str]]:
    """Yield each line as its indented start and its text."""
    owner_width = max((len(loss.owner) for loss in losses.found), default=0)
    last_kind = None
    for loss in losses.found:
        if loss.kind != last_kind:
            yield "  ", _HEADINGS[loss.kind]
            last_kind = loss.kind
        columns, text = _row(loss, owner_width, most_names)
        yield f"  {columns}", text
    yield "  ", "Not searched"
    for place in losses.not_searched:
        yield "    ", _printable(place)


def loss_lines(losses: Losses, verbose: bool) -> Iterator[Text]:
    yield styled(("  What will not come back. Copy what you need of it before a wipe:", "bold"))
    for start, text in _rows(losses, most_names=1 << 20 if verbose else 8):
        yield sentence([f"  {start}"], text)


def _first_line(host: str) -> str:
    return f"# What will not come back on {host}. Copy what you need of it before a wipe.\n"


def _last_line(host: str) -> str:
    return f"# (`provision capture --update` rewrites {host}'s list, down to this line.)\n"


def loss_comment(host: str, losses: Losses) -> str:
    lines = [f"# {start}{harmless(text)}\n" for start, text in _rows(losses, _MOST_NAMES)]
    return _first_line(host) + "".join(lines) + _last_line(host)


def with_loss_comment(text: str, host: str, losses: Losses) -> str:
    """Return an inventory's text with the host's list renewed, unless only sizes have changed."""
    comment = loss_comment(host, losses)
    earlier = re.search(f"{re.escape(_first_line(host))}(#.*\n)*?{re.escape(_last_line(host))}", text)
    if earlier is None:
        return text.removesuffix("\n") + "\n\n" + comment
    if _SIZE_COLUMN.sub("", earlier[0]) == _SIZE_COLUMN.sub("", comment):
        return text
    return text[: earlier.start()] + comment + text[earlier.end() :]
