"""How NVIDIA, Ubuntu and Debian name the packages of a driver."""

import re
from collections.abc import Mapping

from provision.model.driver_names import (
    DKMS_MODULE,
    ONLY_FROM_NVIDIA,
    SIGNED_MODULE,
    belongs_to_driver,
    branch_in,
    kernel_metapackages,
    signed_flavour,
)
from provision.model.facts import Facts
from provision.model.stack import Driver
from provision.model.versions import Version, upstream

# The first branches for which NVIDIA has cuda-drivers-NNN, has nvidia-open-NNN, and leaves the branch out of the names.
FIRST_SUFFIXED_META = 450
FIRST_OPEN_META = 560
FIRST_UNSUFFIXED = 590
FIRST_UNSUFFIXED_FABRIC_MANAGER = 580
_DRIVER_VERSION = re.compile(r"\d{3}(\.|$)")  # 580.95.05
# Firmware and a kernel's signed module have a version in their names, so no upgrade replaces them.
_SERVES_ONE_RELEASE = re.compile(r"(nvidia-firmware|linux-modules-nvidia)-.*-\d+\.\d+")
_SHARED_BY_BRANCHES = re.compile(r"nvidia-(settings|modprobe)|libxnvctrl.*")
# The packages that exist once for the open modules and once for the proprietary ones.
_HAS_FLAVOUR = re.compile(
    r"(cuda-drivers|nvidia-(open|dkms|driver|headless|headless-no-dkms|kernel-source|kernel-open))"
    r"(-\d+)?(-server)?(-open)?|linux-(modules|objects)-nvidia-.*|nvidia(-open)?-kernel-dkms"
)


def version_pattern(driver: Driver) -> str:
    """Return the pattern for apt's versions of this driver: `580[.-]*`, or `580.95.05-*`."""
    is_exact = driver.version.count(".") == 2
    return f"{driver.version}-*" if is_exact else f"{driver.version}[.-]*"


def _ubuntu_suffix(driver: Driver) -> str:
    """Return the end of the names of Ubuntu's packages, such as 580-server-open."""
    parts = [driver.branch]
    if driver.server:
        parts.append("server")
    if driver.modules == "open":
        parts.append("open")
    return "-".join(parts)


def fabric_manager_packages(driver: Driver, facts: Facts) -> list[str]:
    """Return Fabric Manager at the driver's version. Ubuntu's goes only with its `-server` drivers."""
    if not facts.needs_fabric_manager or not driver.managed or (driver.source == "distro" and not driver.server):
        return []
    name = "nvidia-fabricmanager"
    if driver.server or int(driver.branch) < FIRST_UNSUFFIXED_FABRIC_MANAGER:
        name += f"-{driver.branch}"
    version = f"{facts.driver.version}-*" if driver.kept and facts.driver else version_pattern(driver)
    # From 620 on it may be numbered by its branch alone. The index decides.
    packages = [f"{name}={version}|{driver.branch}-*"]
    if facts.nvswitch_behind_infiniband:
        packages += ["nvlsm", "infiniband-diags"]
    return packages


def signed_module_packages(driver: Driver, facts: Facts) -> list[str]:
    """Return Ubuntu's prebuilt modules: each flavour's metapackage, which brings them for its newest kernel."""
    if not driver.signed:
        return []
    kernels = {signed_flavour(flavour) for flavour in facts.kernel.flavours}
    if not kernels or not facts.kernel.follows_newest:
        kernels.add(facts.kernel.next)
    return [f"linux-modules-nvidia-{_ubuntu_suffix(driver)}-{kernel}" for kernel in sorted(kernels)]


def _driver_metapackages(driver: Driver, facts: Facts) -> list[str]:
    branch = int(driver.branch)
    is_open = driver.modules == "open"
    if driver.source == "distro" and facts.distribution == "debian":
        return ["nvidia-open-kernel-dkms" if is_open else "nvidia-kernel-dkms", "nvidia-smi", "libcuda1"]
    if driver.source == "distro" and facts.release == "16.04":
        return [f"nvidia-{branch}", f"libcuda1-{branch}"]
    if driver.source == "distro":
        return [f"nvidia-driver-{_ubuntu_suffix(driver)}"]
    if branch >= FIRST_UNSUFFIXED:
        return ["nvidia-open" if is_open else "cuda-drivers"]
    if branch < FIRST_SUFFIXED_META or facts.release == "16.04":
        return ["cuda-drivers"]
    if is_open and branch >= FIRST_OPEN_META:
        return [f"nvidia-open-{branch}"]
    if is_open:
        return [f"nvidia-kernel-open-{branch}", f"cuda-drivers-{branch}"]
    return [f"cuda-drivers-{branch}"]


def driver_packages(driver: Driver, facts: Facts) -> list[str]:
    """Return what to ask apt for, in one transaction."""
    packages = []
    if not driver.kept:
        # The signed modules come first, or apt would choose DKMS to satisfy the driver.
        packages += signed_module_packages(driver, facts)
        packages += [f"{name}={version_pattern(driver)}" for name in _driver_metapackages(driver, facts)]
    return packages + fabric_manager_packages(driver, facts)


def is_retaken(driver: Driver, facts: Facts) -> bool:
    """Return whether packages that are installed must come again, from the chosen origin."""
    old = facts.driver
    if old is None or driver.kept or old.source == "runfile" or Version(old.version).major != int(driver.branch):
        return False
    return bool(old.mixed) or old.unfinished or old.source != driver.source


def module_file(facts: Facts, version: str, modules: str) -> str:
    """Return the name that the module's file may have in place of `nvidia`."""
    if facts.distribution != "debian":
        return f"nvidia_{Version(version).major}"
    return "nvidia-current-open" if modules == "open" else "nvidia-current"


def _is_of_another_origin(name: str, driver: Driver, facts: Facts) -> bool:
    if facts.origins.get(name, driver.source) == driver.source:
        return False
    # Ubuntu's helpers, such as nvidia-prime, work with either driver. NVIDIA's ship files that Ubuntu's driver has.
    return driver.source == "distro" or bool(branch_in(name))


def _is_of_another_branch(name: str, driver: Driver, facts: Facts) -> bool:
    if branch := branch_in(name):
        has_server_variant = not name.startswith(("nvidia-fabricmanager", "libnvidia-nscq"))
        return branch != driver.branch or (has_server_variant and ("-server" in name) != driver.server)
    # From 590 on the names have no branch, and they conflict with the earlier ones that do.
    version = facts.packages[name].version
    if _SHARED_BY_BRANCHES.fullmatch(name) or not _DRIVER_VERSION.match(upstream(version)):
        return False
    return int(driver.branch) < FIRST_UNSUFFIXED and Version(upstream(version)).major != int(driver.branch)


def _is_another_kind_of_module(name: str, driver: Driver) -> bool:
    if DKMS_MODULE.fullmatch(name) and driver.signed:
        return True
    if SIGNED_MODULE.fullmatch(name) and not driver.signed:
        return True
    if driver.modules == "open" and int(driver.branch) < FIRST_OPEN_META and driver.source == "nvidia":
        return False  # these open modules go under the proprietary driver's metapackage
    return bool(_HAS_FLAVOUR.fullmatch(name)) and ("-open" in name) != (driver.modules == "open")


def outgoing_packages(driver: Driver, facts: Facts) -> list[str]:
    """Return the installed packages that must not stay as they are. apt would keep them unless told otherwise."""
    if driver.kept:
        return []
    wanted = [spec.partition("=")[0] for spec in driver_packages(driver, facts)]
    is_mixed = bool(facts.driver and facts.driver.mixed)
    outgoing = []
    for name in facts.packages:
        if name in wanted or not belongs_to_driver(name):
            continue
        if (
            _is_of_another_origin(name, driver, facts)
            or _is_of_another_branch(name, driver, facts)
            or _is_another_kind_of_module(name, driver)
            or (_SERVES_ONE_RELEASE.match(name) and not is_retaken(driver, facts))
            or (is_mixed and branch_in(name))
        ):
            outgoing.append(name)
    return outgoing


def packages_of_driver(installed: Mapping[str, str], version: str, source: str) -> list[str]:
    """Return the packages that a lock records: not the kernel's modules, nor helpers that are updated by themselves."""
    names = []
    for name, own_version in installed.items():
        if not belongs_to_driver(name) or name.startswith("linux-") or ":" in name:
            continue
        if source != "nvidia" and ONLY_FROM_NVIDIA.match(name):
            continue
        branch = str(Version(version).major)
        if upstream(own_version).split(".")[0] == branch and branch_in(name) in (None, branch):
            names.append(name)
    return names


def uses_dkms(driver: Driver, facts: Facts) -> bool:
    if driver.kept:
        return any(DKMS_MODULE.fullmatch(name) for name in facts.packages)
    return not driver.signed


def build_packages(facts: Facts) -> list[str]:
    """Return what DKMS needs for the running kernel, the next one, and those that later upgrades bring."""
    kernel = facts.kernel
    headers_for = []
    for release in (kernel.running, kernel.next):
        # One that was built by hand has its headers, and no package for them. One that was removed has none either.
        if release in kernel.installed and release not in kernel.with_headers:
            headers_for.append(release)
    headers = [f"linux-headers-{name}" for name in dict.fromkeys([*headers_for, *kernel.flavours])]
    return [*headers, "make", "gcc", *(f"gcc-{version}" for version in kernel.compilers)]


def held_kernel_packages(driver: Driver, facts: Facts) -> list[str]:
    """Return the metapackages that are held with a signed driver, whose modules each suit one release of it."""
    if not driver.signed:
        return []
    names = [name for name in kernel_metapackages(facts.packages) if not SIGNED_MODULE.fullmatch(name)]
    for flavour in facts.kernel.flavours:
        names.append(f"linux-modules-nvidia-{_ubuntu_suffix(driver)}-{signed_flavour(flavour)}")
    return names


def has_kernel_left_its_module(facts: Facts) -> bool:
    """Return whether an upgrade has moved the kernel's metapackage to a kernel that got no signed module."""
    newest = facts.kernel.newest
    if not (facts.driver and facts.driver.signed and "nvidia" in facts.kernel.lacks.get(newest, ())):
        return False
    for flavour in facts.kernel.flavours:
        # The metapackage's 6.8.0.87.90 and the kernel's 6.8.0-87-generic share their first four numbers.
        if Version(facts.packages[f"linux-image-{flavour}"].version)[:4] == Version(newest)[:4]:
            return True
    return False
