"""Host patterns such as `node[01:20]:2222` to host names."""

import re
import string
from itertools import product
from math import prod

from provision.inventory.yaml_file import lookalike_hint
from provision.model.errors import Place, bad_input

MAX_HOSTS = 100_000
_RANGE = re.compile(r"\[([^\[\]]*)\]")
_EXAMPLE = "write a range as `node[01:20]`, `node[1:9:2]` or `node-[a:f]`"


def _values(body: str, place: Place) -> list[str]:
    found = re.fullmatch(r"(\d{0,18}):(\d{1,18})(?::(\d{1,9}))?|([a-zA-Z]):([a-zA-Z])(?::(\d{1,9}))?", body)
    if not found:
        raise bad_input(f"`[{body}]` is not a host range", place, _EXAMPLE)
    step = int(found[3] or found[6] or 1)
    if found[4]:
        first, last = (string.ascii_letters.index(letter) for letter in (found[4], found[5]))
    else:
        first, last = int(found[1] or 0), int(found[2])
    if first > last or step == 0:
        raise bad_input(f"the range `[{body}]` is empty", place, _EXAMPLE)
    if found[4]:
        return list(string.ascii_letters[first : last + 1 : step])
    width = len(found[1]) if found[1].startswith("0") and len(found[1]) > 1 else 0
    if width and width != len(found[2]):
        raise bad_input(f"the ends of `[{body}]` differ in width", place, _EXAMPLE)
    check_host_count((last - first) // step + 1, place)
    return [str(number).zfill(width) for number in range(first, last + 1, step)]


def check_host_count(count: int, place: Place) -> None:
    if count > MAX_HOSTS:
        raise bad_input(f"this goes past the limit of {MAX_HOSTS:,} hosts", place, "check the range's ends")


def expand(pattern: str, place: Place) -> tuple[list[str], int | None]:
    """The names that a pattern stands for, and its port."""
    port = None
    if found := re.fullmatch(r"\[([0-9a-fA-F:]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*)\]:(\d{1,5})", pattern):
        return [found[1]], int(found[2])
    if _RANGE.sub("", pattern).count(":") == 1 and (found := re.fullmatch(r"(.+):(\d{1,5})", pattern)):
        pattern, port = found[1], int(found[2])
    pieces = _RANGE.split(pattern)
    literal = "".join(pieces[::2])
    if not pattern or literal.count(":") == 1 or pattern[0] == "-" or re.search(r"[^\w.:@%+-]", literal):
        hint = lookalike_hint(pattern) or "give one name or address, and put other details in variables"
        raise bad_input(f"`{pattern}` is not a host name", place, hint)
    choices = [_values(piece, place) if index % 2 else [piece] for index, piece in enumerate(pieces)]
    check_host_count(prod(map(len, choices)), place)
    return ["".join(parts) for parts in product(*choices)], port
