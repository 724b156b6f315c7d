"""A task's arguments are declared once, on its class. Checking them and the reference page come from that."""

import dataclasses
import json
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass
from functools import cache
from pathlib import Path
from typing import Any

from provision.model.errors import InputError, Place, Problem, bad_input, suggest
from provision.model.values import ControllerFile, TypedFloat, TypedInt, Vault, as_typed, parse_bool
from provision.resources.modes import is_mode


@cache
def _found(folders: tuple[Path, ...], subfolder: str, name: str) -> ControllerFile | None:
    options = (path / Path(name).expanduser() for folder in folders for path in (folder / subfolder, folder))
    return next((ControllerFile(path.absolute()) for path in options if path.exists()), None)


@dataclass(frozen=True)
class Origin:
    """Where a task was written, and what it needs from there."""

    place: Place
    account: str
    folders: tuple[Path, ...]  # its role's folder, then the inventory's
    read: Callable[[Path], str]
    render: Callable[[Path], str]
    holds: Callable[[Any], bool]
    # Fills in the `$NAME`s of a path on the host. It is for what the user wrote, once; never for a path that was read.
    expanded: Callable[[str], str] = str

    def error(self, message: str, hint: str) -> InputError:
        return bad_input(message, self.place, hint)

    def find(self, name: str, subfolder: str) -> ControllerFile:
        if found := _found(self.folders, subfolder, name):
            return found
        raise self.error(
            f"the file `{name}` does not exist", f"put it at {self.folders[0] / subfolder / Path(name).expanduser()}"
        )


@dataclass(frozen=True)
class Argument:
    name: str
    kind: str
    doc: str
    default: Any
    aliases: tuple[str, ...]
    choices: tuple[str, ...]

    @property
    def required(self) -> bool:
        return self.default is MISSING


def arg(
    kind: str, doc: str, default: Any = MISSING, aliases: tuple[str, ...] = (), choices: tuple[str, ...] = ()
) -> Any:
    return dataclasses.field(default=default, metadata={"declared": (kind, doc, default, aliases, choices)})


def declared(resource: type) -> list[Argument]:
    return _declared(resource)


@cache
def _declared(resource: type) -> list[Argument]:
    return [Argument(f.name, *f.metadata["declared"]) for f in dataclasses.fields(resource) if f.metadata]


def _text(value: Any) -> str:
    if isinstance(value, dict | list):
        raise ValueError("one value, not a list or mapping")
    if "\0" in str(value):
        raise ValueError("text with no NUL character")
    return value if isinstance(value, ControllerFile) else str(value)


def _word(value: Any) -> str:
    text = as_typed(value) if isinstance(value, TypedFloat | TypedInt) else _text(value)
    if not text or text.startswith("-") or "\n" in text:
        raise ValueError("a name, on one line, that does not start with `-`")
    return text


def _path(value: Any) -> str:
    text = re.sub(r"^\$(HOME|\{HOME\})(?=/|$)", "~", _text(value))
    if not text.startswith(("/", "~")):
        raise ValueError("a path that starts with / or ~")
    return text


def _flag(value: Any) -> bool:
    if (answer := parse_bool(value)) is None:
        raise ValueError("true or false")
    return answer


def _number(value: Any) -> int:
    if not str(value).isdecimal():
        raise ValueError("a whole number")
    return int(value)


def _mode(value: Any) -> str:
    if isinstance(value, TypedInt) and not value.text.startswith("0"):
        raise ValueError(f'quoted, as "0{value}": Ansible would read {value} as the mode {value:04o}')
    text = f"{value:04o}" if isinstance(value, int) and not isinstance(value, bool) else _text(value)
    if text != "preserve" and not is_mode(text):
        raise ValueError('a mode such as "0644" or "u=rw,go=r"')
    return text


def _regex(value: Any) -> str:
    try:
        re.compile(_text(value))
    except re.error as error:
        raise ValueError(f"a regular expression ({error})") from None
    return _text(value)


def _list(convert: Callable[[Any], str], commas: bool) -> Callable[[Any], tuple[str, ...]]:
    def read(value: Any) -> tuple[str, ...]:
        if commas and isinstance(value, str):
            value = [word.strip() for word in re.split(r",(?!\s*[<>=!~])(?![^\[]*\])", value) if word.strip()]
        return tuple(map(convert, value if isinstance(value, list | tuple) else [value]))

    return read


def _command(value: Any) -> tuple[str, ...]:
    if isinstance(value, list):
        return tuple(map(_text, value))
    try:
        return tuple(shlex.split(_text(value)))
    except ValueError:
        raise ValueError("a command with its quotes closed") from None


def _mapping(value: Any) -> Mapping[str, Any]:
    if not isinstance(value, dict):
        raise ValueError("a mapping")
    return value


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "text": _text,
    "content": lambda value: json.dumps(value) if isinstance(value, dict | list) else str(value),
    "name": _word,
    "path": _path,
    "bool": _flag,
    "number": _number,
    "mode": _mode,
    "regex": _regex,
    "names": _list(_word, commas=True),
    "list": _list(_text, commas=False),
    "command": _command,
    "mapping": _mapping,
    "conditions": lambda value: value if isinstance(value, list) else [value],
}


def check_names(task: str, resource: type, given: Mapping[str, Place], place: Place) -> dict[str, str]:
    """Each given spelling's argument. Needs no values, so it runs before any template."""
    arguments = declared(resource)
    names = {alias: argument.name for argument in arguments for alias in (argument.name, *argument.aliases)}
    problems: list[Problem] = []
    seen: dict[str, str] = {}
    for key, where in given.items():
        if key not in names:
            hint = suggest(key, [argument.name for argument in arguments])
            problems += bad_input(f"`{task}` does not support the argument `{key}`", where, hint).problems
        elif seen.setdefault(names[key], key) != key:
            problems += bad_input(f"`{key}` and `{seen[names[key]]}` are one argument", where, "remove one").problems
    for argument in arguments if not problems else ():
        if argument.required and argument.name not in seen:
            problems += bad_input(f"`{task}` needs `{argument.name}`", place, argument.doc).problems
    if problems:
        raise InputError(*problems)
    return names


def convert(task: str, argument: Argument, value: Any, place: Place, expanded: Callable[[str], str] = str) -> Any:
    if isinstance(value, Vault):
        value.refuse()
    if argument.kind == "path" and isinstance(value, str):
        value = expanded(value)
    try:
        converted = _CONVERTERS[argument.kind](value)
    except ValueError as error:
        raise bad_input(f"`{argument.name}` of `{task}` must be {error}", place, argument.doc) from None
    if argument.choices and converted not in argument.choices:
        message = f"`{argument.name}` of `{task}` cannot be `{converted}`"
        raise bad_input(message, place, suggest(converted, argument.choices))
    return converted
