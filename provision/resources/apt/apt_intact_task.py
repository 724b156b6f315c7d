"""The `apt_intact` task: reinstalls packages whose files someone has deleted."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from provision import remote
from provision.downloads.session import Session
from provision.model.change import Change
from provision.resources.apt.request import held_among, holds_released
from provision.resources.apt.run import apt_get
from provision.resources.apt.specs import package_in, without_epoch
from provision.resources.arguments import arg
from provision.resources.base import Footprint, Resource
from provision.resources.state import PACKAGES, State
from provision.transport.calls import Call


@dataclass(frozen=True)
class _Reinstall:
    specs: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class AptIntact(Resource):
    """Reinstalls, at the same version, packages that have lost a program or a shared library."""

    name: tuple[str, ...] = arg("names", "Patterns for the packages' names")
    version: str = arg("name", "Only packages whose version matches this pattern", "*")

    @property
    def subject(self) -> str:
        return ", ".join(self.name)

    @property
    def _lost_files(self) -> Call[Any]:
        """Reads one missing path for each package that lacks any."""
        return Call(remote.probes.lost_package_files, patterns=list(self.name))

    def reads(self) -> list[Call[Any]]:
        return [PACKAGES, self._lost_files]

    def change(self, state: State) -> Change | None:
        lost_files = state.value(self._lost_files)
        damaged = []
        for name in lost_files:
            package = state.packages.get(name)
            if package and package.installed and fnmatchcase(without_epoch(package.version), self.version):
                damaged.append(name)
        if not damaged:
            return None

        specs = tuple(f"{name}={state.packages[name].version}" for name in damaged)
        example = lost_files[damaged[0]]
        summary = f"reinstall {', '.join(damaged)}: {example} is missing"
        return Change("~", summary, actions=("reinstall", *damaged, f"missing={example}"), work=_Reinstall(specs))

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint()  # nobody wants the damage back

    def predict(self, state: State, change: Change) -> None:
        state.packages_will_change = True

    def apply(self, session: Session, state: State, change: Change) -> None:
        specs = change.work_as(_Reinstall).specs
        names = [package_in(spec) for spec in specs]
        state.apt.refresh(session, state.files)
        with holds_released(session, held_among(names, state)):
            apt_get(session, ["--reinstall", "--no-remove", "install", *specs])


TASK = AptIntact
