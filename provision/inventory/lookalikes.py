"""Finds what pasting from a web page, or typing with a Chinese input method, leaves in place of plain characters."""

import re
import unicodedata

# Unicode does not count these as forms of the plain character, but people take them for it.
_TAKEN_FOR = {
    "\N{RATIO}": ":",
    "\N{MODIFIER LETTER COLON}": ":",
    "\N{MODIFIER LETTER TRIANGULAR COLON}": ":",
    "\N{IDEOGRAPHIC COMMA}": ",",
    "\N{HYPHEN}": "-",
    "\N{NON-BREAKING HYPHEN}": "-",
    "\N{MINUS SIGN}": "-",
}
_INVISIBLE_CATEGORY = "Cf"
_RUN_OF_LETTERS = re.compile(r"[^\W\d_]+")


def _plain_form(character: str) -> str | None:
    """Return the ASCII character that this one looks like, "" if it is invisible, or None if it is no lookalike."""
    if character.isascii():
        return None
    if unicodedata.category(character) == _INVISIBLE_CATEGORY:
        return ""
    if character.isspace():
        return " "
    plain = _TAKEN_FOR.get(character) or unicodedata.normalize("NFKC", character)
    if len(plain) == 1 and plain.isascii():
        return plain
    return None


def _hint_about(character: str, remedy: str) -> str:
    name = unicodedata.name(character, "unnamed").lower()
    return f"the character U+{ord(character):04X} ({name}) is here; {remedy}"


def is_blank_or_colon(character: str) -> bool:
    """Return whether the character is invisible, or looks like a plain space or colon and is not one."""
    return _plain_form(character) in ("", " ", ":")


def other_alphabet_hint(name: str) -> str:
    """Return a hint about a Cyrillic or Greek letter in a word of Latin ones, or "" if there is none."""
    if name.isascii():
        return ""
    for word in _RUN_OF_LETTERS.findall(name):
        if not re.search("[a-zA-Z]", word):
            continue
        for letter in word:
            if unicodedata.name(letter, "").startswith(("CYRILLIC", "GREEK")):
                return _hint_about(letter, "type the name again")
    return ""


def lookalike_hint(text: str) -> str:
    """Return a hint about the first character that only looks like a plain one, or "" if there is none."""
    if text.isascii():
        return ""
    for character in text:
        plain = _plain_form(character)
        if plain is None:
            continue
        if plain == "":
            return _hint_about(character, "delete it")
        if plain == " ":
            return _hint_about(character, "type a plain space in its place")
        return _hint_about(character, f"type a plain `{plain}` in its place")
    return ""
