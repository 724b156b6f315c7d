"""The `driver_update` task: moves the driver to a newer release of the same branch."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from provision.downloads.session import Session
from provision.model.change import Change, abridged
from provision.model.driver_names import CUDA_LIBRARY, SIGNED_MODULE, belongs_to_driver, branch_in
from provision.model.versions import upstream
from provision.resources.apt.checks import NotAsAsked
from provision.resources.apt.index import Unsolvable
from provision.resources.apt.request import Request, solve
from provision.resources.apt.specs import as_specs
from provision.resources.apt.updates import Update, pending_versions
from provision.resources.arguments import arg
from provision.resources.state import State


def _solve_within_driver(session: Session, state: State, request: Request) -> Request:
    """Solve the request, and refuse it if it would remove a package that is no part of the driver."""
    request = solve(session, state, request)
    other_removals = [name for name in request.transaction.removals if not belongs_to_driver(name)]
    if other_removals:
        raise NotAsAsked(f"apt would also remove {abridged(other_removals)}")
    return request


def _explain(error: Unsolvable | NotAsAsked) -> str:
    """Return, on one line, why the update cannot be made and what to do about it."""
    parts = []
    if isinstance(error, NotAsAsked):  # the message of the other only lists the packages that were asked for
        parts.append(error.problem.message)
    parts += error.problem.causes[:2]
    if error.problem.hint:
        parts.append(error.problem.hint)
    return "; ".join(parts)


@dataclass(frozen=True, kw_only=True)
class DriverUpdate(Update):
    """Moves the installed driver to the newest release of its branch. With signed modules, the kernel moves too."""

    branch: str = arg("name", "The driver's branch, which it never leaves")
    signed_modules: tuple[str, ...] = arg(
        "names", "The metapackages of Ubuntu's signed modules, if the driver uses those", ()
    )
    held_with_it: tuple[str, ...] = arg("names", "The kernel's packages that are held with the driver", ())

    @property
    def keeps_outgoing(self) -> bool:
        return True

    def _superseded_packages(self, state: State, updated: Collection[str], old_release: str) -> list[str]:
        """Return the packages that serve only the old release: its firmware, and older kernels' signed modules."""
        names = []
        for name in sorted(state.packages):
            if name in updated or name in self.signed_modules:
                continue
            is_its_firmware = name.startswith("nvidia-firmware-") and name.endswith(old_release)
            if is_its_firmware or SIGNED_MODULE.fullmatch(name):
                names.append(name)
        return names

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        state.apt.refresh(session, state.files)
        driver_packages = [name for name in state.packages if belongs_to_driver(name)]
        in_branch = [name for name in driver_packages if branch_in(name) in (None, self.branch)]
        versions = pending_versions(session, state, in_branch)

        # The version of libcuda's package is the driver's release. Other packages have numbers of their own.
        libraries = [name for name in versions if CUDA_LIBRARY.fullmatch(name)]
        if not libraries:
            return None
        old_release = upstream(state.packages[libraries[0]].version)
        new_release = upstream(versions[libraries[0]])

        specs = [name for name in self.signed_modules if name not in versions]
        specs += as_specs(versions)
        if old_release == new_release:
            summary = f"update the packages of driver {old_release}"
        else:
            summary = f"update driver {old_release} to {new_release}"
            specs += [f"{name}-" for name in self._superseded_packages(state, versions, old_release)]

        request = Request("install", tuple(specs), may_release=(*driver_packages, *self.held_with_it))
        try:
            request = _solve_within_driver(session, state, request)
        except (Unsolvable, NotAsAsked) as error:
            state.left_undone.append(f"driver {old_release} is not updated: {_explain(error)}")
            return None
        change = replace(change, summary=summary, actions=("update-driver", old_release, new_release))
        return self.describe_request(session, state, change, request)


TASK = DriverUpdate
