"""The packages without which a kernel is of no use on this host. apt does not bring them by itself."""

import re
from collections.abc import Collection
from dataclasses import replace

from provision.model.driver_names import DKMS_MODULE, SIGNED_MODULE, kernel_of_image
from provision.model.facts import Kernel
from provision.model.versions import numbers
from provision.resources.apt_transaction import Transaction

_MORE_MODULES = re.compile(r"(linux-(?:modules-(?!nvidia)[a-z][\w-]*?|image-extra))-\d+\.\d+\.\d+-.+")


def has_driver(packages: Collection[str]) -> bool:
    return any(DKMS_MODULE.fullmatch(name) or SIGNED_MODULE.fullmatch(name) for name in packages)


def more_modules(kernel: str, packages: Collection[str]) -> list[str]:
    """Return this kernel's `linux-modules-extra` and the like, where another kernel has them."""
    stems = {found[1] for name in packages if (found := _MORE_MODULES.fullmatch(name))}
    return [f"{stem}-{kernel}" for stem in sorted(stems)]


def headers(kernel: str, packages: Collection[str]) -> list[str]:
    """Return its headers, where DKMS builds modules."""
    return [f"linux-headers-{kernel}"] if "dkms" in packages else []


def signed_module(kernel: str, packages: Collection[str]) -> list[str]:
    """Return Ubuntu's prebuilt NVIDIA module for this kernel, where that is how the host gets its module."""
    if any(DKMS_MODULE.fullmatch(name) for name in packages):
        return []
    # The newest branch comes first, since an older one beside it is only transitional.
    for name in sorted(packages, reverse=True):
        found = SIGNED_MODULE.fullmatch(name)
        if found and f"nvidia-kernel-common-{found['branch']}{found['server'] or ''}" in packages:
            return [name.removesuffix(found["kernel"]) + kernel]
    return []


def room_in_boot(kernel: Kernel, transaction: Transaction) -> int:
    """Estimate the bytes that a transaction takes or frees in /boot, from the kernels that are there."""
    removed = [name for name in transaction.removals if kernel_of_image(name)]
    return (len(transaction.new_kernels) - len(removed)) * (kernel.image_bytes + kernel.initramfs_bytes)


def _still_lacking(kernel: Kernel, transaction: Transaction) -> tuple[str, ...]:
    """Return what the newest kernel will lack after a transaction that brings no newer one."""
    its_own = [name for name in transaction.installs if name.endswith(f"-{kernel.newest}")]
    will_be_built = kernel.newest in kernel.with_headers and any(map(DKMS_MODULE.fullmatch, transaction.installs))
    gets_nvidia = will_be_built or any(name.startswith(("linux-headers-", "linux-modules-nvidia-")) for name in its_own)
    gets_others = any(map(_MORE_MODULES.fullmatch, its_own))
    lacking = []
    for name in kernel.lacks.get(kernel.newest, ()):
        is_coming = gets_nvidia if name == "nvidia" else gets_others and name != "initramfs"
        if not is_coming:
            lacking.append(name)
    return tuple(lacking)


def kernels_after(kernel: Kernel, transaction: Transaction) -> Kernel:
    """Predict the kernels. A new one is taken to come whole, which is checked before any reboot."""
    removed = {kernel_of_image(name) for name in transaction.removals}
    installed = [release for release in (*transaction.new_kernels, *kernel.installed) if release not in removed]
    kernel = replace(kernel, installed=tuple(installed))
    if kernel.follows_newest and installed and (transaction.new_kernels or kernel.newest in removed):
        newest = max(installed, key=numbers)
        if newest != kernel.newest:
            return replace(kernel, next=newest, newest=newest, best=newest, lacks={})
    lacking = _still_lacking(kernel, transaction)
    if kernel.lacks.get(kernel.newest) and not lacking:
        return replace(kernel, next=kernel.newest, best=kernel.newest, lacks={})
    return replace(kernel, lacks={**kernel.lacks, kernel.newest: lacking})
