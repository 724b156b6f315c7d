"""The `kernel_update` task."""

import pytest

from tests.simulated.host import KERNEL, Output

NEW = "6.8.0-60-generic"


@pytest.fixture(autouse=True)
def installed_kernel(lab, apt):
    apt.preinstall(f"linux-image-{KERNEL}")
    apt.preinstall(f"linux-modules-extra-{KERNEL}")
    apt.preinstall("linux-image-generic", "1")
    lab.role([{"kernel_update": None}])


def publish_kernel(apt, kernel, **fields):
    for part in ("image", "modules-extra", "headers"):
        apt.publish(f"linux-{part}-{kernel}")
    apt.publish("linux-image-generic", "2", depends=[f"linux-image-{kernel}"], **fields)


def install_dkms_driver(lab, apt):
    apt.preinstall("dkms")
    apt.preinstall("nvidia-dkms-580", "580.1-1")
    lab.box.make_folder("/var/lib/dkms/nvidia/580.1/source")


def test_the_module_is_built_before_the_kernel_is_installed(lab, apt, snapshot):
    install_dkms_driver(lab, apt)
    publish_kernel(apt, NEW)
    lab.box.programs["dkms"] = lambda command: lab.box.write(f"/lib/modules/{NEW}/updates/dkms/nvidia.ko", "")
    assert lab.plan("-v") == snapshot
    lab.converge("--yes")
    assert apt.runs[0] == f"install linux-headers-{NEW}=1"
    assert lab.box.kernels["next"] == NEW and f"linux-modules-extra-{NEW}" in apt.automatic


def test_a_kernel_that_the_module_does_not_build_for_leaves_nothing_behind(lab, apt, snapshot):
    install_dkms_driver(lab, apt)
    publish_kernel(apt, NEW)
    lab.box.programs["dkms"] = lambda command: Output(status=10)
    lab.box.write("/var/lib/dkms/nvidia/580.1/build/make.log", "os.c:4:2: error: implicit declaration of follow_pfn\n")
    before = dict(lab.box.packages)
    assert lab.apply("--yes").host()["warnings"] == snapshot
    assert lab.box.packages == before and lab.box.boots == 1


def test_a_new_series_brings_the_compiler_that_built_it(lab, apt):
    install_dkms_driver(lab, apt)
    publish_kernel(apt, "6.14.0-1-generic")
    apt.publish("gcc-14")
    apt.kernel_config = 'CONFIG_CC_VERSION_TEXT="gcc-14 (Ubuntu 14.2.0-4ubuntu2) 14.2.0"\n'
    assert "+ gcc-14 1" in lab.run("plan", "--json").details()


@pytest.mark.parametrize("obstacle", ["hold", "runfile", "signed module"])
def test_a_kernel_that_cannot_come_is_explained(lab, apt, snapshot, obstacle):
    publish_kernel(apt, NEW)
    if obstacle == "hold":
        apt.held.add("linux-image-generic")
    elif obstacle == "runfile":
        lab.box.make_folder("/sys/module/nvidia")
    else:
        apt.preinstall(f"linux-modules-nvidia-580-{KERNEL}")
        apt.preinstall("nvidia-kernel-common-580", "580.1-1")
    assert lab.apply("--yes").host()["warnings"] == snapshot
    assert apt.runs == []


def test_a_kernel_that_would_remove_a_package_is_refused(lab, apt, snapshot):
    apt.preinstall("tool")
    publish_kernel(apt, NEW, conflicts=["tool"])
    assert lab.error() == snapshot


def test_update_does_not_call_a_held_kernel_up_to_date(lab, apt):
    publish_kernel(apt, NEW)
    apt.held.add("linux-image-generic")
    pending = lab.run("update", "--dry-run", "--json").host()["pending"]
    assert "apt-mark unhold linux-image-generic" in pending[0]
