from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from provision.model.change import Change
from provision.resources.apt_run import run_waiting_for_locks
from provision.resources.arguments import arg
from provision.resources.base import Footprint, Resource
from provision.resources.state import PACKAGES, State
from provision.transport.agent import Call
from provision.transport.session import Session


@dataclass(frozen=True, kw_only=True)
class AptHold(Resource):
    """Keeps installed packages out of upgrades, unattended ones included."""

    name: tuple[str, ...] = arg("names", "Patterns for the packages")
    version: str = arg("name", "Only those whose version matches this pattern", "*")

    def reads(self) -> list[Call]:
        return [PACKAGES]

    def change(self, state: State) -> Change | None:
        loose = [
            name
            for name, package in sorted(state.packages.items())
            if not package.held and any(fnmatchcase(name, pattern) for pattern in self.name)
            if fnmatchcase(package.version.split(":")[-1], self.version)
        ]
        summary = f"hold {len(loose)} package{'s' * (len(loose) != 1)} against upgrades"
        return Change("~", summary, details=tuple(loose)) if loose else None

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint(packages=True)

    def predict(self, state: State, change: Change) -> None:
        state.packages.update({name: replace(state.packages[name], held=True) for name in change.details})

    def apply(self, session: Session, state: State, change: Change) -> None:
        run_waiting_for_locks(session, ["apt-mark", "hold", *change.details])
