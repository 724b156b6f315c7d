"""A change is data: diffs, JSON and the journal are views of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import unified_diff
from typing import Any, Literal

DIFF_LIMIT = 256 * 1024


def abridged(names: Sequence[str], most: int = 8) -> str:
    """For a summary; the details have them all."""
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)


@dataclass(frozen=True)
class PackageMove:
    """Of a Debian package. None is not installed."""

    name: str
    before: str | None
    after: str | None

    def __str__(self) -> str:
        if self.before and self.after:
            return f"~ {self.name} {self.before} -> {self.after}"
        return f"{'+' if self.after else '-'} {self.name} {self.after or self.before}"


@dataclass(frozen=True)
class RemoteFile:
    url: str
    sha256: str | None = None


@dataclass(frozen=True)
class Change:
    kind: Literal["+", "~", "-"]
    summary: str
    path: str | None = None
    before: bytes | None = None
    after: bytes | None = None
    details: tuple[str, ...] = ()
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
    private: bool = False  # not every account may read the file, so its contents are not shown
    copied_from: str | None = None  # the file on the host that the contents come from
    # What the resource needs to carry it out; it may hold secrets, and is never shown.
    work: Any = field(default=None, repr=False, compare=False)
    # The engine fills these in.
    id: str = ""
    role: str = ""
    task: str = ""
    account: str = ""
    reversible: bool = True

    @property
    def interrupts(self) -> bool:
        """Whether it stops GPU jobs."""
        return self.reboot or (self.disruptive and not self.env)

    @property
    def diff(self) -> str:
        before, after = self.before or b"", self.after or b""
        if self.private or before == after or b"\0" in before + after or len(before + after) > DIFF_LIMIT:
            return ""
        old, new = (data.decode(errors="replace").splitlines(keepends=True) for data in (before, after))
        source = "/dev/null" if self.before is None else str(self.path)
        lines = unified_diff(old, new, source, str(self.path), n=2)
        return "".join(line if line.endswith("\n") else line + "\n" for line in lines)


@dataclass(frozen=True)
class Finding:
    """One result of a check."""

    status: Literal["ok", "failed", "skipped"]
    text: str
    task: str = ""

    def __str__(self) -> str:
        return self.text if self.text.startswith(self.task) else f"{self.task}: {self.text}"
