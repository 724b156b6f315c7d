"""The `no_old_kernels` task: makes room in /boot for a new kernel."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from provision.downloads.session import Session
from provision.model.change import Change
from provision.model.driver_names import kernel_of_image
from provision.resources.apt.request import Request, read_packages, simulate_request
from provision.resources.apt.updates import Update, administrators_kernel_holds, pending_kernel_versions
from provision.resources.arguments import arg
from provision.resources.base import Footprint
from provision.resources.state import State
from provision.transport.session import CommandFailed

# Matches `-generic` in 6.8.0-90-generic.
_FLAVOUR = re.compile(r"-[a-z].*")


def _packages_of(kernels: Collection[str], packages: Collection[str]) -> list[str]:
    """Return those of the packages that belong to one of these kernels."""
    endings = []
    for kernel in kernels:
        endings.append(f"-{kernel}")
        # The headers that all flavours share are named without the flavour.
        endings.append(f"-{_FLAVOUR.sub('', kernel)}")
    return [name for name in packages if name.startswith("linux-") and name.endswith(tuple(endings))]


@dataclass(frozen=True, kw_only=True)
class NoOldKernels(Update):
    """Makes room for a pending kernel: removes the kernels that `apt autoremove` would, and nothing else."""

    held_with_driver: tuple[str, ...] = arg("names", "The kernel's packages that are held with a signed driver", ())

    def change(self, state: State) -> Change | None:
        if not state.kernel.old:
            return None
        return Change("-", "", actions=("purge",))

    def _is_room_needed(self, session: Session, state: State) -> bool:
        is_kernel_pending = bool(pending_kernel_versions(session, state))
        if is_kernel_pending and not administrators_kernel_holds(state, self.held_with_driver):
            return True
        # A kernel is left without its initramfs when /boot runs out of room.
        return "initramfs" in state.kernel.lacks.get(state.kernel.newest, ())

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        if not self._is_room_needed(session, state):
            return None
        unneeded_packages = simulate_request(session, state, Request("autoremove")).transaction.removals
        unneeded_kernels = {kernel_of_image(name) for name in unneeded_packages}
        kernels = [kernel for kernel in state.kernel.old if kernel in unneeded_kernels]
        names = _packages_of(kernels, unneeded_packages)
        if not names:
            return None

        request = simulate_request(session, state, Request("remove", tuple(names), options=("--purge",)))
        if set(request.transaction.removals) != set(names):
            return None  # apt would take something else with them
        change = replace(change, summary=f"old kernel {', '.join(kernels)}", actions=("purge", *kernels))
        return self.describe_request(session, state, change, request)

    def apply(self, session: Session, state: State, change: Change) -> None:
        try:
            super().apply(session, state, change)
        except CommandFailed:
            # apt also tries to finish a kernel whose module did not build, which is for the later steps to mend.
            # So its failure counts only if one of the old packages is still there.
            installed = read_packages(session)
            if any(name in installed for name in change.removals):
                raise

    def footprint(self, change: Change) -> Footprint | None:
        return None  # archives drop old kernels, and a rollback must not depend on them


TASK = NoOldKernels
