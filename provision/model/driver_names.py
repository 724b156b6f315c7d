"""Recognises the packages of NVIDIA's driver, and of kernels, by their names."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache

DRIVER_PATTERNS = (
    "cuda-drivers*",
    "libcuda1*",
    "libnvidia-*",
    "libxnvctrl*",
    "linux-*-nvidia-[0-9][0-9][0-9]*",
    "nvidia-*",
    "xserver-xorg-video-nvidia*",
)
# Ubuntu's prebuilt modules, such as linux-modules-nvidia-580-server-open-6.8.0-90-generic.
SIGNED_MODULE = re.compile(
    r"linux-modules-nvidia-(?P<branch>\d+)(?P<server>-server)?(?P<open>-open)?-(?P<kernel>.+)",
)
# The packages that hand DKMS the module's source.
DKMS_MODULE = re.compile(
    r"nvidia-dkms(-\d+)?(-server)?(-open)?|nvidia-kernel-open-\d+|nvidia-\d{3}|nvidia(-open)?-kernel-dkms"
)
# The packages that have libcuda.so.
CUDA_LIBRARY = re.compile(r"libnvidia-compute(-[\w-]*)?|libcuda1(-\d+)?")
# The packages that NVIDIA's repository has and the distribution's does not.
ONLY_FROM_NVIDIA = re.compile(r"cuda-drivers|nvidia-(open|kernel-open|driver-pinning)(-[\d.]+)?$")
# These match DRIVER_PATTERNS and are no part of the driver, such as nvidia-container-toolkit.
_NOT_THE_DRIVER = re.compile(r"container|docker|^nvidia-(cuda|cudnn|opencl-dev|profiler|visual|fs|gds)")
_BRANCH = re.compile(r"-(\d{3})(?=$|-|:)")
_KERNEL_IMAGE = re.compile(r"linux-image-(?:unsigned-)?(?P<kernel>\d+\.\d+.*?)(?:-unsigned)?")
# linux-image-generic-hwe-22.04, whose flavour is generic-hwe-22.04.
_IMAGE_METAPACKAGE = re.compile(r"linux-image-(?:extra-)?(?!unsigned)(?P<flavour>[a-z].*)")
_KERNEL_VERSION = re.compile(r"-\d+\.\d+\.\d+")


def matches_any(name: str, patterns: Iterable[str]) -> bool:
    """Return whether a package matches one of the patterns. An architecture such as `:i386` is ignored."""
    bare_name, _, _ = name.partition(":")
    return any(fnmatchcase(bare_name, pattern) for pattern in patterns)


@cache  # it is asked of every package of every host
def belongs_to_driver(name: str) -> bool:
    return matches_any(name, DRIVER_PATTERNS) and not _NOT_THE_DRIVER.search(name)


def branch_in(name: str) -> str | None:
    """Return the branch that a driver package's name has: 580 for libnvidia-gl-580-server:i386."""
    found = _BRANCH.search(name)
    return found[1] if found else None


def kernel_of_image(name: str) -> str | None:
    """Return 6.8.0-90-generic for linux-image-6.8.0-90-generic, and None for any package that is no kernel."""
    image = _KERNEL_IMAGE.fullmatch(name)
    if not image or image["kernel"].endswith(("-dbg", "-dbgsym")):
        return None
    return image["kernel"]


def kernel_metapackages(installed: Iterable[str]) -> list[str]:
    """Return the packages through which upgrades bring new kernels, with their headers and signed modules."""
    names = list(installed)
    flavours = set()
    for name in names:
        if image := _IMAGE_METAPACKAGE.fullmatch(name):
            flavours.add(image["flavour"])
            flavours.add(signed_flavour(image["flavour"]))
    endings = tuple(f"-{flavour}" for flavour in flavours)

    metapackages = []
    for name in names:
        if name.startswith("linux-") and name.endswith(endings) and not _KERNEL_VERSION.search(name):
            metapackages.append(name)
    return metapackages


def signed_flavour(flavour: str) -> str:
    """Return the flavour whose signed modules this one uses. `virtual` is the generic kernel with fewer modules."""
    return re.sub(r"^virtual", "generic", flavour)
