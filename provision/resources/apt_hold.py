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
    state: str = arg("name", "How they should be", "held", choices=("held", "released"))

    def reads(self) -> list[Call]:
        return [PACKAGES]

    def change(self, state: State) -> Change | None:
        names = []
        for name, package in sorted(state.packages.items()):
            is_meant = any(fnmatchcase(name, pattern) for pattern in self.name)
            is_meant = is_meant and fnmatchcase(package.version.split(":")[-1], self.version)
            if is_meant and package.held != (self.state == "held"):
                names.append(name)
        if not names:
            return None
        count = "1 package" if len(names) == 1 else f"{len(names)} packages"
        summary = f"hold {count} against upgrades" if self.state == "held" else f"release the hold on {count}"
        return Change("~", summary, details=tuple(names))

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint(packages=True)

    def predict(self, state: State, change: Change) -> None:
        for name in change.details:
            state.packages[name] = replace(state.packages[name], held=self.state == "held")

    def apply(self, session: Session, state: State, change: Change) -> None:
        run_waiting_for_locks(session, ["apt-mark", "hold" if self.state == "held" else "unhold", *change.details])
