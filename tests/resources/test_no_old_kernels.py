"""The `no_old_kernels` task."""

import pytest

from tests.simulated.host import KERNEL

OLD = "6.8.0-40-generic"
CHOSEN = "6.8.0-30-generic"


@pytest.fixture(autouse=True)
def three_kernels(lab, apt):
    unneeded = {f"linux-image-{OLD}", "linux-headers-6.8.0-40", "some-library"}
    for name in (f"linux-image-{KERNEL}", f"linux-image-{CHOSEN}", "linux-image-generic", *sorted(unneeded)):
        apt.preinstall(name)
    apt.automatic |= unneeded
    lab.box.kernels["installed"] = [KERNEL, OLD, CHOSEN]
    lab.role([{"no_old_kernels": None}])


def test_only_the_kernels_that_autoremove_would_take_make_room(lab, apt, snapshot):
    apt.publish("linux-image-generic", "2")
    assert lab.plan("-v") == snapshot
    lab.converge("--yes")
    assert lab.box.kernels["installed"] == [CHOSEN, KERNEL] and "some-library" in lab.box.packages


def test_they_stay_while_no_new_kernel_can_come(lab, apt):
    assert lab.run("plan", "--json").summaries() == []
    apt.publish("linux-image-generic", "2")
    apt.held.add("linux-image-generic")
    assert lab.run("plan", "--json").summaries() == []


def test_a_failure_of_another_package_does_not_stop_it(lab, apt):
    apt.publish("linux-image-generic", "2")
    apt.unconfigured.add("some-library")
    apt.failing_scripts.add("some-library")
    assert lab.apply("--yes").summaries() == [f"old kernel {OLD} (2 removed packages)"]
