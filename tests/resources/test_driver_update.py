"""The `driver_update` task."""

import pytest

LIBRARY = "libnvidia-compute-580"


@pytest.fixture(autouse=True)
def driver(lab, apt):
    apt.preinstall(LIBRARY, "580.1-1")
    apt.preinstall("nvidia-firmware-580-580.1", "580.1-1")
    apt.held.add(LIBRARY)
    lab.role([{"driver_update": {"branch": "580"}}])


def test_a_new_release_replaces_the_old_ones_firmware_and_stays_held(lab, apt, snapshot):
    apt.publish("nvidia-firmware-580-580.2", "580.2-1")
    apt.publish(LIBRARY, "580.2-1", depends=["nvidia-firmware-580-580.2"])
    assert lab.plan("-v") == snapshot
    lab.converge("--yes")
    assert lab.box.packages[LIBRARY] == "580.2-1" and apt.held == {LIBRARY}
    assert "nvidia-firmware-580-580.1" not in lab.box.packages


def test_a_new_revision_keeps_the_firmware(lab, apt):
    apt.publish(LIBRARY, "580.1-2")
    assert lab.run("plan", "--json").summaries() == ["update the packages of driver 580.1 (1 changed package)"]


def test_a_release_that_is_being_phased_in_can_wait(lab, apt):
    apt.publish(LIBRARY, "580.2-1", is_phased=True)
    assert lab.run("plan", "--json").summaries() == []


@pytest.mark.parametrize("needs", [{"depends": ["libnvidia-compute-595"]}, {"conflicts": ["tool"]}], ids=str)
def test_an_update_that_leaves_the_branch_or_removes_something_else_is_only_explained(lab, apt, snapshot, needs):
    apt.preinstall("tool")
    apt.publish("libnvidia-compute-595", "595.1-1")
    apt.publish(LIBRARY, "580.2-1", **needs)
    assert lab.apply("--yes").host()["warnings"] == snapshot
    assert apt.runs == []
