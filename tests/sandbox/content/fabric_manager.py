"""Fabric Manager's packages, and what it needs on B200 boards. Installing it neither enables nor starts it."""

from ..sources import render
from .archives import Tree
from .debs import CUDA_TOOLS, Package
from .driver_files import branch_of
from .driver_layouts import Driver, any_packaging_of

FIRST_BRANCH = 450
NVLSM_FROM = 570
UNSUFFIXED_FROM = 580
# From this branch on, the package's version is the bare branch number.
ONE_PER_BRANCH_FROM = 620


def nvidia_packages(driver_release: str) -> list[Package]:
    branch = branch_of(driver_release)
    if branch < FIRST_BRANCH:
        return []
    serves = str(branch) if branch >= ONE_PER_BRANCH_FROM else driver_release
    suffix = "" if branch >= UNSUFFIXED_FROM else f"-{branch}"
    found = _packages(serves, f"{serves}-1", suffix, [])
    if branch >= NVLSM_FROM:
        program = "#!/bin/sh\n# Stand-in for the NVLink subnet manager.\n"
        found.append(Package("nvlsm", "2025.06.10-1", files={"opt/nvidia/nvlsm/sbin/nvlsm": program}))
    for package in found:
        package.maintainer = CUDA_TOOLS
    return found


def ubuntu_packages(driver: Driver) -> list[Package]:
    """Return the packages that go with one of Ubuntu's -server drivers."""
    depends = any_packaging_of(f"nvidia-kernel-common-{driver.suffix}", driver.release)
    found = _packages(driver.release, driver.version, f"-{driver.branch}", depends)
    for package in found:
        package.maintainer = driver.maintainer
    return found


def infiniband_diags() -> Package:
    return Package("infiniband-diags", "50.0-2", files={"usr/sbin/ibstat": "#!/bin/sh\nls /sys/class/infiniband\n"})


def _packages(serves: str, version: str, suffix: str, depends: list[str]) -> list[Package]:
    files: Tree = {
        "usr/bin/nv-fabricmanager": render("packages/nv-fabricmanager.sh", version=serves),
        "lib/systemd/system/nvidia-fabricmanager.service": render("packages/nvidia-fabricmanager.service"),
    }
    return [
        Package(f"nvidia-fabricmanager{suffix}", version, depends, files, excludes=["nvidia-fabricmanager"]),
        Package(f"libnvidia-nscq{suffix}", version, excludes=["libnvidia-nscq"]),
    ]
