"""Compares Debian's versions, by the rules in deb-version(7)."""

import re
from itertools import zip_longest

_TEXT_AND_NUMBER = re.compile(r"(\D*)(\d*)")


def _weights(text: str) -> list[int]:
    """`~` sorts before the end of the text, letters after that, and all other characters last."""
    weights = []
    for character in text:
        if character == "~":
            weights.append(-1)
        else:
            weights.append(ord(character) if character.isalpha() else ord(character) + 256)
    return [*weights, 0]


def _compare_part(first: str, second: str) -> int:
    pairs = zip_longest(_TEXT_AND_NUMBER.findall(first), _TEXT_AND_NUMBER.findall(second), fillvalue=("", ""))
    for (first_text, first_number), (second_text, second_number) in pairs:
        left = (_weights(first_text), int(first_number or 0))
        right = (_weights(second_text), int(second_number or 0))
        if left != right:
            return -1 if left < right else 1
    return 0


def _parts(version: str) -> tuple[str, str, str]:
    """Return the epoch, the upstream version and the revision."""
    epoch, rest = version.split(":", 1) if ":" in version else ("0", version)
    upstream, revision = rest.rsplit("-", 1) if "-" in rest else (rest, "0")
    return epoch, upstream, revision


def is_at_least(version: str, minimum: str) -> bool:
    for part, minimum_part in zip(_parts(version), _parts(minimum), strict=True):
        if order := _compare_part(part, minimum_part):
            return order > 0
    return True
