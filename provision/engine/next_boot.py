"""The next boot: which kernel it starts, and whether it is safe."""

from dataclasses import replace

from provision.diagnose.boot import how_to_make_room
from provision.engine.guard import HeldBack
from provision.engine.host import Host
from provision.engine.steps import Step
from provision.model.errors import HostError
from provision.model.facts import Kernel
from provision.resources.kernel_module import KernelModule
from provision.resources.state import State


def for_next_kernel(host: Host, state: State, step: Step) -> Step:
    """A step may install a kernel, and later steps that are about the next boot must then be about that one."""
    resource = step.resource
    if isinstance(resource, KernelModule) and resource.kernel == host.facts.kernel.next:
        return replace(step, resource=replace(resource, kernel=state.kernel.next))
    return step


def has_managed_driver(host: Host) -> bool:
    return any(
        isinstance(step.resource, KernelModule) and step.resource.state == "built" for step in host.steps.changes
    )


def has_brought_a_kernel(host: Host, kernel: Kernel) -> bool:
    """Whether this run has changed what boots next. The driver is then only proven by booting it."""
    return has_managed_driver(host) and kernel.next not in (host.facts.kernel.next, kernel.running)


def require_safe_boot(host: Host, kernel: Kernel) -> None:
    """Never reboot into a kernel that lacks what the running one has."""
    if kernel.other_system:
        hint = "make Ubuntu the default in /etc/default/grub, or run `sudo grub-reboot 0`; then run this again"
        raise HostError(f"the host was not rebooted, since it would start {kernel.other_system}", hint=hint)
    would_lose_gpu = bool(host.facts.loaded_driver) and kernel.next != kernel.running
    lacking = kernel.lacking(kernel.next, with_gpu=has_managed_driver(host) or would_lose_gpu)
    if not lacking:
        return
    hint = f"install what it lacks, as from linux-modules-extra-{kernel.next}, or remove it; then run this again"
    if "initramfs" in kernel.lacks[kernel.next]:
        hint = f"{how_to_make_room(kernel)}; then run this again"
    raise HostError(f"the host was not rebooted, since kernel {kernel.next} lacks {' and '.join(lacking)}", hint=hint)


def hold_back_if_menu_has_shifted(host: Host, kernel: Kernel) -> None:
    """A default such as `1>2` names a position, and each kernel that comes or goes moves another one there."""
    if not kernel.follows_newest and kernel.next not in (host.facts.kernel.next, kernel.running):
        raise HeldBack(
            f"the reboot is held back: GRUB's default entry is now kernel {kernel.next}, which the plan did not show;"
            " name the entry that you want in GRUB_DEFAULT, or run this again to accept that one"
        )


def notes_on_next_boot(host: Host, kernel: Kernel) -> list[str]:
    """Say what is amiss with the next boot, for a run that does not reboot."""
    notes = []
    with_gpu = bool(host.facts.driver and host.facts.driver.source != "foreign")
    for release in dict.fromkeys([kernel.next, kernel.newest]):
        lacking = " and ".join(kernel.lacking(release, with_gpu))
        if lacking and release != kernel.next:
            notes.append(f"kernel {release} lacks {lacking}, so {kernel.next} boots in its place")
        elif lacking:
            notes.append(f"kernel {release} boots next, and lacks {lacking}")
        if "initramfs" in kernel.lacks.get(release, ()):
            notes[-1] += f"; {how_to_make_room(kernel)}"
    if not notes and kernel.next != kernel.running:
        notes.append(f"a reboot is due, to start kernel {kernel.next}; `provision update` does that and verifies")
    return notes
