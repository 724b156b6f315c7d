from collections.abc import Iterable
from dataclasses import dataclass, replace

from provision.facts.kernel import KERNELS
from provision.model.change import Change, abridged
from provision.model.driver_names import kernel_of_image
from provision.model.versions import numbers
from provision.resources import initramfs, kernel_companions
from provision.resources.apt_checks import NotAsAsked
from provision.resources.apt_index import Unsolvable
from provision.resources.apt_request import Request, held_among, offered, solved
from provision.resources.apt_task import AptTask
from provision.resources.base import Footprint, Resource
from provision.resources.state import PACKAGES, State
from provision.transport.agent import Call
from provision.transport.session import Session


@dataclass(frozen=True, kw_only=True)
class WholeKernel(AptTask):
    """Gives the newest kernel what the others have: `linux-modules-extra`, the GPU's module and an initramfs."""

    def expand(self) -> Iterable[Resource]:
        return [self, _FirstInitramfs(origin=self.origin)]

    def reads(self) -> list[Call]:
        return [PACKAGES, KERNELS]

    def change(self, state: State) -> Change | None:
        kernel, packages = state.kernel, state.packages
        newest, lacking = kernel.newest, set(kernel.lacks.get(kernel.newest, ()))
        if newest not in map(kernel_of_image, packages):
            return None  # it was built by hand
        # A new series may have no `-extra` package at all, so only its own series says what a kernel should have.
        same_series = [name for name in packages if f"-{'.'.join(map(str, numbers(newest)[:2]))}." in name]
        lacks_modules_in_use = bool(lacking - {"nvidia", "initramfs"})
        wanted = kernel_companions.more_modules(newest, packages if lacks_modules_in_use else same_series)
        if "nvidia" in lacking:
            wanted += kernel_companions.headers(newest, packages) + kernel_companions.signed_module(newest, packages)
        missing = [name for name in wanted if name not in packages]
        return Change("+", abridged(missing), work=missing) if missing else None

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        state.apt.refresh(session, state.files)
        request = Request("install")
        for name in offered(session, state, change.work):
            try:
                wider = solved(session, state, request.with_automatic([name]))
            except (Unsolvable, NotAsAsked):
                continue  # a signed module for another release of the driver; the boot guard passes over its kernel
            if not wider.transaction.is_disruptive and not held_among(wider.transaction, state):
                request = wider
        if not request.specs:
            return None
        return self.described(session, state, replace(change, summary=abridged(request.specs)), request)

    def remaining(self, session: Session, state: State) -> Change | None:
        return None  # what the archive lacks stays missing; the kernel is checked before any reboot


@dataclass(frozen=True, kw_only=True)
class _FirstInitramfs(Resource):
    """Makes the newest kernel's initramfs where there is none, as after /boot was full."""

    def reads(self) -> list[Call]:
        return [KERNELS, initramfs.TOOL]

    def change(self, state: State) -> Change | None:
        kernel = state.kernel
        if "initramfs" not in kernel.lacks.get(kernel.newest, ()):
            return None
        summary = f"make the initramfs of kernel {kernel.newest}"
        # Finishing an interrupted dpkg makes it too.
        return Change("+", summary, space={"/boot": kernel.initramfs_bytes}, provisional=state.uncertain)

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint()  # nobody wants the damage back

    def predict(self, state: State, change: Change) -> None:
        kernel = state.kernel
        lacking = tuple(name for name in kernel.lacks[kernel.newest] if name != "initramfs")
        best = kernel.best if lacking else kernel.newest
        state.will_have_kernel(replace(kernel, lacks={**kernel.lacks, kernel.newest: lacking}, best=best, next=best))

    def apply(self, session: Session, state: State, change: Change) -> None:
        if state.matches(initramfs.TOOL):
            session.change(["update-initramfs", "-c", "-k", state.kernel.newest])
        else:
            session.change(["dracut", "--force", "--kver", state.kernel.newest])
        if state.kernel.has_grub:
            session.change(["update-grub"])
