"""Works out which driver and toolkits are installed, from dpkg's list and the files on the disk."""

import re
from pathlib import PurePosixPath

from provision.facts.files import FileInfo
from provision.facts.origins import DISTRO, NVIDIA, Offer
from provision.facts.parsers import cudnn_version
from provision.model.driver_names import (
    CUDA_LIBRARY,
    DKMS_MODULE,
    ONLY_FROM_NVIDIA,
    SIGNED_MODULE,
    belongs_to_driver,
    branch_in,
)
from provision.model.facts import InstalledDriver, InstalledToolkit, Package
from provision.model.versions import Version, upstream

# The version in a path such as /usr/local/cuda-12.8/bin/nvcc.
_TOOLKIT_FOLDER = re.compile(r"cuda-(?P<version>\d+\.\d+)/")


def package_origins(packages: dict[str, Package], offers: dict[str, list[Offer]]) -> dict[str, str]:
    """Return where each of the driver's packages came from, NVIDIA or DISTRO. A version's spelling does not tell."""
    origins = {}
    for name, package in packages.items():
        if belongs_to_driver(name):
            origins[name] = _origin(package.version, offers.get(name, []), packages)
    return origins


def _origin(version: str, offers: list[Offer], packages: dict[str, Package]) -> str:
    offered_by: set[str] = set()
    for offer in offers:
        if offer.version == version:
            offered_by |= offer.origins
    if len(offered_by) == 1:
        return offered_by.pop()
    # This still tells when the repository's entry or its lists have been lost.
    if _has_nvidia_metapackage_at(version, packages):
        return NVIDIA
    # Ubuntu's archive drops a version once it is superseded, while NVIDIA's repository keeps them all.
    return DISTRO


def _has_nvidia_metapackage_at(version: str, packages: dict[str, Package]) -> bool:
    for name, package in packages.items():
        if ONLY_FROM_NVIDIA.match(name) and upstream(package.version) == upstream(version):
            return True
    return False


def installed_driver(
    packages: dict[str, Package], origins: dict[str, str], loaded: tuple[str, str] | None, answers: bool, runfile: bool
) -> InstalledDriver | None:
    """Return the host's driver, or None if it has none.

    `loaded` is the version and flavour of the loaded module, and `answers` is whether nvidia-smi reached it.
    `runfile` is whether the uninstaller of NVIDIA's runfile is there.
    """
    if runfile:
        version, flavour = loaded or ("0", "proprietary")
        return InstalledDriver(version, flavour, source="runfile")

    module_packages = _module_packages(packages)
    has_libcuda = any(CUDA_LIBRARY.fullmatch(name) for name in packages)
    if module_packages and has_libcuda:
        return _packaged_driver(packages, origins, module_packages)

    # A module that is still loaded after its packages were removed does not answer, and is no driver.
    if loaded and answers:
        version, flavour = loaded
        return InstalledDriver(version, flavour, source="foreign")
    return None


def _module_packages(packages: dict[str, Package]) -> dict[str, str]:
    """Map each package that brings the kernel module to the package that has the driver's version.

    For DKMS that is the same package. One of Ubuntu's signed modules has its kernel's version instead.
    """
    version_packages = {}
    for name in packages:
        signed = SIGNED_MODULE.fullmatch(name)
        if signed:
            version_package = f"nvidia-kernel-common-{signed['branch']}{signed['server'] or ''}"
        elif DKMS_MODULE.fullmatch(name):
            version_package = name
        else:
            continue
        if version_package not in packages:
            continue
        # A transitional package keeps an ended branch's name at the next one's version, and brings nothing itself.
        version = upstream(packages[version_package].version)
        if version.startswith(branch_in(name) or ""):
            version_packages[name] = version_package
    return version_packages


def _packaged_driver(
    packages: dict[str, Package], origins: dict[str, str], module_packages: dict[str, str]
) -> InstalledDriver:
    """Return the newest of the drivers whose kernel module is installed."""
    newest_package = max(module_packages.values(), key=lambda name: Version(upstream(packages[name].version)))
    version = upstream(packages[newest_package].version)
    branch = version.split(".")[0]

    modules_of_branch = []
    for name, version_package in module_packages.items():
        without_epoch = packages[version_package].version.split(":")[-1]
        if without_epoch.startswith(branch):
            modules_of_branch.append(name)
    is_open = any("-open" in name for name in modules_of_branch)

    return InstalledDriver(
        version,
        modules="open" if is_open else "proprietary",
        source=origins[newest_package],
        mixed=_describe_mixed_versions(packages, branch),
        server="-server" in newest_package,
        signed=all(SIGNED_MODULE.fullmatch(name) for name in modules_of_branch),
        unfinished=any(belongs_to_driver(name) and not package.installed for name, package in packages.items()),
    )


def _describe_mixed_versions(packages: dict[str, Package], branch: str) -> str:
    """List the packages that depend on one another's exact version, if their versions differ. Otherwise return ""."""
    core_package = re.compile(rf"(libnvidia-compute|nvidia-(kernel-common|dkms|utils))-{branch}(-server)?(-open)?")
    versions = {name: package.version for name, package in packages.items() if core_package.fullmatch(name)}
    if len(set(versions.values())) < 2:
        return ""
    return ", ".join(f"{name} {version}" for name, version in sorted(versions.items()))


def installed_toolkits(
    compilers: list[FileInfo], default_folder: str, cudnn_headers: list[FileInfo], packages: dict[str, Package]
) -> tuple[InstalledToolkit, ...]:
    """Return the toolkits that have their nvcc: first the default one, and then the others from the newest down.

    `compilers` are the nvcc files, and `default_folder` is where /usr/local/cuda leads.
    """
    versions = set()
    for compiler in compilers:
        folder = _TOOLKIT_FOLDER.search(compiler.path)
        if folder:
            versions.add(folder["version"])

    def rank(version: str) -> tuple[bool, Version]:
        is_default = default_folder.endswith(f"-{version}")
        return is_default, Version(version)

    cudnn_versions = _cudnn_by_toolkit(cudnn_headers)
    return tuple(
        InstalledToolkit(version, packaged=_is_packaged(version, packages), cudnn=cudnn_versions.get(version))
        for version in sorted(versions, key=rank, reverse=True)
    )


def _is_packaged(toolkit_version: str, packages: dict[str, Package]) -> bool:
    """Return whether a package such as cuda-nvcc-12-8 is installed. That of a local repository does not count."""
    toolkit_package = re.compile(rf"cuda-(?!repo).*-{toolkit_version.replace('.', '-')}")
    return any(toolkit_package.fullmatch(name) for name in packages)


def _cudnn_by_toolkit(headers: list[FileInfo]) -> dict[str, str]:
    """Return the cuDNN version in each toolkit, from the headers in /usr/local/cuda-VERSION/include."""
    versions = {}
    for header in headers:
        version = cudnn_version(header.printable_text)
        if version:
            toolkit_folder = PurePosixPath(header.path).parent.parent
            versions[toolkit_folder.name.removeprefix("cuda-")] = version
    return versions
