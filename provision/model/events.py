"""What the engine tells whoever is watching."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from provision.model.change import Change, Finding
from provision.model.diagnosis import Diagnosis
from provision.model.errors import Problem
from provision.model.outlook import Condition, KeptItem, Outlook
from provision.model.stack import Stack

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
    name: str
    status: Status = "ok"
    system: str = ""
    stack: Stack | None = None
    outlook: Outlook = field(default_factory=Outlook)
    undoing: str = ""
    diagnosis: Diagnosis | None = None
    condition: Condition | None = None
    kept: list[KeptItem] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    pending: list[str] = field(default_factory=list)
    preliminaries: list[str] = field(default_factory=list)  # what was done in order to connect
    warnings: list[str] = field(default_factory=list)
    locked: dict[str, tuple[str | None, str | None]] = field(default_factory=dict)  # what moved in the lock
    reboot: bool = False  # planned, or done
    error: Problem | None = None
    has_all_checks: bool = True  # no tag has left one out

    @property
    def is_verified(self) -> bool:
        has_proof = any(finding.status == "ok" for finding in self.findings)
        return has_proof and self.has_all_checks and self.status in ("ok", "changed")
