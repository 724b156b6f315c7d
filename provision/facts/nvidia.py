"""The installed driver and toolkits, from dpkg's list and the disk."""

import re
from typing import Any

from provision.facts.origins import DISTRO, NVIDIA, Offer
from provision.model.driver_names import (
    CUDA_LIBRARY,
    DKMS_MODULE,
    ONLY_FROM_NVIDIA,
    SIGNED_MODULE,
    belongs_to_driver,
    branch_in,
)
from provision.model.facts import InstalledDriver, InstalledToolkit, Package
from provision.model.versions import numbers, upstream


def package_origins(packages: dict[str, Package], offers: dict[str, list[Offer]]) -> dict[str, str]:
    """Return where each of the driver's packages came from. A version's spelling does not tell."""
    origins = {}
    for name in filter(belongs_to_driver, packages):
        version = packages[name].version
        offered_by: set[str] = set()
        for offer in offers.get(name, []):
            if offer.version == version:
                offered_by |= offer.origins
        if len(offered_by) == 1:
            origins[name] = offered_by.pop()
        elif _came_with_nvidias_metapackage(version, packages):
            origins[name] = NVIDIA
        else:
            # Ubuntu's archive drops a version once it is superseded, while NVIDIA's repository keeps them all.
            origins[name] = DISTRO
    return origins


def _came_with_nvidias_metapackage(version: str, packages: dict[str, Package]) -> bool:
    """This still tells when the repository's entry or its lists have been lost."""
    for name, package in packages.items():
        if ONLY_FROM_NVIDIA.match(name) and upstream(package.version) == upstream(version):
            return True
    return False


def _mixed(packages: dict[str, Package], branch: str) -> str:
    """Describe the packages that depend on one another's exact version, if theirs differ."""
    main = rf"(libnvidia-compute|nvidia-(kernel-common|dkms|utils))-{branch}(-server)?(-open)?"
    versions = {name: package.version for name, package in sorted(packages.items()) if re.fullmatch(main, name)}
    if len(set(versions.values())) < 2:
        return ""
    return ", ".join(f"{name} {version}" for name, version in versions.items())


def _module_packages(packages: dict[str, Package]) -> dict[str, str]:
    """Return each package that brings the kernel module, with the package that has the driver's version."""
    found = {}
    for name in packages:
        if signed := SIGNED_MODULE.fullmatch(name):
            versioned = f"nvidia-kernel-common-{signed['branch']}{signed['server'] or ''}"
        elif DKMS_MODULE.fullmatch(name):
            versioned = name
        else:
            continue
        # A transitional package keeps an ended branch's name at the next one's version.
        if versioned in packages and upstream(packages[versioned].version).startswith(branch_in(name) or ""):
            found[name] = versioned
    return found


def installed_driver(
    packages: dict[str, Package], origins: dict[str, str], loaded: tuple[str, str] | None, answers: bool, runfile: bool
) -> InstalledDriver | None:
    """`answers` is whether nvidia-smi reached the loaded module."""
    if runfile:
        return InstalledDriver(*(loaded or ("0", "proprietary")), "runfile")
    modules = _module_packages(packages)
    if not modules or not any(CUDA_LIBRARY.fullmatch(name) for name in packages):
        # A module that is still loaded after its packages were removed is no driver either.
        return InstalledDriver(*loaded, "foreign") if loaded and answers else None

    main = max(modules.values(), key=lambda name: numbers(upstream(packages[name].version)))
    version = upstream(packages[main].version)
    branch = version.split(".")[0]
    current = [name for name in modules if packages[modules[name]].version.split(":")[-1].startswith(branch)]
    return InstalledDriver(
        version,
        modules="open" if any("-open" in name for name in current) else "proprietary",
        source=origins[main],
        mixed=_mixed(packages, branch),
        server="-server" in main,
        signed=all(SIGNED_MODULE.fullmatch(name) for name in current),
        unfinished=any(belongs_to_driver(name) and not package.installed for name, package in packages.items()),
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
