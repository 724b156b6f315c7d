"""Ubuntu's own NVIDIA packages: live branches, transitional ones, and the signed kernel modules."""

from ..sources import render
from . import driver_files, driver_layouts, fabric_manager
from .archive_state import Abi, ArchiveState
from .debs import UBUNTU_DEVELOPERS, UBUNTU_KERNEL_TEAM, Package
from .driver_files import branch_of
from .driver_layouts import Driver, any_packaging_of
from .kernel_packages import kernel_version

KERNEL_TEAM_FROM = 595


def packages(state: ArchiveState) -> list[Package]:
    found = []
    for suffix, driver_release in state.drivers.items():
        found += live_branch(state.release, suffix, driver_release)
    for suffix, (driver_release, successor) in state.transitional.items():
        found += transitional_branch(state.release, suffix, driver_release, successor)
    # Ubuntu 16.04 has no signed NVIDIA modules.
    if state.release != "16.04":
        for flavour, abis in state.kernels.items():
            found += _signed_modules(state, flavour, abis)
    return found


def companions(release: str) -> list[Package]:
    """Return the packages that the drivers need or recommend, but that belong to no branch."""
    found = [
        Package("nvidia-settings", "510.47.03-0ubuntu4"),
        Package("nvidia-prime", "0.8.17.2", architecture="all"),
    ]
    if release != "16.04":
        for architecture in ("amd64", "i386"):
            found.append(Package("libnvidia-egl-wayland1", "1:1.1.13-1", architecture=architecture, multi_arch="same"))
    for package in found:
        package.maintainer = UBUNTU_DEVELOPERS
    return found


def live_branch(release: str, suffix: str, driver_release: str) -> list[Package]:
    driver = _driver(release, suffix, driver_release)
    if release == "16.04":
        return driver_layouts.packages("monolithic", driver, [""])
    found = driver_layouts.packages("ubuntu", driver, driver.kinds)
    if driver.server:
        found += fabric_manager.ubuntu_packages(driver)
    return found


def transitional_branch(release: str, suffix: str, driver_release: str, successor: str) -> list[Package]:
    """Return an empty package for each name of an ended branch, which depends on the successor's package."""
    found = []
    for ended in live_branch(release, suffix, driver_release):
        if ended.name.startswith("nvidia-firmware"):
            continue
        if ended.name.startswith(("nvidia-fabricmanager", "libnvidia-nscq")):
            target = ended.name.replace(suffix.removesuffix("-server"), successor.removesuffix("-server"))
        else:
            target = ended.name.replace(suffix, successor)
        package = _transitional(ended.name, ended.version, target)
        package.architecture = ended.architecture
        package.multi_arch = ended.multi_arch
        package.source = ended.source
        found.append(package)
    return found


def _driver(release: str, suffix: str, driver_release: str) -> Driver:
    branch, server = branch_of(driver_release), suffix.endswith("-server")
    dkms_name = "nvidia"
    if release == "16.04":
        dkms_name = f"nvidia-{branch}"
    elif server:
        dkms_name = "nvidia-srv"
    maintainer = UBUNTU_KERNEL_TEAM if branch >= KERNEL_TEAM_FROM else UBUNTU_DEVELOPERS
    return Driver(driver_release, f"{driver_release}-0ubuntu0.{release}.1", server, dkms_name, maintainer)


def _transitional(name: str, version: str, target: str) -> Package:
    description = f"Transitional package for {target}"
    return Package(name, version, [target], description=description, maintainer=UBUNTU_DEVELOPERS)


def _signed_modules(state: ArchiveState, flavour: str, abis: list[Abi]) -> list[Package]:
    found = []
    for abi in abis:
        for suffix, driver_release in abi.signed.items():
            driver = _driver(state.release, suffix, driver_release)
            for kind in driver.kinds:
                found.append(_module_package(abi, _module_version(flavour, abi), driver, kind))

    newest = abis[-1]
    version = _module_version(flavour, newest)
    for suffix, driver_release in state.drivers.items():
        driver = _driver(state.release, suffix, driver_release)
        for kind in driver.kinds:
            found.append(_module_metapackage(flavour, newest, version, driver, kind))
    for suffix, (driver_release, successor) in state.transitional.items():
        for kind in _driver(state.release, suffix, driver_release).kinds:
            name = f"linux-modules-nvidia-{suffix}{kind}-{flavour}"
            found.append(_transitional(name, version, f"linux-modules-nvidia-{successor}{kind}-{flavour}"))

    for package in found:
        package.maintainer = UBUNTU_KERNEL_TEAM
        package.source = "linux-restricted-modules"
    return found


def _module_version(flavour: str, abi: Abi) -> str:
    version = kernel_version(flavour, abi)
    if abi.rebuilds:
        return f"{version}+{abi.rebuilds}"
    return version


def _module_package(abi: Abi, version: str, driver: Driver, kind: str) -> Package:
    license_name = driver_files.LICENSES[kind]
    module = f"version={driver.release}\nlicense={license_name}\nvermagic={abi.kernel}\nsigner=Canonical Ltd.\n"
    folder = f"nvidia-{driver.suffix.replace('-server', 'srv')}{kind}"
    return Package(
        f"linux-modules-nvidia-{driver.suffix}{kind}-{abi.kernel}",
        version,
        [f"linux-image-{abi.kernel}", *any_packaging_of(f"nvidia-kernel-common-{driver.suffix}", driver.release)],
        files={f"lib/modules/{abi.kernel}/kernel/{folder}/nvidia.ko": module},
        scripts={"postinst": render("packages/linux-modules.postinst", kernel=abi.kernel)},
    )


def _module_metapackage(flavour: str, abi: Abi, version: str, driver: Driver, kind: str) -> Package:
    stem = f"linux-modules-nvidia-{driver.suffix}{kind}"
    common = any_packaging_of(f"nvidia-kernel-common-{driver.suffix}", driver.release)
    return Package(
        f"{stem}-{flavour}",
        version,
        [f"{stem}-{abi.kernel} (= {version})", *common],
        # This is why nvidia-driver-NNN leaves DKMS out when the signed modules are asked for with it.
        provides=[f"nvidia-dkms-{driver.suffix}{kind} (= {driver.version})"],
    )
