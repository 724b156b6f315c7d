"""A change is data: diffs, JSON and the journal are views of it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeVar

DIFF_LIMIT = 256 * 1024
ANY_PACKAGE = "*"  # among the removals of a task whose packages a result will name

_INHERITED_BY_PARTS = ("role", "task", "account", "reversible", "provisional", "may_run", "depends_on")

T = TypeVar("T")


def abridged(names: Sequence[str], most: int = 8) -> str:
    """Return the first few names, and how many more there are."""
    text = ", ".join(names[:most])
    if len(names) > most:
        text += f" and {len(names) - most} more"
    return text


@dataclass(frozen=True)
class PackageMove:
    """A Debian package's version before and after a change. None means that it is not installed."""

    name: str
    before: str | None
    after: str | None

    def __str__(self) -> str:
        if self.before and self.after:
            return f"~ {self.name} {self.before} -> {self.after}"
        if self.after:
            return f"+ {self.name} {self.after}"
        return f"- {self.name} {self.before}"


@dataclass(frozen=True)
class CommandOutput:
    """What a task's command gave. The two streams are empty unless a keyword of the task uses them."""

    command: str | list[str]  # a shell's script, or a program's words
    status: int
    stdout: str = ""
    stderr: str = ""
    last_lines: tuple[str, ...] = ()  # of both streams, for an error message
    keeps_line_ends: bool = False  # in the result's two streams


@dataclass(frozen=True)
class Outcome:
    """What only carrying a change out can tell, such as the name of a temporary file."""

    values: Mapping[str, object]  # for `register`, under Ansible's keys
    changed: bool = True  # false if there turned out to be nothing to do


@dataclass(frozen=True)
class RemoteFile:
    url: str
    sha256: str | None = None


@dataclass(frozen=True, slots=True)  # a large fleet has tens of thousands
class Change:
    kind: Literal["+", "~", "-"]
    summary: str
    path: str | None = None
    before: bytes | None = None
    after: bytes | None = None
    details: tuple[str, ...] = ()
    # What will be done, in fixed terms such as ("write", "mode=0644") or ("start", "nginx"). A saved plan digests these
    # in place of the summary and details, so they must tell apart any two changes that those do. They are never shown.
    actions: tuple[str, ...] = field(default=(), repr=False)
    fetch: tuple[str, ...] = ()
    files: tuple[RemoteFile, ...] = ()  # what apt, conda or pip will fetch
    fetch_bytes: int = 0
    space: Mapping[str, int] = field(default_factory=dict)  # bytes, by a path on the disk that they go to
    unknown: str = ""  # what only carrying it out will tell
    packages: tuple[PackageMove, ...] = ()
    removals: tuple[str, ...] = ()
    disruptive: bool = False  # disturbs a stack that works
    env: str | None = None  # an env's folder, if its running programs would be disturbed
    reboot: bool = False
    provisional: bool = False  # depends on what an earlier step does
    may_run: bool = False  # it has nothing to do unless an earlier step makes it necessary
    depends_on: str = ""  # the result that decides whether it runs, or what it does
    reports_no_change: bool = False  # a command with `changed_when: false`
    private: bool = False  # not every account may read the file, so its contents are not shown
    copied_from: str | None = None  # the file on the host that the contents come from
    # Of a change to many files, the change to each. They are carried out together, and shown one by one.
    parts: tuple["Change", ...] = field(default=(), repr=False)
    # What the resource needs to carry it out; it may hold secrets, and is never shown.
    work: object = field(default=None, repr=False, compare=False)
    # The engine fills these in.
    id: str = ""
    role: str = ""
    task: str = ""
    account: str = ""
    reversible: bool = True

    def work_as(self, kind: type[T]) -> T:
        """Return `work`, which the task that made this change knows the type of."""
        assert isinstance(self.work, kind), self.work
        return self.work

    def itemised(self) -> list["Change"]:
        """Return the change's parts, each as a change of the same task. Without parts, return the change itself."""
        if not self.parts:
            return [self]
        inherited = {name: getattr(self, name) for name in _INHERITED_BY_PARTS}
        changes = []
        for number, part in enumerate(self.parts):
            changes.append(replace(part, id=f"{self.id}.{number}", private=part.private or self.private, **inherited))
        return changes

    @property
    def takes_something_away(self) -> bool:
        return self.disruptive or self.kind == "-" or bool(self.removals)

    @property
    def incoming_packages(self) -> dict[str, str]:
        """The version of each Debian package that the change installs or replaces."""
        return {move.name: move.after for move in self.packages if move.after}

    @property
    def file_digests(self) -> dict[str, str]:
        """The SHA-256 of each of `files` that has one, by its address."""
        return {file.url: file.sha256 for file in self.files if file.sha256}

    @property
    def interrupts(self) -> bool:
        """Whether it stops GPU jobs."""
        return self.reboot or (self.disruptive and not self.env)

    @property
    def diff(self) -> str:
        """A unified diff of the file, or nothing if the file is private, binary or large."""
        before = self.before or b""
        after = self.after or b""
        if self.private or before == after:
            return ""
        if b"\0" in before + after or len(before + after) > DIFF_LIMIT:
            return ""
        from provision.model.diffs import unified_diff  # slow to import, and a converged host has no diff

        old_name = "/dev/null" if self.before is None else str(self.path)
        return unified_diff(before.decode(errors="replace"), after.decode(errors="replace"), old_name, str(self.path))


def itemised(changes: Iterable[Change]) -> list[Change]:
    """Return the changes as they are shown, with the parts of each in its place."""
    return [part for change in changes for part in change.itemised()]


@dataclass(frozen=True)
class Finding:
    """One result of a check."""

    status: Literal["ok", "failed", "skipped"]
    text: str
    task: str = ""

    def __str__(self) -> str:
        return self.text if self.text.startswith(self.task) else f"{self.task}: {self.text}"
