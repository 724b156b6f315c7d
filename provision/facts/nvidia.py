"""The installed driver and toolkits, from dpkg's list and the disk."""

import re
from typing import Any

from provision.model.facts import InstalledDriver, InstalledToolkit, Package
from provision.model.versions import numbers, upstream

# The package that brings the kernel module: the others are no driver without it.
_MODULE_PACKAGE = re.compile(
    r"nvidia-dkms(-\d+)?(-server)?(-open)?|nvidia-kernel-open-\d+|nvidia-\d{3}|nvidia(-open)?-kernel-dkms"
)
_CUDA_LIBRARY = re.compile(r"libnvidia-compute(-.*)?|libcuda1(-\d+)?")
_PREBUILT_MODULE = re.compile(r"linux-modules-nvidia-(\d+(?:-server)?)(-open)?-.*")


def _mixed(packages: dict[str, Package], branch: str) -> str:
    """These depend on one another's exact version."""
    main = rf"(libnvidia-compute|nvidia-(kernel-common|dkms|utils))-{branch}(-open)?"
    found = {name: package.version for name, package in sorted(packages.items()) if re.fullmatch(main, name)}
    return ", ".join(f"{name} {version}" for name, version in found.items()) * (len(set(found.values())) > 1)


def installed_driver(
    packages: dict[str, Package],
    loaded: tuple[str, str] | None,
    answers: bool,
    runfile: bool,
    nvidia_repository: bool,
) -> InstalledDriver | None:
    """`answers` is whether nvidia-smi reached the loaded module; `nvidia_repository`, whether the host uses it."""
    working = {name: package.version for name, package in packages.items() if package.installed}
    found = []
    for name, version in working.items():
        if prebuilt := _PREBUILT_MODULE.fullmatch(name):
            version = working.get(f"nvidia-kernel-common-{prebuilt[1]}", "")
        if version and (prebuilt or _MODULE_PACKAGE.fullmatch(name)):
            branch = re.search(r"-(\d{3})", name)
            # A transitional package keeps an ended branch's name at the next one's version.
            if not branch or upstream(version).startswith(branch[1]):
                found.append((name, version, bool(prebuilt)))
    if not any(_CUDA_LIBRARY.fullmatch(name) for name in working):
        found = []
    if runfile:
        return InstalledDriver(*(loaded or ("0", "proprietary")), "runfile")
    if not found:
        # A module that is still loaded after its packages were removed is no driver either.
        return InstalledDriver(*loaded, "foreign") if loaded and answers else None
    _, version, is_prebuilt = max(found, key=lambda row: (numbers(upstream(row[1])), row[2]))
    # Ubuntu's updates name their release in the revision; a release's first upload looks just like NVIDIA's.
    from_ubuntu = is_prebuilt or not nvidia_repository or not re.search(r"-[01](ubuntu1)?$", version)
    is_open = any("-open" in name for name, _, _ in found)
    server = any("-server" in name for name, _, _ in found)
    return InstalledDriver(
        upstream(version),
        "open" if is_open else "proprietary",
        "distro" if from_ubuntu or server else "nvidia",
        _mixed(packages, upstream(version).split(".")[0]),
    )


def installed_toolkits(
    compilers: list[dict[str, Any]], default: str, cudnn: dict[str, str], packages: dict[str, Package]
) -> tuple[InstalledToolkit, ...]:
    """Toolkits that have their nvcc, the default one first. `cudnn` is by toolkit version."""
    versions = {found[1] for entry in compilers if (found := re.search(r"cuda-(\d+\.\d+)/", entry["path"]))}
    ordered = sorted(versions, key=lambda version: (default.endswith(f"-{version}"), numbers(version)))
    return tuple(
        InstalledToolkit(
            version,
            packaged=any(re.fullmatch(rf"cuda-(?!repo).*-{version.replace('.', '-')}", name) for name in packages),
            cudnn=cudnn.get(version),
        )
        for version in reversed(ordered)
    )
