from dataclasses import dataclass
from fnmatch import fnmatchcase

from provision.model.change import Change
from provision.resources.apt_index import package_in
from provision.resources.apt_request import holds_released
from provision.resources.apt_run import apt_get
from provision.resources.arguments import arg
from provision.resources.base import Footprint, Resource
from provision.resources.state import PACKAGES, State
from provision.transport.agent import Call, call
from provision.transport.session import Session


@dataclass(frozen=True, kw_only=True)
class AptIntact(Resource):
    """Reinstalls, at the same version, packages that have lost a program or a shared library."""

    name: tuple[str, ...] = arg("names", "Patterns for the packages")
    version: str = arg("name", "Only those whose version matches this pattern", "*")

    def reads(self) -> list[Call]:
        return [PACKAGES, call("lost_package_files", patterns=list(self.name))]

    def change(self, state: State) -> Change | None:
        versions = {name: package.version for name, package in state.packages.items() if package.installed}
        lost = state.value(self.reads()[1])
        damaged = [n for n in lost if n in versions and fnmatchcase(versions[n].split(":")[-1], self.version)]
        if not damaged:
            return None
        summary = f"reinstall {', '.join(damaged)}: {lost[damaged[0]]} is missing"
        return Change("~", summary, work=[f"{name}={versions[name]}" for name in damaged])

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint()  # nobody wants the damage back

    def predict(self, state: State, change: Change) -> None:
        state.packages_will_change = True

    def apply(self, session: Session, state: State, change: Change) -> None:
        state.apt.refresh(session, state.files)
        held = [name for name in map(package_in, change.work) if state.packages[name].held]
        with holds_released(session, held):
            apt_get(session, ["--reinstall", "--no-remove", "install", *change.work])
