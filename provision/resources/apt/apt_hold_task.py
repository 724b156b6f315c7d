"""The `apt_hold` task: holds installed packages at their version, or releases them."""

from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

from provision.downloads.session import Session
from provision.model.change import Change
from provision.resources.apt.run import run_waiting_for_locks
from provision.resources.apt.specs import without_epoch
from provision.resources.arguments import arg
from provision.resources.base import Footprint, Resource
from provision.resources.state import PACKAGES, State
from provision.transport.calls import Call


@dataclass(frozen=True)
class _Marking:
    verb: str  # apt-mark's
    names: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class AptHold(Resource):
    """Keeps installed packages out of upgrades, unattended ones included."""

    name: tuple[str, ...] = arg("names", "Patterns for the packages' names")
    version: str = arg("name", "Only packages whose version matches this pattern", "*")
    state: str = arg("name", "Whether to hold them or to release them", "held", choices=("held", "released"))

    @property
    def subject(self) -> str:
        return ", ".join(self.name)

    @property
    def _should_be_held(self) -> bool:
        return self.state == "held"

    def reads(self) -> list[Call[Any]]:
        return [PACKAGES]

    def _applies_to(self, name: str, version: str) -> bool:
        if not any(fnmatchcase(name, pattern) for pattern in self.name):
            return False
        return fnmatchcase(without_epoch(version), self.version)

    def change(self, state: State) -> Change | None:
        names = []
        for name, package in sorted(state.packages.items()):
            if package.held != self._should_be_held and self._applies_to(name, package.version):
                names.append(name)
        if not names:
            return None

        count = "1 package" if len(names) == 1 else f"{len(names)} packages"
        if self._should_be_held:
            verb = "hold"
            summary = f"hold {count} against upgrades"
        else:
            verb = "unhold"
            summary = f"release the hold on {count}"
        return Change("~", summary, details=tuple(names), actions=(verb, *names), work=_Marking(verb, tuple(names)))

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint(packages=True)

    def predict(self, state: State, change: Change) -> None:
        for name in change.work_as(_Marking).names:
            state.packages[name] = replace(state.packages[name], held=self._should_be_held)

    def apply(self, session: Session, state: State, change: Change) -> None:
        marking = change.work_as(_Marking)
        run_waiting_for_locks(session, ["apt-mark", marking.verb, *marking.names])


TASK = AptHold
