"""What a plan means for a host, in its owner's terms."""

from dataclasses import dataclass, field
from typing import Literal

Verdict = Literal["unaffected", "rebuild", "breaks"]


@dataclass(frozen=True)
class Difference:
    """One part of the stack, before and after. Equal sides mean that it stays."""

    part: str  # driver, cuda, cudnn, or `env NAME`
    before: str | None
    after: str | None
    why: str = ""

    @property
    def kind(self) -> str:
        if self.before == self.after:
            return "="
        if self.before is None:
            return "+"
        if self.after is None:
            return "-"
        return "~"

    @property
    def text(self) -> str:
        if self.kind == "~":
            return f"{self.before} -> {self.after}"
        return self.after or self.before or ""


@dataclass(frozen=True)
class Impact:
    account: str
    env: str
    verdict: Verdict
    why: str


@dataclass(frozen=True)
class Space:
    mount: str
    needed: int
    free: int
    at_least: bool = False  # some of what goes there has no known size


@dataclass(frozen=True)
class MayRun:
    """A step that has nothing to do now, after one whose effects cannot be foreseen."""

    id: str
    role: str
    task: str
    after: str  # that earlier task


@dataclass
class PlanSummary:
    stack: list[Difference] = field(default_factory=list)
    impact: list[Impact] = field(default_factory=list)
    interrupts: list[str] = field(default_factory=list)
    space: list[Space] = field(default_factory=list)
    may_run: list[MayRun] = field(default_factory=list)


@dataclass(frozen=True)
class Unrecorded:
    """Something that was made or installed by hand, and that neither the inventory nor the lock has."""

    kind: Literal["env", "package", "apt"]
    name: str
    account: str = ""
    env: str = ""  # of a package


@dataclass(frozen=True)
class GpuProcess:
    pid: int
    user: str | None  # None if the process is in another container, or has just ended
    command: str
    memory_mib: int | None
    seconds: int | None  # since it started


@dataclass(frozen=True)
class CardUse:
    """One card in `provision status --gpus`. A figure is None where the card gives none."""

    index: int
    name: str
    load_percent: int | None
    memory_used_mib: int | None
    memory_total_mib: int | None
    processes: tuple[GpuProcess, ...]


@dataclass(frozen=True)
class HostStatus:
    """One host's line in `provision status`."""

    gpus: str
    driver: str | None
    cuda: tuple[str, ...]  # the default first
    cudnn: str | None
    envs: tuple[str, ...]
    drift: int | None  # None without an inventory, or where a plan cannot tell
    reboot_due: bool
    busy: tuple[str, ...]
    drained: bool
    drift_unknown: bool = False  # there is a plan, but only running a command would tell whether anything differs
    unrecorded: tuple[Unrecorded, ...] = ()


@dataclass(frozen=True)
class KeptItem:
    """Something that holds space on a host, in `provision history`."""

    kind: Literal["record", "cache", "saved"]
    name: str  # a record's time and author, a cache's name, or a saved folder
    bytes: int
    changes: tuple[str, ...] = ()  # what a record's apply did
    is_unfinished: bool = False


LossKind = Literal["cron", "unit", "edited", "checkout", "home", "folder", "file", "package", "password"]


@dataclass(frozen=True)
class Loss:
    """Something that a rebuild would not bring back."""

    kind: LossKind
    path: str  # or, for a package or a password, its name
    owner: str
    bytes: int | None = None
    detail: str = ""
    names: tuple[str, ...] = ()  # what is inside, where only some of a folder is lost
    at_least: bool = False  # the time was too short to measure all of it


@dataclass
class Losses:
    """What `capture` found that will not come back, and where it did not look."""

    found: list[Loss] = field(default_factory=list)
    not_searched: list[str] = field(default_factory=list)
