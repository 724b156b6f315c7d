"""A task's arguments are declared once, on its class. Checking them and the reference page come from that."""

import codecs
import dataclasses
import json
import posixpath
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from provision.model.errors import InputError, MissingFile, Place, Problem, bad_input, suggest
from provision.model.values import NOWHERE, ControllerFile, TypedFloat, TypedInt, Vault, as_typed, parse_bool
from provision.resources.modes import is_mode

# Not the commas in `numpy>=1,<2` or `ray[tune,serve]`.
_COMMA_BETWEEN_NAMES = re.compile(r",(?!\s*[<>=!~])(?![^\[]*\])")
# It ends the text of an argument that provision leaves to Ansible's module. See `foreign/handover.py`.
BY_ANSIBLE = ". This needs ansible-core"


def _find_on_controller(folders: tuple[Path, ...], subfolder: str, name: str) -> ControllerFile | None:
    for folder in folders:
        for parent in (folder / subfolder, folder):
            path = parent / Path(name).expanduser()
            if path.exists():
                return ControllerFile(path.absolute())
    return None


@dataclass(frozen=True)
class Origin:
    """Where a task was written, and what it needs from there."""

    place: Place
    account: str
    folders: tuple[Path, ...]  # where its files are looked for, its role's folder first
    read: Callable[[Path], str] = field(compare=False)
    render: Callable[[Path, Mapping[str, Any]], str] = field(compare=False)  # with these of Jinja's options
    holds: Callable[[Any], bool] = field(compare=False)
    # Fills in the `$NAME`s of a path on the host. It is for what the user wrote, once; never for a path that was read.
    expanded: Callable[[str], str] = field(default=str, compare=False)
    python: str | None = None  # the task's own `ansible_python_interpreter`, if it has one
    playbook_folder: Path | None = None

    @classmethod
    def built_in(cls, account: str) -> "Origin":
        """Return the origin of a step that provision itself makes, which has no role and no templates."""
        return cls(NOWHERE, account, (), read=str, render=lambda path, options: str(path), holds=bool)

    def error(self, message: str, hint: str) -> InputError:
        return bad_input(message, self.place, hint)

    def find(self, name: str, subfolder: str) -> ControllerFile:
        """Return a file of the role's or the inventory's, looking first in a subfolder such as `templates`."""
        found = _find_on_controller(self.folders, subfolder, name)
        if found is None:
            usual_place = self.folders[0] / subfolder / Path(name).expanduser()
            raise MissingFile(*self.error(f"the file `{name}` does not exist", f"put it at {usual_place}").problems)
        return found


def _from_working_folder(path: str, expanded: Callable[[str], str]) -> str:
    """Return a path whose variables are filled in, made absolute. A relative one starts where the login does."""
    # An empty path, or one that starts with a variable that is not set, is left to be refused.
    if not path or path.startswith(("/", "~", "$")):
        return path
    return posixpath.join(expanded("$PWD"), path)


def path_on_host(origin: Origin, path: str) -> str:
    """Return a path as an argument of the kind `any_path` would have it."""
    return _from_working_folder(origin.expanded(path), origin.expanded)


@dataclass(frozen=True)
class Argument:
    name: str
    kind: str
    doc: str
    default: Any
    aliases: tuple[str, ...]
    choices: tuple[str, ...]

    @property
    def shown_name(self) -> str:
        """A field ends in `_` if a method has its name. It then has that name as an alias."""
        return self.name.removesuffix("_")

    @property
    def required(self) -> bool:
        return self.default is MISSING


def arg(
    kind: str, doc: str, default: Any = MISSING, aliases: tuple[str, ...] = (), choices: tuple[str, ...] = ()
) -> Any:
    """Declare an argument of a task. `kind` is a key of `_CONVERTERS`. One with no default is required."""
    return field(default=default, metadata={"declared": (kind, doc, default, aliases, choices)})


@cache
def _declared(resource: type) -> list[Argument]:
    fields = dataclasses.fields(resource)
    return [Argument(each.name, *each.metadata["declared"]) for each in fields if each.metadata]


def declared(resource: type) -> list[Argument]:
    """Return the arguments that a task's class declares with `arg()`."""
    return _declared(resource)


# Each converter returns the value that a task gets, or raises a ValueError that completes "it must be ...".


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


def _any_path(value: Any) -> str:
    if not _text(value).startswith(("/", "~")):
        raise ValueError("a path that is not empty, and does not start with a variable that is not set")
    return _text(value)


def _encoding(value: Any) -> str:
    try:
        return codecs.lookup(_text(value)).name
    except LookupError:
        raise ValueError("an encoding, such as utf-8") from None


def _umask(value: Any) -> str:
    text = as_typed(value)
    if not re.fullmatch(r"0?[0-7]{1,3}", text):
        raise ValueError('a umask such as "0022"')
    return text


def _content(value: Any) -> str:
    if isinstance(value, dict | list):
        return json.dumps(value)
    return str(value)


def _flag(value: Any) -> bool:
    answer = parse_bool(value)
    if answer is None:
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


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return list(value) if isinstance(value, tuple) else [value]


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(_text(item) for item in _as_list(value))


def _items(value: Any) -> tuple[str, ...]:
    return _texts(value.split(",") if isinstance(value, str) else value)


def _names(value: Any) -> tuple[str, ...]:
    if isinstance(value, str):
        value = [name.strip() for name in _COMMA_BETWEEN_NAMES.split(value) if name.strip()]
    return tuple(_word(item) for item in _as_list(value))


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
    "content": _content,
    "name": _word,
    "path": _path,
    "any_path": _any_path,  # it may also be relative
    "encoding": _encoding,
    "umask": _umask,
    "bool": _flag,
    "number": _number,
    "mode": _mode,
    "regex": _regex,
    "names": _names,
    "list": _texts,
    "items": _items,  # a list, or one text with commas
    "command": _command,
    "mapping": _mapping,
    "conditions": _as_list,
    "any": lambda value: value,
}


def check_names(
    task: str, resource: type, given: Mapping[str, Place], place: Place, is_whole: bool = True
) -> dict[str, str]:
    """Refuse unknown, repeated and missing arguments. Return each argument's own name, by each of its spellings."""
    arguments = declared(resource)
    own_names = {}
    for argument in arguments:
        for spelling in (argument.name, *argument.aliases):
            own_names[spelling] = argument.name

    problems: list[Problem] = []
    spelling_used: dict[str, str] = {}
    for spelling, where in given.items():
        if spelling not in own_names:
            hint = suggest(spelling, [argument.shown_name for argument in arguments])
            problems += bad_input(f"`{task}` does not support the argument `{spelling}`", where, hint).problems
        elif own_names[spelling] in spelling_used:
            other = spelling_used[own_names[spelling]]
            problems += bad_input(f"`{spelling}` and `{other}` are one argument", where, "remove one").problems
        else:
            spelling_used[own_names[spelling]] = spelling
    if problems:  # a misspelt argument would also be reported as missing
        raise InputError(*problems)

    for argument in arguments:
        if is_whole and argument.required and argument.name not in spelling_used:
            problems += bad_input(f"`{task}` needs `{argument.name}`", place, argument.doc).problems
    if problems:
        raise InputError(*problems)
    return own_names


def convert(task: str, argument: Argument, value: Any, place: Place, expanded: Callable[[str], str] = str) -> Any:
    """Return an argument's value in the type that the task expects."""
    if isinstance(value, Vault):
        value.refuse()
    if argument.kind == "path" and isinstance(value, str):
        value = expanded(value)
    if argument.kind == "any_path" and isinstance(value, str):
        value = _from_working_folder(expanded(value), expanded)
    try:
        converted = _CONVERTERS[argument.kind](value)
    except ValueError as error:
        raise bad_input(f"`{argument.shown_name}` of `{task}` must be {error}", place, argument.doc) from None
    if argument.choices and converted not in argument.choices:
        message = f"`{argument.name}` of `{task}` cannot be `{converted}`"
        raise bad_input(message, place, suggest(converted, argument.choices))
    return converted
