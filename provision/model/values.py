"""Values read from users' files. They behave as plain ones and remember how and where they were written."""

from pathlib import Path
from typing import Any, NoReturn, Self

from provision.model.errors import Place, bad_input

NOWHERE = Place("(built in)")
HEADER = "#jinja2:"  # starts a template's first line of options


class PlacedDict(dict[Any, Any]):
    def __init__(self, place: Place = NOWHERE) -> None:
        super().__init__()
        self.place = place
        self.places: dict[Any, Place] = {}

    def put(self, key: Any, value: Any, place: Place) -> None:
        self[key] = value
        self.places[key] = place

    def absorb(self, other: "PlacedDict") -> None:
        self.update(other)
        self.places.update(other.places)

    def with_values(self, values: dict[Any, Any]) -> "PlacedDict":
        """Return a mapping that was written at the same places and holds these."""
        other = PlacedDict(self.place)
        for key, value in values.items():
            other.put(key, value, self.places.get(key, self.place))
        return other


class PlacedList(list[Any]):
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
    return container.places.get(key, fallback) if isinstance(container, PlacedDict | PlacedList) else fallback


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
    return value.text if isinstance(value, TypedFloat | TypedInt) else str(value)


class Template(str):
    """Text with `{{ }}` from a user's file. No other string is ever evaluated, so no host's words are."""

    place: Place

    @classmethod
    def of(cls, text: str, place: Place) -> Self:
        template = cls(text)
        template.place = place
        return template


def text_or_template(text: str, place: Place) -> str:
    has_comment = "#}" in text.partition("{#")[2]  # `${#list}` alone is the shell's
    is_template = "{{" in text or "{%" in text or has_comment or text.startswith(HEADER)
    return Template.of(text, place) if is_template else text


class Vault:
    """An encrypted value, harmless until something reads it."""

    def __init__(self, ciphertext: str, place: Place) -> None:
        self.ciphertext = ciphertext
        self.place = place

    def refuse(self, *_: object) -> NoReturn:
        raise bad_input(
            "this value is encrypted with ansible-vault, which provision cannot open",
            self.place,
            "pass it with `-e NAME=VALUE` or `-e @FILE`; for passwords, -k and -K ask",
        )

    __str__ = __bool__ = __eq__ = __iter__ = __len__ = __add__ = __radd__ = __int__ = refuse
    __hash__ = object.__hash__


class ControllerFile(str):
    """The absolute path of a file on the controller, as opposed to a URL or a path on the host."""

    @property
    def path(self) -> Path:
        return Path(self)


def parse_bool(value: Any) -> bool | None:
    """Ansible's spellings of true and false; None for anything else."""
    text = str(value).strip().lower()
    if text in ("true", "yes", "on", "y", "t", "1"):
        return True
    return False if text in ("false", "no", "off", "n", "f", "0") else None
