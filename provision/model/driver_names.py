"""Telling the packages of NVIDIA's driver, and of kernels, by their names."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

DRIVER_PATTERNS = (
    "cuda-drivers*",
    "libcuda1*",
    "libnvidia-*",
    "libxnvctrl*",
    "linux-*-nvidia-[0-9][0-9][0-9]*",
    "nvidia-*",
    "xserver-xorg-video-nvidia*",
)
SIGNED_MODULE = re.compile(
    r"linux-modules-nvidia-(?P<branch>\d+)(?P<server>-server)?(?P<open>-open)?-(?P<kernel>.+)",
)
# The packages that hand DKMS the module's source.
DKMS_MODULE = re.compile(
    r"nvidia-dkms(-\d+)?(-server)?(-open)?|nvidia-kernel-open-\d+|nvidia-\d{3}|nvidia(-open)?-kernel-dkms"
)
CUDA_LIBRARY = re.compile(r"libnvidia-compute(-[\w-]*)?|libcuda1(-\d+)?")
ONLY_FROM_NVIDIA = re.compile(r"cuda-drivers|nvidia-(open|kernel-open|driver-pinning)(-[\d.]+)?$")
_HAS_A_LIKE_NAME = re.compile(r"container|docker|^nvidia-(cuda|cudnn|opencl-dev|profiler|visual|fs|gds)")


def matches_any(name: str, patterns: Iterable[str]) -> bool:
    """Whether a package of any architecture matches one of the patterns."""
    return any(fnmatchcase(name.partition(":")[0], pattern) for pattern in patterns)


def belongs_to_driver(name: str) -> bool:
    return matches_any(name, DRIVER_PATTERNS) and not _HAS_A_LIKE_NAME.search(name)


def branch_in(name: str) -> str | None:
    """Return the branch that a driver package's name has: 580 for libnvidia-gl-580-server:i386."""
    found = re.search(r"-(\d{3})(?=$|-|:)", name)
    return found[1] if found else None


def kernel_of_image(name: str) -> str | None:
    """Return 6.8.0-90-generic for linux-image-6.8.0-90-generic, and None for any package that is no kernel."""
    found = re.fullmatch(r"linux-image-(?:unsigned-)?(\d+\.\d+.*?)(?:-unsigned)?", name)
    if not found or found[1].endswith(("-dbg", "-dbgsym")):
        return None
    return found[1]


def kernel_metapackages(installed: Iterable[str]) -> list[str]:
    """Return the packages through which upgrades bring new kernels, with their headers and signed modules."""
    names = list(installed)
    flavours = set()
    for name in names:
        if meta := re.fullmatch(r"linux-image-(?:extra-)?(?!unsigned)([a-z].*)", name):
            flavours |= {meta[1], signed_flavour(meta[1])}
    found = []
    for name in names:
        is_meta = name.startswith("linux-") and not re.search(r"-\d+\.\d+\.\d+", name)
        if is_meta and any(name.endswith(f"-{flavour}") for flavour in flavours):
            found.append(name)
    return found


def signed_flavour(flavour: str) -> str:
    """The `virtual` flavours are the generic kernel with fewer modules, and take its signed ones."""
    return re.sub(r"^virtual", "generic", flavour)
