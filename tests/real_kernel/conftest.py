"""Machines for the tests. Nothing is built or started until a test asks for one."""

import os
import shutil
from dataclasses import dataclass

import pytest

from tests.project import Project, Result

from . import disk
from .machine import FIRMWARE, NAME, Machine

PACKAGE_OF_PROGRAM = {
    "qemu-system-x86_64": "qemu-system-x86",
    "qemu-img": "qemu-utils",
    "sfdisk": "fdisk",
    "mke2fs": "e2fsprogs",
    "mmdebstrap": "mmdebstrap",
    "systemd-nspawn": "systemd-container",
}
ROLES = ["nouveau", "driver", "verify"]


@dataclass(frozen=True)
class Applied:
    """A disk with the driver, after its first `apply`, and what that run did."""

    disk: disk.Disk
    result: Result
    reboots: int


@pytest.fixture(scope="session")
def emulator():
    """Fail, and do not skip, if a tool is missing."""
    missing = []
    for program, package in PACKAGE_OF_PROGRAM.items():
        if not shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin"):
            missing.append(package)
    if not FIRMWARE.exists():
        missing.append("ovmf")
    if missing:
        pytest.fail(f"These tests boot a machine in qemu. Run `sudo apt-get install {' '.join(missing)}`.")


@pytest.fixture(scope="session")
def bare_disk(emulator):
    return disk.build(with_driver=False)


@pytest.fixture(scope="session")
def driver_disk(emulator):
    return disk.build(with_driver=True)


@pytest.fixture(scope="session")
def applied(driver_disk, tmp_path_factory):
    """Run the first `apply` once, and leave a disk from which several tests start."""
    project = Project(tmp_path_factory.mktemp("applied"))
    machine = Machine(tmp_path_factory.mktemp("machine"), driver_disk.image, driver_disk.host_key, secure_boot=False)
    try:
        connect(project, machine)
        machine.add_card()
        result = project.apply("--yes", expect=None)
        reboots = machine.boot_count() - 1
        machine.shut_down()
    finally:
        machine.pull_the_plug()
    return Applied(disk.Disk(machine.image, driver_disk.host_key, driver_disk.offer), result, reboots)


@pytest.fixture
def boot(project, tmp_path_factory):
    """Return a function that boots a copy of a disk, and makes it the one host of the project's inventory."""
    machines = []

    def start(source, secure_boot=False):
        machine = Machine(tmp_path_factory.mktemp("machine"), source.image, source.host_key, secure_boot)
        machines.append(machine)
        connect(project, machine)
        return machine

    yield start
    for machine in machines:
        machine.pull_the_plug()
        machine.image.unlink()


def connect(project, machine):
    machine.power_on()
    project.ssh_config = machine.ssh_config
    project.inventory(NAME, driver={"source": "distro"}, roles=ROLES)
