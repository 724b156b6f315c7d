"""File modes, octal or symbolic, as chmod reads them."""

import re

_CLAUSE = re.compile(r"([ugoa]*)((?:[-+=](?:[ugo]|[rwxXst]*))+)")
_SHIFT = {"u": 6, "g": 3, "o": 0}
_SPECIAL = {("u", "s"): 0o4000, ("g", "s"): 0o2000, ("o", "t"): 0o1000}
UMASK = 0o022


def is_mode(text: str) -> bool:
    return bool(re.fullmatch(r"(0o?)?[0-7]{1,4}", text)) or all(map(_CLAUSE.fullmatch, text.split(",")))


def _bits(who: str, letters: str, mode: int, is_directory: bool) -> int:
    if letters in _SHIFT:
        return (mode >> _SHIFT[letters] & 7) << _SHIFT[who]
    executable = "x" in letters or ("X" in letters and (is_directory or bool(mode & 0o111)))
    plain = 4 * ("r" in letters) + 2 * ("w" in letters) + executable
    return plain << _SHIFT[who] | sum(_SPECIAL.get((who, letter), 0) for letter in set(letters))


def apply_mode(text: str, current: int, is_directory: bool) -> int:
    if text[0].isdigit():
        return int(text, 8)
    mode = current
    for whom, operations in _CLAUSE.findall(text):
        for sign, letters in re.findall(r"([-+=])([^-+=]*)", operations):
            before = mode
            for who in "ugo" if not whom or "a" in whom else whom:
                bits = _bits(who, letters, before, is_directory) & (0o7777 if whom else ~UMASK)
                if sign == "=":
                    mode &= ~_bits(who, "rwxst", 0, False)
                mode = mode & ~bits if sign == "-" else mode | bits
    return mode
