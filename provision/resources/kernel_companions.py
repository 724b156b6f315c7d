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


def kernels_after(kernel: Kernel, transaction: Transaction) -> Kernel:
    """Predict the kernels. One that a transaction adds to is taken to be whole, which is checked before a reboot."""
    removed = {kernel_of_image(name) for name in transaction.removals}
    installed = [release for release in (*transaction.new_kernels, *kernel.installed) if release not in removed]
    kernel = replace(kernel, installed=tuple(installed))
    newest = kernel.newest
    if kernel.follows_newest and installed and (transaction.new_kernels or newest in removed):
        newest = max(installed, key=numbers)
    if newest != kernel.newest or any(name.endswith(f"-{newest}") for name in transaction.installs):
        return replace(kernel, next=newest, newest=newest, best=newest, lacks={})
    return kernel
