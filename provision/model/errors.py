"""Errors that users read: a place, a cause and a way out."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from difflib import get_close_matches


@dataclass(frozen=True)
class Place:
    file: str
    line: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


@dataclass(frozen=True)
class Citation:
    """A place, with what the user wrote there."""

    place: Place
    text: str = ""


@dataclass(frozen=True)
class Edit:
    """A setting and a value for it, in YAML."""

    key: str
    value: str
    env: str = ""
    note: str = ""


@dataclass(frozen=True)
class Problem:
    message: str
    cites: tuple[Citation, ...] = ()
    causes: tuple[str, ...] = ()
    hint: str = ""
    hosts: tuple[str, ...] = ()
    fixes: tuple[tuple[Edit, ...], ...] = ()  # each is enough alone; `hint` words them

    def __str__(self) -> str:
        named = ", ".join(self.hosts[:3]) + (f" and {len(self.hosts) - 3} more" if self.hosts[3:] else "")
        lines = [f"{named}: {self.message}" if named else self.message]
        lines += [f"  {cite.place}   {cite.text}".rstrip() for cite in self.cites]
        lines += [f"  {cause}" for cause in self.causes]
        return "\n".join([*lines, f"hint: {self.hint}"] if self.hint else lines)

    def on(self, host: str) -> "Problem":
        return replace(self, hosts=(host,))


class InputError(Exception):
    """Bad input or an impossible stack. Nothing has been changed."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


class HostError(Exception):
    """One host cannot go on; the others can."""

    def __init__(self, message: str, causes: Iterable[str] = (), hint: str = "") -> None:
        super().__init__(message)
        self.problem = Problem(message, causes=tuple(causes), hint=hint)


class NoPython(HostError):
    """The host has none, and none was named."""


class Unreachable(HostError):
    """No connection, or it was lost."""


class NotLetIn(Unreachable):
    """The host answered, and paramiko could not log in."""


class Untrusted(Unreachable):
    """The host's key is not one to trust. Trying again will not mend that."""


def bad_input(message: str, place: Place | None, hint: str = "") -> InputError:
    return InputError(Problem(message, (Citation(place),) if place else (), hint=hint))


def suggest(word: object, choices: Iterable[str]) -> str:
    """A hint that names the likely choice, or else lists them."""
    names = sorted(choices)
    if close := get_close_matches(str(word).lower(), names, n=1, cutoff=0.7):
        return f"did you mean `{close[0]}`?"
    return "use one of: " + ", ".join(names[:30]) + (", ..." if names[30:] else "")


def merge_problems(problems: Iterable[Problem]) -> list[Problem]:
    """One problem for all the hosts that share it, since a group's mistake reaches each of them."""
    hosts: dict[Problem, dict[str, None]] = {}
    for problem in problems:
        hosts.setdefault(replace(problem, hosts=()), {}).update(dict.fromkeys(problem.hosts))
    return [replace(problem, hosts=tuple(names)) for problem, names in hosts.items()]
