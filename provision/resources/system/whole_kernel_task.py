"""The `whole_kernel` task: completes a kernel that was installed without its modules or its initramfs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from provision.downloads.session import Session
from provision.facts.kernel import KERNELS
from provision.model.change import Change, abridged
from provision.model.driver_names import kernel_of_image
from provision.resources.apt import kernel_companions
from provision.resources.apt.base import AptTask
from provision.resources.apt.checks import NotAsAsked
from provision.resources.apt.index import Unsolvable
from provision.resources.apt.request import Request, held_among, solve
from provision.resources.base import Footprint, Resource
from provision.resources.state import PACKAGES, State
from provision.resources.system.initramfs_task import UPDATE_INITRAMFS
from provision.transport.calls import Call


@dataclass(frozen=True)
class _Candidates:
    """The packages that the kernel lacks. `preview` turns those that can be installed into a Request."""

    names: tuple[str, ...]


def _wanted_packages(state: State) -> list[str]:
    """Return the packages that the newest kernel should have beside its image."""
    newest = state.kernel.newest
    lacking = state.kernel.lacks.get(newest, ())
    lacks_modules_in_use = any(part not in ("nvidia", "initramfs") for part in lacking)
    if lacks_modules_in_use:
        wanted = kernel_companions.extra_modules(newest, state.packages)
    else:
        # A new series may have no `-extra` package at all, so only its own series says what a kernel should have.
        series = kernel_companions.kernel_series(newest)
        same_series = [name for name in state.packages if f"-{series}." in name]
        wanted = kernel_companions.extra_modules(newest, same_series)
    if "nvidia" in lacking:
        wanted += kernel_companions.headers(newest, state.packages)
        wanted += kernel_companions.signed_module(newest, state.packages)
    return wanted


@dataclass(frozen=True, kw_only=True)
class WholeKernel(AptTask):
    """Gives the newest kernel what the others have: `linux-modules-extra`, the GPU's module and an initramfs."""

    def expand(self) -> Iterable[Resource]:
        return [self, _FirstInitramfs(origin=self.origin)]

    def reads(self) -> list[Call[Any]]:
        return [PACKAGES, KERNELS]

    def change(self, state: State) -> Change | None:
        newest = state.kernel.newest
        if not any(kernel_of_image(name) == newest for name in state.packages):
            return None  # it was built by hand
        missing = [name for name in _wanted_packages(state) if name not in state.packages]
        if not missing:
            return None
        return Change("+", abridged(missing), actions=("install", *missing), work=_Candidates(tuple(missing)))

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        state.apt.refresh(session, state.files)
        # The packages are added one by one, so that one that cannot be had does not keep the others out.
        request = Request("install")
        for name in state.apt.available(session, change.work_as(_Candidates).names):
            try:
                with_package = solve(session, state, request.with_automatic([name]))
            except (Unsolvable, NotAsAsked):
                continue  # a signed module for another release of the driver; the boot guard passes over its kernel
            transaction = with_package.transaction
            if not transaction.is_disruptive and not held_among(transaction.touched, state):
                request = with_package
        if not request.specs:
            return None
        change = replace(change, summary=abridged(request.specs), actions=("install", *request.specs))
        return self.describe_request(session, state, change, request)

    def remaining(self, session: Session, state: State) -> Change | None:
        return None  # what the archive lacks stays missing; the kernel is checked before any reboot


@dataclass(frozen=True, kw_only=True)
class _FirstInitramfs(Resource):
    """Makes the newest kernel's initramfs where there is none, as after /boot was full."""

    def reads(self) -> list[Call[Any]]:
        return [KERNELS, UPDATE_INITRAMFS]

    def change(self, state: State) -> Change | None:
        kernel = state.kernel
        if "initramfs" not in kernel.lacks.get(kernel.newest, ()):
            return None
        return Change(
            "+",
            f"make the initramfs of kernel {kernel.newest}",
            actions=("make-initramfs", kernel.newest),
            space={"/boot": kernel.initramfs_bytes},
            provisional=state.uncertain,  # finishing an interrupted dpkg makes it too
        )

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint()  # nobody wants the damage back

    def predict(self, state: State, change: Change) -> None:
        kernel = state.kernel
        still_lacking = tuple(part for part in kernel.lacks[kernel.newest] if part != "initramfs")
        best = kernel.best if still_lacking else kernel.newest
        lacks = {**kernel.lacks, kernel.newest: still_lacking}
        state.will_have_kernel(replace(kernel, lacks=lacks, best=best, next=best))

    def apply(self, session: Session, state: State, change: Change) -> None:
        if state.matches(UPDATE_INITRAMFS):
            session.run_job(["update-initramfs", "-c", "-k", state.kernel.newest])
        else:
            session.run_job(["dracut", "--force", "--kver", state.kernel.newest])
        if state.kernel.has_grub:
            session.run_job(["update-grub"])


TASK = WholeKernel
