"""Expands host patterns such as `node[01:20]:2222` to host names."""

import re
import string
from itertools import product
from math import prod
from typing import NamedTuple

from provision.inventory.lookalikes import lookalike_hint
from provision.model.errors import Place, bad_input

MAX_HOSTS = 100_000
_RANGE = re.compile(r"\[([^\[\]]*)\]")
_NUMBER_RANGE = re.compile(r"(?P<first>\d{0,18}):(?P<last>\d{1,18})(?::(?P<step>\d{1,9}))?")
_LETTER_RANGE = re.compile(r"(?P<first>[a-zA-Z]):(?P<last>[a-zA-Z])(?::(?P<step>\d{1,9}))?")
# [fe80::1]:2222
_IPV6_WITH_PORT = re.compile(r"\[(?P<address>[0-9a-fA-F:]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*)\]:(?P<port>\d{1,5})")
_WITH_PORT = re.compile(r"(?P<pattern>.+):(?P<port>\d{1,5})")
_NOT_IN_A_HOST_NAME = re.compile(r"[^\w.:@%+-]")
_RANGE_HINT = "write a range as `node[01:20]`, `node[1:9:2]` or `node-[a:f]`"


class Expansion(NamedTuple):
    names: list[str]
    port: int | None


def check_host_count(count: int, place: Place) -> None:
    if count > MAX_HOSTS:
        raise bad_input(f"this goes past the limit of {MAX_HOSTS:,} hosts", place, "check the range's ends")


def _steps(first: int, last: int, bounds: re.Match[str], place: Place) -> range:
    """Return the numbers from first to last, both included, by the range's step."""
    step = int(bounds["step"] or 1)
    if first > last or step == 0:
        raise bad_input(f"the range `[{bounds[0]}]` is empty", place, _RANGE_HINT)
    return range(first, last + 1, step)


def _letters(bounds: re.Match[str], place: Place) -> list[str]:
    first = string.ascii_letters.index(bounds["first"])
    last = string.ascii_letters.index(bounds["last"])
    return [string.ascii_letters[index] for index in _steps(first, last, bounds, place)]


def _numbers(bounds: re.Match[str], place: Place) -> list[str]:
    first = bounds["first"]
    last = bounds["last"]
    numbers = _steps(int(first or 0), int(last), bounds, place)
    is_padded = first.startswith("0") and len(first) > 1
    if is_padded and len(first) != len(last):
        raise bad_input(f"the ends of `[{bounds[0]}]` differ in width", place, _RANGE_HINT)
    check_host_count(len(numbers), place)
    width = len(first) if is_padded else 0
    return [str(number).zfill(width) for number in numbers]


def _values_of_range(text: str, place: Place) -> list[str]:
    """Return what a range stands for. `text` is what is between its brackets."""
    if bounds := _NUMBER_RANGE.fullmatch(text):
        return _numbers(bounds, place)
    if bounds := _LETTER_RANGE.fullmatch(text):
        return _letters(bounds, place)
    raise bad_input(f"`[{text}]` is not a host range", place, _RANGE_HINT)


def _has_one_colon(pattern: str) -> bool:
    """Return whether there is one colon outside the ranges. That is before a port, since an IPv6 address has more."""
    return _RANGE.sub("", pattern).count(":") == 1


def _is_host_pattern(pattern: str) -> bool:
    if not pattern or pattern.startswith("-") or _has_one_colon(pattern):
        return False
    return not _NOT_IN_A_HOST_NAME.search(_RANGE.sub("", pattern))


def expand(pattern: str, place: Place) -> Expansion:
    """Return the names that a pattern stands for, and its port if it has one."""
    if ipv6 := _IPV6_WITH_PORT.fullmatch(pattern):
        return Expansion([ipv6["address"]], int(ipv6["port"]))
    port = None
    with_port = _WITH_PORT.fullmatch(pattern)
    if with_port and _has_one_colon(pattern):
        pattern = with_port["pattern"]
        port = int(with_port["port"])
    if not _is_host_pattern(pattern):
        hint = lookalike_hint(pattern) or "give one name or address, and put other details in variables"
        raise bad_input(f"`{pattern}` is not a host name", place, hint)

    choices = []
    for index, piece in enumerate(_RANGE.split(pattern)):
        is_range = index % 2 == 1  # plain text and ranges alternate
        choices.append(_values_of_range(piece, place) if is_range else [piece])
    check_host_count(prod(map(len, choices)), place)
    return Expansion(["".join(parts) for parts in product(*choices)], port)
