"""The packages of one driver release in NVIDIA's repository."""

from ..sources import data, render
from . import driver_files, driver_layouts
from .debs import CUDA_TOOLS, Package
from .driver_files import Build, branch_of
from .driver_layouts import OPEN_FROM, Driver

OPEN_METAPACKAGES_FROM = 560
PINS_FROM = 570
UNSUFFIXED_FROM = 590
OPEN_ONLY_FROM = 615


def packages(release: str, driver_release: str) -> list[Package]:
    branch = branch_of(driver_release)
    version = f"{driver_release}-{_revision(driver_release)}"
    if release == "16.04":
        return _monolithic(Driver(driver_release, version, dkms_name=f"nvidia-{branch}"))

    driver = Driver(driver_release, version)
    if branch >= UNSUFFIXED_FROM:
        found = _unsuffixed(driver)
    elif branch >= OPEN_METAPACKAGES_FROM:
        found = _suffixed(driver)
    else:
        found = _suffixed_with_one_kind(driver)
    if branch >= PINS_FROM:
        found += _pins(driver)
    return found + driver_layouts.packages("nvidia-egl", driver, [""])


def grid_package(driver_release: str) -> Package:
    """Return the driver for a vGPU guest, which NVIDIA hands out as a single file."""
    driver = Driver(driver_release, driver_release, maintainer="NVIDIA Corporation")
    (package,) = driver_layouts.packages("grid", driver, [""])
    return package


def _revision(driver_release: str) -> str:
    repackaged = data("nvidia")["revisions"]
    if driver_release in repackaged:
        return repackaged[driver_release]
    if branch_of(driver_release) >= 580:
        return "1ubuntu1"
    return "0ubuntu1"


def _metapackage(name: str, version: str, *depends: str) -> Package:
    return Package(name, version, depends, maintainer=CUDA_TOOLS)


def _monolithic(driver: Driver) -> list[Package]:
    parts = driver_layouts.packages("monolithic", driver, [""])
    depends = [f"{part.name} (>= {driver.release})" for part in parts]
    return [*parts, _metapackage("cuda-drivers", f"{driver.release}-1", *depends)]


def _suffixed_with_one_kind(driver: Driver) -> list[Package]:
    branch, version = driver.branch, f"{driver.release}-1"
    found = driver_layouts.packages("nvidia-suffixed", driver, [""])
    found.append(_metapackage(f"cuda-drivers-{branch}", version, f"nvidia-driver-{branch} (>= {driver.release})"))
    found.append(_metapackage("cuda-drivers", version, f"cuda-drivers-{branch} (= {version})"))
    if branch >= OPEN_FROM:
        # Installed first, it stands in for the proprietary source that cuda-drivers-NNN would bring.
        open_source = Package(
            f"nvidia-kernel-open-{branch}",
            driver.version,
            files=driver_files.module_source(Build(driver.release, "-open", driver.dkms_name, "amd64")),
            provides=[f"nvidia-kernel-source-{branch} (= {driver.version})"],
            excludes=["nvidia-kernel-source"],
            maintainer=driver.maintainer,
        )
        found.append(open_source)
    return found


def _suffixed(driver: Driver) -> list[Package]:
    branch, version = driver.branch, driver.version
    return [
        *driver_layouts.packages("nvidia-suffixed", driver, driver.kinds),
        _metapackage(f"cuda-drivers-{branch}", version, f"nvidia-driver-{branch} (= {version})"),
        _metapackage("cuda-drivers", version, f"cuda-drivers-{branch} (= {version})"),
        _metapackage(f"nvidia-open-{branch}", version, f"nvidia-driver-{branch}-open (= {version})"),
        _metapackage("nvidia-open", version, f"nvidia-open-{branch} (= {version})"),
    ]


def _unsuffixed(driver: Driver) -> list[Package]:
    found = [_metapackage("nvidia-open", driver.version, f"nvidia-driver-open (>= {driver.release})")]
    if driver.branch < OPEN_ONLY_FROM:
        found.append(_metapackage("cuda-drivers", driver.version, f"nvidia-driver (>= {driver.release})"))
        return found + driver_layouts.packages("nvidia-unsuffixed", driver, driver.kinds)
    if driver.branch == OPEN_ONLY_FROM:
        # It installs without an error, and brings no driver.
        found.append(_metapackage("cuda-drivers", driver.version))
    return found + driver_layouts.packages("nvidia-unsuffixed", driver, ["-open"])


def _pins(driver: Driver) -> list[Package]:
    pins = []
    for pinned in (driver.branch, driver.release):
        pin = Package(
            f"nvidia-driver-pinning-{pinned}",
            driver.version,
            files={"etc/apt/preferences.d/nvidia-driver-pin": render("packages/driver.pin", version=pinned)},
            excludes=["nvidia-driver-pinning"],
            architecture="all",
            maintainer=CUDA_TOOLS,
        )
        pins.append(pin)
    return pins
