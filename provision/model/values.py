"""Values read from users' files. They behave as plain ones and remember how and where they were written."""

from pathlib import Path
from typing import Any, NoReturn, Self

from provision.model.errors import InputError, Place

NOWHERE = Place("(provision's defaults)")
HEADER = "#jinja2:"  # starts a template's first line of options


class PlacedDict(dict[Any, Any]):
    """A mapping that knows where it was written, and where each of its keys was."""

    def __init__(self, place: Place = NOWHERE) -> None:
        super().__init__()
        self.place = place
        self.places: dict[Any, Place] = {}

    def put(self, key: Any, value: Any, place: Place) -> None:
        self[key] = value
        self.places[key] = place

    def absorb(self, other: "PlacedDict") -> None:
        """Take over the other mapping's values with their places. They replace those under the same keys."""
        self.update(other)
        self.places.update(other.places)

    def with_values(self, values: dict[Any, Any]) -> "PlacedDict":
        """Return a mapping that was written at the same places and holds these."""
        other = PlacedDict(self.place)
        for key, value in values.items():
            other.put(key, value, self.places.get(key, self.place))
        return other


class PlacedList(list[Any]):
    """A list that knows where it was written, and where each of its items was."""

    def __init__(self, place: Place = NOWHERE) -> None:
        super().__init__()
        self.place = place
        self.places: dict[Any, Place] = {}

    def put(self, value: Any, place: Place) -> None:
        self.places[len(self)] = place
        self.append(value)

    def with_values(self, values: list[Any]) -> "PlacedList":
        """Return a list that was written at the same places and holds these."""
        other = PlacedList(self.place)
        other.extend(values)
        other.places.update(self.places)
        return other


def place_of(container: Any, key: Any, fallback: Place) -> Place:
    """Return where a key or an index was written, or the fallback if the container does not know."""
    if isinstance(container, PlacedDict | PlacedList):
        return container.places.get(key, fallback)
    return fallback


class TypedFloat(float):
    """A number that keeps its spelling, because `3.10` is not `3.1` when it is a version."""

    text: str

    @classmethod
    def of(cls, value: float, text: str) -> Self:
        number = cls(value)
        number.text = text
        return number


class TypedInt(int):
    """A whole number that keeps its spelling: `0644` is a mode, and `007` may be a password."""

    text: str

    @classmethod
    def of(cls, value: int, text: str) -> Self:
        number = cls(value)
        number.text = text
        return number


def as_typed(value: Any) -> str:
    """Return a value as text. A number is spelt as the user typed it."""
    return value.text if isinstance(value, TypedFloat | TypedInt) else str(value)


class Template(str):
    """Text with `{{ }}` from a user's file. No other string is ever evaluated, so text from a host never is."""

    place: Place

    @classmethod
    def of(cls, text: str, place: Place) -> Self:
        template = cls(text)
        template.place = place
        return template


def text_or_template(text: str, place: Place) -> str:
    """Return text from a user's file as a Template if it has any of Jinja's syntax, and otherwise as it is."""
    _, _, after_comment_start = text.partition("{#")
    has_comment = "#}" in after_comment_start  # `${#list}` alone is the shell's
    is_template = "{{" in text or "{%" in text or has_comment or text.startswith(HEADER)
    return Template.of(text, place) if is_template else text


class Decrypted(str):
    """The text of a `!vault` value."""


class Vault:
    """An encrypted value that no password of this run opens. It is harmless until something reads it."""

    def __init__(self, ciphertext: str, error: InputError) -> None:
        self.ciphertext = ciphertext
        self._problems = error.problems

    def refuse(self, *_: object) -> NoReturn:
        raise InputError(*self._problems)

    # Whatever a template or a setting does with the value raises that error.
    __str__ = __bool__ = __eq__ = __iter__ = __len__ = __add__ = __radd__ = __int__ = refuse
    __hash__ = object.__hash__


class ControllerFile(str):
    """The absolute path of a file on the controller, as opposed to a URL or a path on the host."""

    @property
    def path(self) -> Path:
        return Path(self)


def parse_bool(value: Any) -> bool | None:
    """Return True or False for one of Ansible's spellings of them, and None for anything else."""
    text = str(value).strip().lower()
    if text in ("true", "yes", "on", "y", "t", "1"):
        return True
    if text in ("false", "no", "off", "n", "f", "0"):
        return False
    return None
