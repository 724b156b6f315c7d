"""What would go wrong at the next boot. Pure."""

from collections.abc import Iterator

from provision.model.diagnosis import Link
from provision.model.facts import Kernel
from provision.model.sizes import size


def how_to_free_boot(kernel: Kernel) -> str:
    if not kernel.old:
        return "look for large files there, as it has no old kernel"
    patterns = " ".join(f"'linux-*-{release}'" for release in kernel.old)
    return f"remove the old kernels with `sudo apt-get purge {patterns}`"


def how_to_make_room(kernel: Kernel) -> str:
    """Say how a kernel that has no initramfs can get one."""
    if kernel.boot_free >= kernel.initramfs_bytes:
        return f"run `sudo update-initramfs -c -k {kernel.newest} && sudo update-grub`"
    room = f"/boot has {size(kernel.boot_free)} free, and an initramfs takes {size(kernel.initramfs_bytes)}"
    return f"{room}; {how_to_free_boot(kernel)}"


def boot_links(kernel: Kernel) -> Iterator[Link]:
    """The GPU's own module has its link earlier in the chain."""
    for release in dict.fromkeys([kernel.next, kernel.newest]):
        lacking = " and ".join(kernel.lacking(release, with_gpu=False))
        if "initramfs" in kernel.lacks.get(release, ()):
            yield Link("next boot", "broken", f"kernel {release} has no initramfs in /boot", how_to_make_room(kernel))
        elif lacking and release == kernel.next:
            remedy = f"run `provision apply`, or install linux-modules-extra-{release}, before any reboot"
            yield Link("next boot", "broken", f"kernel {release} boots next, and lacks {lacking}", remedy)
    if kernel.newest != kernel.next and (lacking := " and ".join(kernel.lacking(kernel.newest, with_gpu=True))):
        passed_over = f"kernel {kernel.newest} lacks {lacking}, so {kernel.next} boots in its place"
        yield Link("next boot", "note", passed_over, "run `provision update`")
