"""What the engine tells whoever is watching."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from provision.model.change import Change, CommandOutput, Finding
from provision.model.diagnosis import Diagnosis
from provision.model.errors import Problem
from provision.model.stack import Stack
from provision.model.summary import CardUse, HostStatus, KeptItem, Losses, PlanSummary

Status = Literal["ok", "changed", "pending", "failed", "unreachable"]


@dataclass(frozen=True)
class Event:
    """`step` starts a step, `output` is a line from it, `log` is for the log alone, `done` ends a stage."""

    host: str
    kind: Literal["step", "output", "progress", "log", "done"]
    text: str = ""
    received: int = 0
    total: int = 0


Emit = Callable[[Event], None]


@dataclass
class HostReport:
    """All that a run has to say of one host."""

    name: str
    status: Status = "ok"
    system: str = ""
    stack: Stack | None = None
    summary: PlanSummary = field(default_factory=PlanSummary)
    undoing: str = ""
    diagnosis: Diagnosis | None = None
    host_status: HostStatus | None = None
    cards: list[CardUse] | None = None  # of `provision status --gpus`
    losses: Losses | None = None  # of `provision capture`
    output: CommandOutput | None = None  # of `provision run`
    kept: list[KeptItem] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    pending: list[str] = field(default_factory=list)
    preliminaries: list[str] = field(default_factory=list)  # what was done in order to connect
    warnings: list[str] = field(default_factory=list)  # what the user may need to act on
    notes: list[str] = field(default_factory=list)  # what is only worth knowing
    messages: list[str] = field(default_factory=list)  # from `debug` tasks, and of failures that the tasks provide for
    has_run_tasks: bool = False  # so the messages are no longer the plan's
    locked: dict[str, tuple[str | None, str | None]] = field(default_factory=dict)  # what moved in the lock
    reboot: bool = False  # planned, or done
    reboots_made: int = 0
    error: Problem | None = None
    has_all_checks: bool = True  # no tag has left one out
    # The rollout decides by these which hosts may be changed next.
    has_had_driver: bool = False  # so people may depend on its GPU
    has_passed_checks: bool = False
    awaits_users_reboot: bool = False

    def status_after_success(self) -> Status:
        if self.pending:
            return "pending"
        if any(not change.reports_no_change for change in self.changes):
            return "changed"
        return "ok"

    @property
    def is_verified(self) -> bool:
        has_proof = any(finding.status == "ok" for finding in self.findings)
        return has_proof and self.has_all_checks and self.status in ("ok", "changed")
