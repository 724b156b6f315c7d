"""The packages without which a kernel is of no use on this host. apt does not bring them by itself.

In this module `kernel` is a release such as 6.8.0-90-generic, unless it is typed as Kernel, and `packages` are names.
"""

import re
from collections.abc import Collection
from dataclasses import replace

from provision.model.driver_names import DKMS_MODULE, SIGNED_MODULE, kernel_of_image
from provision.model.facts import Kernel
from provision.model.versions import Version
from provision.resources.apt.transaction import Transaction

# Matches linux-modules-extra-6.8.0-90-generic, linux-modules-iwlwifi-6.8.0-90-generic and the like.
_EXTRA_MODULES = re.compile(r"(?P<stem>linux-(?:modules-(?!nvidia)[a-z][\w-]*?|image-extra))-\d+\.\d+\.\d+-.+")


def kernel_series(kernel: str) -> str:
    """Return 6.8 for 6.8.0-90-generic."""
    return ".".join(str(number) for number in Version(kernel)[:2])


def has_driver(packages: Collection[str]) -> bool:
    """Return whether any of these packages supplies NVIDIA's module, as source or prebuilt."""
    return any(DKMS_MODULE.fullmatch(name) or SIGNED_MODULE.fullmatch(name) for name in packages)


def _has_dkms_driver(packages: Collection[str]) -> bool:
    return any(DKMS_MODULE.fullmatch(name) for name in packages)


def extra_modules(kernel: str, packages: Collection[str]) -> list[str]:
    """Return this kernel's `linux-modules-extra` and the like, where another kernel has them."""
    stems = set()
    for name in packages:
        if found := _EXTRA_MODULES.fullmatch(name):
            stems.add(found["stem"])
    return [f"{stem}-{kernel}" for stem in sorted(stems)]


def headers(kernel: str, packages: Collection[str]) -> list[str]:
    """Return this kernel's headers, where DKMS builds modules."""
    return [f"linux-headers-{kernel}"] if "dkms" in packages else []


def signed_module(kernel: str, packages: Collection[str]) -> list[str]:
    """Return Ubuntu's prebuilt NVIDIA module for this kernel, where that is how the host gets its module."""
    if _has_dkms_driver(packages):
        return []
    # The newest branch comes first, since an older one beside it is only transitional.
    for name in sorted(packages, reverse=True):
        found = SIGNED_MODULE.fullmatch(name)
        if not found:
            continue
        drivers_own_package = f"nvidia-kernel-common-{found['branch']}{found['server'] or ''}"
        if drivers_own_package in packages:
            return [name.removesuffix(found["kernel"]) + kernel]
    return []


def room_in_boot(kernel: Kernel, transaction: Transaction) -> int:
    """Estimate the bytes that a transaction takes or frees in /boot, from the kernels that are there."""
    removed_images = [name for name in transaction.removals if kernel_of_image(name)]
    bytes_per_kernel = kernel.image_bytes + kernel.initramfs_bytes
    return (len(transaction.new_kernels) - len(removed_images)) * bytes_per_kernel


def _still_lacking(kernel: Kernel, transaction: Transaction) -> tuple[str, ...]:
    """Return what the newest kernel will lack after a transaction that brings no newer one."""
    its_packages = [name for name in transaction.installs if name.endswith(f"-{kernel.newest}")]
    gets_headers_or_module = any(name.startswith(("linux-headers-", "linux-modules-nvidia-")) for name in its_packages)
    dkms_will_build = kernel.newest in kernel.with_headers and _has_dkms_driver(transaction.installs)
    gets_extra_modules = any(_EXTRA_MODULES.fullmatch(name) for name in its_packages)

    lacking = []
    for part in kernel.lacks.get(kernel.newest, ()):
        if part == "nvidia":
            is_coming = gets_headers_or_module or dkms_will_build
        elif part == "initramfs":
            is_coming = False
        else:
            is_coming = gets_extra_modules
        if not is_coming:
            lacking.append(part)
    return tuple(lacking)


def kernels_after(kernel: Kernel, transaction: Transaction) -> Kernel:
    """Predict the kernels after a transaction. A new one is taken to come whole, which is checked before any reboot."""
    removed = {kernel_of_image(name) for name in transaction.removals}
    installed = [release for release in (*transaction.new_kernels, *kernel.installed) if release not in removed]
    kernel = replace(kernel, installed=tuple(installed))

    newest_may_change = bool(transaction.new_kernels) or kernel.newest in removed
    if kernel.follows_newest and installed and newest_may_change:
        newest = max(installed, key=Version)
        if newest != kernel.newest:
            return replace(kernel, next=newest, newest=newest, best=newest, lacks={})

    lacking = _still_lacking(kernel, transaction)
    if kernel.lacks.get(kernel.newest) and not lacking:
        # The boot guard will no longer pass over it.
        return replace(kernel, next=kernel.newest, best=kernel.newest, lacks={})
    return replace(kernel, lacks={**kernel.lacks, kernel.newest: lacking})
