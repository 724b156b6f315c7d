"""Says what would go wrong at the next boot, and what to do about it. Nothing here touches the host."""

from collections.abc import Iterator

from provision.model.diagnosis import Link
from provision.model.facts import Kernel
from provision.model.sizes import size

_LINK_NAME = "next boot"


def how_to_free_boot(kernel: Kernel) -> str:
    """Return advice on how to free space in /boot."""
    if not kernel.old:
        return "look for large files there, as it has no old kernel"
    patterns = " ".join(f"'linux-*-{release}'" for release in kernel.old)
    return f"remove the old kernels with `sudo apt-get purge {patterns}`"


def how_to_make_room(kernel: Kernel) -> str:
    """Return advice for a newest kernel that has no initramfs: to build one, or first to free the space for it."""
    if kernel.boot_free >= kernel.initramfs_bytes:
        return f"run `sudo update-initramfs -c -k {kernel.newest} && sudo update-grub`"
    shortage = f"/boot has {size(kernel.boot_free)} free, and an initramfs takes {size(kernel.initramfs_bytes)}"
    return f"{shortage}; {how_to_free_boot(kernel)}"


def boot_links(kernel: Kernel) -> Iterator[Link]:
    """Yield `doctor`'s findings about the kernel that boots next, and about a newer one that is passed over."""
    # NVIDIA's module is left out for the next kernel, since it has its own link earlier in the chain.
    next_lacks = " and ".join(kernel.lacking(kernel.next, with_gpu=False))
    if _lacks_initramfs(kernel, kernel.next):
        yield _no_initramfs(kernel, kernel.next)
    elif next_lacks:
        remedy = f"run `provision apply`, or install linux-modules-extra-{kernel.next}, before any reboot"
        yield Link(_LINK_NAME, "broken", f"kernel {kernel.next} boots next, and lacks {next_lacks}", remedy)

    if kernel.newest == kernel.next:
        return
    if _lacks_initramfs(kernel, kernel.newest):
        yield _no_initramfs(kernel, kernel.newest)
    newest_lacks = " and ".join(kernel.lacking(kernel.newest, with_gpu=True))
    if newest_lacks:
        finding = f"kernel {kernel.newest} lacks {newest_lacks}, so {kernel.next} boots in its place"
        yield Link(_LINK_NAME, "note", finding, "run `provision update`")


def _lacks_initramfs(kernel: Kernel, release: str) -> bool:
    return "initramfs" in kernel.lacks.get(release, ())


def _no_initramfs(kernel: Kernel, release: str) -> Link:
    return Link(_LINK_NAME, "broken", f"kernel {release} has no initramfs in /boot", how_to_make_room(kernel))
