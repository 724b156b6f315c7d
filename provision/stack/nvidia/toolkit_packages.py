"""How NVIDIA names the packages of a CUDA toolkit."""

import re
from collections.abc import Iterable

from provision.model.stack import Toolkit

# CUDA 10.1 and 10.2 share these names and ask only for a lowest version, so apt alone would give both 10.2's build.
_SHARED_CUBLAS = ("libcublas10", "libcublas-dev")
_CUBLAS_OF_10_1 = "10.2.1.*"


def packages_of_toolkit(installed: Iterable[str], version: str, is_default: bool) -> list[str]:
    """Return a toolkit's installed packages. The default toolkit also has those that all share."""
    # As in cuda-nvcc-12-8, libcublas-12-8 and cuda-toolkit-12-8-config-common, but not cuDNN or a local repository.
    pattern = rf"(cuda|libcu(?!dnn)|libn|gds-tools)(?!-repo)(.*-)?-?{version.replace('.', '-')}(-config-common)?"
    if is_default:
        pattern += r"|cuda(-toolkit(-\d+)?(-config-common)?)?"
    return [name for name in installed if re.fullmatch(pattern, name)]


def toolkit_packages(toolkit: Toolkit) -> list[str]:
    """Return the packages to install: the whole toolkit's metapackage, or one for each component."""
    names = []
    for part in toolkit.components or ["cuda-toolkit"]:
        is_full_name = part.startswith(("lib", "cuda-")) and not part.startswith("libraries")
        stem = part if is_full_name else f"cuda-{part}"
        names.append(f"{stem}-{toolkit.version.replace('.', '-')}")
    return names


def cublas_versions(toolkit: Toolkit, all_toolkits: Iterable[str]) -> dict[str, str]:
    """Return the version pattern for each cuBLAS package that apt would otherwise take from another toolkit."""
    if toolkit.version != "10.1" or "10.2" in all_toolkits:
        return {}
    return dict.fromkeys(_SHARED_CUBLAS, _CUBLAS_OF_10_1)
