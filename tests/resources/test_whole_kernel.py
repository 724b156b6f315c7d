"""The `whole_kernel` task."""

import pytest

from tests.simulated.host import KERNEL

NEW = "6.8.0-60-generic"


@pytest.fixture(autouse=True)
def a_newer_image(lab, apt):
    apt.preinstall(f"linux-image-{KERNEL}")
    apt.preinstall(f"linux-image-{NEW}")
    lab.box.kernels |= {"installed": [NEW, KERNEL], "newest": NEW}
    lab.role([{"whole_kernel": None}])


def test_it_gets_the_modules_that_the_others_have_as_far_as_the_archive_has_them(lab, apt, snapshot):
    apt.preinstall(f"linux-modules-extra-{KERNEL}")
    apt.preinstall(f"linux-modules-iwlwifi-{KERNEL}")
    apt.publish(f"linux-modules-extra-{NEW}")
    assert lab.plan("-v") == snapshot
    lab.converge()
    assert apt.automatic == {f"linux-modules-extra-{NEW}"}


def test_a_signed_module_that_would_replace_the_driver_is_passed_over(lab, apt):
    lab.box.kernels["lacks"] = {NEW: ["nvidia"]}
    apt.preinstall(f"linux-modules-nvidia-580-{KERNEL}")
    apt.preinstall("nvidia-kernel-common-580", "580.1-1")
    apt.publish("nvidia-kernel-common-580", "580.2-1")
    apt.publish(f"linux-modules-nvidia-580-{NEW}", depends=["nvidia-kernel-common-580=580.2-1"])
    assert lab.run("plan", "--json").summaries() == []
    apt.publish(f"linux-modules-nvidia-580-{NEW}", "2", depends=["nvidia-kernel-common-580=580.1-1"])
    assert lab.run("plan", "--json").details() == [f"+ linux-modules-nvidia-580-{NEW} 2"]


def test_a_missing_initramfs_is_made(lab):
    lab.box.kernels |= {"lacks": {NEW: ["initramfs"]}, "has_grub": True}
    lab.box.programs["dracut"] = lambda command: lab.box.kernels.update(lacks={})
    lab.box.programs["update-grub"] = lambda command: None
    lab.converge("--yes")
    assert lab.box.jobs[:2] == [f"dracut --force --kver {NEW}", "update-grub"]
