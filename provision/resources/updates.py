"""Pending updates: the driver's within its branch, and those of all that is neither driver, CUDA nor kernel."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from provision.facts.kernel import KERNELS
from provision.model.change import Change, abridged
from provision.model.driver_names import (
    CUDA_LIBRARY,
    SIGNED_MODULE,
    belongs_to_driver,
    branch_in,
    kernel_metapackages,
    matches_any,
)
from provision.model.errors import HostError
from provision.model.versions import upstream
from provision.resources.apt_checks import NotAsAsked
from provision.resources.apt_index import Unsolvable
from provision.resources.apt_request import Request, simulated, solved
from provision.resources.apt_task import AptTask
from provision.resources.arguments import arg
from provision.resources.state import PACKAGES, State
from provision.transport.agent import Call
from provision.transport.session import Session


def pending_versions(session: Session, state: State, names: Collection[str]) -> dict[str, str]:
    """Return the version that an upgrade would give each of these. One that Ubuntu is still phasing in can wait."""
    versions = {}
    for name, offers in state.apt.offers(session, names).items():
        for offer in offers:
            if offer.is_candidate and not offer.is_phased and offer.version != state.packages[name].version:
                versions[name] = offer.version
    return versions


def as_specs(versions: dict[str, str]) -> tuple[str, ...]:
    return tuple(f"{name}={version}" for name, version in sorted(versions.items()))


@dataclass(frozen=True, kw_only=True)
class Update(AptTask):
    """Only apt can say whether there is anything to update, so each starts as a change and `preview` decides."""

    def reads(self) -> list[Call]:
        return [PACKAGES, KERNELS]

    def change(self, state: State) -> Change | None:
        return Change("~", "", disruptive=True)

    def remaining(self, session: Session, state: State) -> Change | None:
        return None


@dataclass(frozen=True, kw_only=True)
class DriverUpdate(Update):
    """Moves the installed driver to the newest release of its branch. Signed modules take the kernel with them."""

    branch: str = arg("name", "The driver's branch, which it never leaves")
    signed_modules: tuple[str, ...] = arg("names", "The metapackages of Ubuntu's signed modules, if it uses those", ())
    held_with_it: tuple[str, ...] = arg("names", "The kernel's packages that are held with it", ())

    @property
    def keeps_outgoing(self) -> bool:
        return True

    def _superseded(self, state: State, versions: dict[str, str], old: str) -> list[str]:
        """Return the packages that serve only the old release: its firmware, and older kernels' signed modules."""
        names = []
        for name in state.packages.keys() - {*versions, *self.signed_modules}:
            is_its_firmware = name.startswith("nvidia-firmware-") and name.endswith(old)
            if is_its_firmware or SIGNED_MODULE.fullmatch(name):
                names.append(name)
        return sorted(names)

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        state.apt.refresh(session, state.files)
        installed = [name for name in state.packages if belongs_to_driver(name)]
        own = [name for name in installed if branch_in(name) in (None, self.branch)]
        versions = pending_versions(session, state, own)
        library = next((name for name in versions if CUDA_LIBRARY.fullmatch(name)), None)
        if library is None:
            return None
        old, new = upstream(state.packages[library].version), upstream(versions[library])
        specs = [*(name for name in self.signed_modules if name not in versions), *as_specs(versions)]
        if old != new:
            specs += [f"{name}-" for name in self._superseded(state, versions, old)]
        request = Request("install", tuple(specs), may_release=(*installed, *self.held_with_it))
        try:
            request = solved(session, state, request)
            if others := [name for name in request.transaction.removals if not belongs_to_driver(name)]:
                raise NotAsAsked(f"apt would also remove {abridged(others)}")
        except (Unsolvable, NotAsAsked) as error:
            reasons = [*error.problem.causes[:2], error.problem.hint]
            if isinstance(error, NotAsAsked):
                reasons.insert(0, error.problem.message)
            state.left_undone.append(f"driver {old} is not updated: {'; '.join(filter(None, reasons))}")
            return None
        summary = f"update driver {old} to {new}" if old != new else f"update the packages of driver {old}"
        return self.described(session, state, replace(change, summary=summary), request)


@dataclass(frozen=True, kw_only=True)
class PackageUpdates(Update):
    """Installs what `apt upgrade` would, except for the kernel, the driver, CUDA and cuDNN. It removes nothing."""

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        state.apt.refresh(session, state.files)
        if state.apt.refresh_errors:
            error = state.apt.refresh_errors[0]
            state.left_undone.append(f"some updates may be missing, since apt could not read a repository: {error}")
        pending = simulated(session, state, Request("upgrade", options=("--with-new-pkgs",))).transaction
        kernel_packages = kernel_metapackages(state.packages)
        versions = {}
        for name in pending.replaced:
            # The inventory and the lock decide the versions of CUDA and cuDNN.
            is_cuda = name in pending.from_nvidia and not matches_any(name, ["*container*", "cuda-keyring"])
            if not (is_cuda or belongs_to_driver(name) or name in kernel_packages or state.packages[name].held):
                versions[name] = pending.installs[name]
        if not versions:
            return None
        request = solved(session, state, Request("install", as_specs(versions)))
        if request.transaction.removals or request.transaction.replaces_driver:
            causes = [line for line in request.transaction.lines() if line.split()[1] not in versions]
            hint = "install these updates with apt by hand, or hold the package that needs this"
            raise HostError("the pending updates would remove packages or change the driver", causes[:8], hint)
        return self.described(session, state, replace(change, summary=f"update {abridged(sorted(versions))}"), request)
