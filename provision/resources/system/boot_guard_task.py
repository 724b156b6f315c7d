"""The `boot_guard` task: keeps GRUB from starting a kernel that would leave the host without its GPU or network.

The guard is the agent's module `kernels`, installed as a program. `update-grub` asks it which kernel to start.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from provision.downloads.session import Session
from provision.facts.kernel import KERNELS
from provision.model.change import Change
from provision.model.our_files import BOOT_GUARD, BOOT_GUARD_APT_HOOK, BOOT_GUARD_SETTINGS
from provision.remote import kernels
from provision.resources.arguments import arg
from provision.resources.base import Footprint, Resource
from provision.resources.files.copy_task import Copy, NewFolder
from provision.resources.state import State
from provision.transport.calls import Call

_GRUB_SETTINGS = f"""\
# Written by provision. GRUB starts the newest kernel that has an initramfs, the GPU's module and the modules in use.
# To choose the kernel yourself, set GRUB_DEFAULT in /etc/default/grub.
if [ -x {BOOT_GUARD} ]; then
    provision_kernel=$({BOOT_GUARD} "${{GRUB_DEFAULT-}}") || provision_kernel=
    if [ -n "$provision_kernel" ]; then
        GRUB_SAVEDEFAULT=false
        GRUB_DEFAULT="gnulinux-$provision_kernel-advanced-${{GRUB_DEVICE_UUID-}}"
        case "${{GRUB_DISABLE_SUBMENU-}}" in
        y | true) ;;
        *) GRUB_DEFAULT="gnulinux-advanced-${{GRUB_DEVICE_UUID-}}>$GRUB_DEFAULT" ;;
        esac
    fi
fi
"""
_APT_HOOK = f"""\
// Written by provision. A kernel's module may come after the kernel, so GRUB's choice is checked after each run of apt.
DPkg::Post-Invoke {{ "if [ -x {BOOT_GUARD} ]; then {BOOT_GUARD} --refresh || true; fi"; }};
"""


@dataclass(frozen=True, kw_only=True)
class BootGuard(Resource):
    """Makes GRUB skip any kernel that lacks its initramfs, the GPU's module or a module that is in use."""

    state: str = arg(
        "name",
        "`installed` writes the guard's files; `in_effect` brings GRUB's menu up to date with the guard's choice",
        choices=("installed", "in_effect"),
    )

    def expand(self) -> Iterable[Resource]:
        if self.state == "in_effect":
            return [self]
        program = "#!/usr/bin/python3 -I\n" + Path(kernels.__file__).read_text("utf-8")
        return [
            Copy(origin=self.origin, dest=BOOT_GUARD, content=program, mode="0755"),
            NewFolder(origin=self.origin, path="/etc/default/grub.d", state="directory"),
            Copy(origin=self.origin, dest=BOOT_GUARD_SETTINGS, content=_GRUB_SETTINGS, mode="0644"),
            Copy(origin=self.origin, dest=BOOT_GUARD_APT_HOOK, content=_APT_HOOK, mode="0644"),
        ]

    def reads(self) -> list[Call[Any]]:
        return [KERNELS]

    def change(self, state: State) -> Change | None:
        kernel = state.kernel
        if kernel.next == kernel.best:
            return None
        summary = f"boot kernel {kernel.best}"
        actions = ["update-grub", kernel.best]
        if kernel.best != kernel.newest:
            lacking = " and ".join(kernel.lacking(kernel.newest, with_gpu=True))
            summary += f", since {kernel.newest} lacks {lacking}"
            actions += [f"skip={kernel.newest}", *kernel.lacks.get(kernel.newest, ())]
        return Change("~", summary, actions=tuple(actions))

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint(again=("update-grub",))

    def predict(self, state: State, change: Change) -> None:
        state.will_have_kernel(replace(state.kernel, next=state.kernel.best))

    def apply(self, session: Session, state: State, change: Change) -> None:
        session.run_job(["update-grub"])


TASK = BootGuard
