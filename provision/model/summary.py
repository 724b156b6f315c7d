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


@dataclass(frozen=True)
class KeptItem:
    """Something that holds space on a host, in `provision history`."""

    kind: Literal["record", "cache", "saved"]
    name: str  # a record's time and author, a cache's name, or a saved folder
    bytes: int
    changes: tuple[str, ...] = ()  # what a record's apply did
    is_unfinished: bool = False
