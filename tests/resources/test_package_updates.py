"""The `package_updates` task."""

import pytest

from tests.simulated.apt import NVIDIA


@pytest.fixture(autouse=True)
def role(lab):
    lab.role([{"package_updates": None}])


def test_the_kernel_the_driver_cuda_and_held_packages_stay(lab, apt, snapshot):
    for name in ("tool", "frozen", "linux-image-generic", "nvidia-utils-580"):
        apt.preinstall(name, "1")
        apt.publish(name, "2")
    for name in ("cuda-nvcc-12-8", "nvidia-container-toolkit"):
        apt.preinstall(name, "1")
        apt.publish(name, "2", origin=NVIDIA)
    apt.held.add("frozen")
    apt.automatic.add("tool")
    assert lab.plan("-v") == snapshot
    lab.converge("--yes")
    assert apt.runs == ["install nvidia-container-toolkit=2 tool=2"] and apt.automatic == {"tool"}


def test_an_update_that_would_remove_a_package_is_refused(lab, apt, snapshot):
    apt.preinstall("rival")
    apt.preinstall("tool", "1")
    apt.publish("tool", "2", conflicts=["rival"])
    assert lab.error() == snapshot


def test_a_dead_repository_is_a_warning(lab, apt, snapshot):
    apt.update_errors = ["W: Failed to fetch https://dead.test/InRelease"]
    assert lab.apply().host()["warnings"] == snapshot
