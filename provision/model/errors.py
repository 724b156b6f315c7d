"""Errors that users read: a place, a cause and a way out."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from provision.model.spelling import closest_name

_MOST_HOSTS_NAMED = 3
_MOST_CHOICES_LISTED = 30


@dataclass(frozen=True)
class Place:
    """A line of a file. A flag such as `--limit` is a place too, with no line."""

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
    """A change to the inventory that would solve a problem: a setting, and a value for it in YAML."""

    key: str
    value: str
    env: str = ""
    note: str = ""
    brings: tuple[str, ...] = ()  # the requirements that come with a framework's value, in place of the user's


@dataclass(frozen=True)
class Problem:
    """One error or warning, in the parts that the terminal and `--json` show."""

    message: str
    cites: tuple[Citation, ...] = ()
    causes: tuple[str, ...] = ()
    hint: str = ""
    hosts: tuple[str, ...] = ()
    # Each group of edits solves the problem on its own. `hint` says the same in words.
    fixes: tuple[tuple[Edit, ...], ...] = ()

    def __str__(self) -> str:
        lines = [self._headline()]
        for cite in self.cites:
            lines.append(f"  {cite.place}   {cite.text}".rstrip())
        for cause in self.causes:
            lines.append(f"  {cause}")
        if self.hint:
            lines.append(f"hint: {self.hint}")
        return "\n".join(lines)

    def _headline(self) -> str:
        names = ", ".join(self.hosts[:_MOST_HOSTS_NAMED])
        if len(self.hosts) > _MOST_HOSTS_NAMED:
            names += f" and {len(self.hosts) - _MOST_HOSTS_NAMED} more"
        return f"{names}: {self.message}" if names else self.message

    def on(self, host: str) -> "Problem":
        """Return the same problem as one of this host."""
        return replace(self, hosts=(host,))


class InputError(Exception):
    """The input is bad, or asks for an impossible stack. Nothing has been changed."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


class MissingModule(InputError):
    """A task names a module that cannot be found or cannot be run. That matters only on a host that runs the task."""


class MissingFile(InputError):
    """A task names a file or a role that is not on the controller."""


class HostError(Exception):
    """One host cannot go on; the others can."""

    def __init__(self, message: str, causes: Iterable[str] = (), hint: str = "") -> None:
        super().__init__(message)
        self.problem = Problem(message, causes=tuple(causes), hint=hint)
        self.values: Mapping[str, object] = {}  # for `register`, if a task goes on after the error


class TaskFailed(HostError):
    """A task has failed, and has more than a message for `register`, `failed_when` and `until`."""

    def __init__(self, message: str, values: Mapping[str, object], causes: Iterable[str] = ()) -> None:
        super().__init__(message, causes)
        self.values = values


class NoPython(HostError):
    """No Python was found on the host, and the inventory does not name one."""


class WrongSudoPassword(HostError):
    """sudo has refused the password that it was given."""


class Unreachable(HostError):
    """The host could not be connected to, or the connection was lost."""


class NotLetIn(Unreachable):
    """The host answered, and paramiko could not log in."""


class Untrusted(Unreachable):
    """The host's key is not one to trust. Trying again will not mend that."""


def bad_input(message: str, place: Place | None, hint: str = "") -> InputError:
    """Return an error with one problem, for the caller to raise."""
    cites = (Citation(place),) if place else ()
    return InputError(Problem(message, cites, hint=hint))


def suggest(word: object, choices: Iterable[str], otherwise: str = "") -> str:
    """Return a hint that names the choice that was probably meant.

    If no choice is close, the hint is `otherwise`, or by default a list of the choices.
    """
    names = sorted(choices)
    if meant := closest_name(word, names):
        return f"did you mean `{meant}`?"
    if otherwise:
        return otherwise
    listed = names[:_MOST_CHOICES_LISTED]
    if len(names) > len(listed):
        listed.append("...")
    return "use one of: " + ", ".join(listed)


def merge_problems(problems: Iterable[Problem]) -> list[Problem]:
    """Return each problem once, with all the hosts that have it. A mistake in a group reaches each of its hosts."""
    hosts_by_problem: dict[Problem, list[str]] = {}
    for problem in problems:
        hosts = hosts_by_problem.setdefault(replace(problem, hosts=()), [])
        hosts.extend(problem.hosts)
    return [replace(problem, hosts=tuple(dict.fromkeys(hosts))) for problem, hosts in hosts_by_problem.items()]


def as_host_error(error: HostError | InputError) -> HostError:
    """A task that uses a result is rendered in the middle of the run. An error in it then fails this host alone."""
    if isinstance(error, HostError):
        return error
    failure = HostError(error.problems[0].message)
    failure.problem = error.problems[0]
    return failure
