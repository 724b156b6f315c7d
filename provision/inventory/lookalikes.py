"""What pasting from a web page, or typing with a Chinese input method, leaves in place of plain characters."""

import re
import unicodedata

# Unicode does not count these as forms of the plain character, but they are taken for it.
_ALIKE = {"\u2236": ":", "\ua789": ":", "\u02d0": ":", "\u3001": ",", "\u2010": "-", "\u2011": "-", "\u2212": "-"}


def _plain_form(character: str) -> str | None:
    if character.isascii():
        return None
    if unicodedata.category(character) == "Cf":  # invisible
        return ""
    if character.isspace():
        return " "
    plain = _ALIKE.get(character) or unicodedata.normalize("NFKC", character)
    return plain if len(plain) == 1 and plain.isascii() else None


def is_blank_or_colon(character: str) -> bool:
    return _plain_form(character) in ("", " ", ":")


def letter_of_another_alphabet(name: str) -> str:
    """Name a Cyrillic or Greek letter in a word of Latin ones, and say what to do. Returns "" if there is none."""
    if name.isascii():
        return ""
    for word in re.findall(r"[^\W\d_]+", name):
        if not re.search("[a-zA-Z]", word):
            continue
        for letter in word:
            description = unicodedata.name(letter, "").lower()
            if description.startswith(("cyrillic", "greek")):
                return f"the character U+{ord(letter):04X} ({description}) is here; type the name again"
    return ""


def lookalike_hint(text: str) -> str:
    """Name the first such character in the text, and say what to do. Returns "" if there is none."""
    for character in "" if text.isascii() else text:
        plain = _plain_form(character)
        if plain is not None:
            remedy = "delete it"
            if plain:
                remedy = f"type a plain {'space' if plain == ' ' else f'`{plain}`'} in its place"
            name = unicodedata.name(character, "unnamed").lower()
            return f"the character U+{ord(character):04X} ({name}) is here; {remedy}"
    return ""
