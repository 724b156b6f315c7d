"""How a framework's builds are named: `cpu`, or after their CUDA, as in `cu128`."""

import re

_BUILD_WITH_MINOR = re.compile(r"cu(1\d|[2-9]\d?)(\d)")  # cu92, cu113
_BUILD_WITH_MAJOR_ALONE = re.compile(r"cu(1\d)")  # cu12
_CUDA_IN_TEXT = re.compile(r"(?<![a-z])cu(?:da)?_?(\d+\.\d|\d{2,3})")  # cu113, cuda11.3, cuda_112
_CPU_IN_TEXT = re.compile(r"(?<![a-z])cpu(?![a-z])")


def build_named(cuda: str) -> str:
    """Return the name of a build for this CUDA version: cu113 for 11.3."""
    return "cu" + "".join(cuda.split(".")[:2])


def cuda_of_build(build: str | None) -> str | None:
    """Return the CUDA version in a build's name: 11.3 for cu113, and 12.0 for cu12."""
    if found := _BUILD_WITH_MINOR.fullmatch(build or ""):
        return f"{found[1]}.{found[2]}"
    if found := _BUILD_WITH_MAJOR_ALONE.fullmatch(build or ""):
        return f"{found[1]}.0"
    return None


def build_in(text: str) -> str | None:
    """Return the build that a conda build string, a local version or a URL's folder gives away."""
    if found := _CUDA_IN_TEXT.search(text):
        return "cu" + found[1].replace(".", "")
    if _CPU_IN_TEXT.search(text):
        return "cpu"
    return None
