"""Reboots, drains and driver swaps reach no more hosts, and no sooner, than they must. The tests run in order."""

import pytest

from tests.e2e.by_hand import DRIVER_ROLES
from tests.e2e.conftest import Box
from tests.project import Project

DRAINING = {"drain_roles": ["drain"], "resume_roles": ["resume"]}


@pytest.fixture(scope="module")
def hosts(sandbox, tmp_path_factory):
    sandbox.add("a", "b", like="ws-1")
    project = Project(tmp_path_factory.mktemp("disturbing"), sandbox.ssh_config)
    project.inventory("a", "b", driver=570, roles=DRIVER_ROLES)
    project.apply("--no-reboot", expect=3)
    # The driver has served nobody yet, so this needs no consent.
    project.apply()
    yield Box(sandbox, "a"), Box(sandbox, "b")
    sandbox.remove("a")
    sandbox.remove("b")


def test_the_plan_fails_on_an_archive_that_is_not_there(project, hosts):
    cudnn = {"version": "9.3.0", "archive": "https://files.test/no-such-cudnn.tar.xz"}
    project.inventory("a", driver=580, cuda=12.8, cudnn=cudnn, conda="unmanaged")
    assert "no-such-cudnn.tar.xz: not found" in project.run("plan", expect=1).err


def test_busy_hosts_are_drained_no_faster_than_serial_allows_and_no_rollback_is_advised(project, hosts, sandbox):
    project.inventory("a", "b", driver=580, roles=DRIVER_ROLES, **DRAINING)
    project.role([{"command": "touch drained"}], name="drain")
    project.role([{"command": "rm drained"}], name="resume")
    for host in hosts:
        sandbox.fault(host.name, "busy")
    try:
        for _ in range(2):
            result = project.apply("--yes", "--serial", "1", expect=3)
            assert [host.has("/home/lab/drained") for host in hosts] == [True, False]
            assert "rollback" not in " ".join(result.host("a")["pending"])
    finally:
        for host in hosts:
            sandbox.clear_faults(host.name)
        project.inventory("a", "b", driver=570, roles=DRIVER_ROLES, **DRAINING)
        project.apply()


def test_an_upgrade_that_fails_on_the_first_host_of_a_kind_reaches_no_other(project, hosts, sandbox):
    project.inventory("a", "b", driver=580, roles=DRIVER_ROLES)
    sandbox.fault("a", "new-builds-fail")
    try:
        result = project.apply("--yes", expect=1)
    finally:
        sandbox.clear_faults("a")
    assert result.host("b")["pending"] == ["not started, since a failed"] and hosts[1].driver == "570.195.03"


def test_without_reboots_no_more_drivers_are_swapped_than_serial_allows(project, hosts):
    project.inventory("a", "b", driver=580, roles=DRIVER_ROLES)
    result = project.apply("--yes", "--serial", "1", "--no-reboot", expect=3)
    assert "allows no more hosts out of service" in result.host("b")["pending"][0] and hosts[1].driver == "570.195.03"


def test_a_host_whose_libraries_have_moved_under_its_module_is_not_taken_for_bare(project, hosts):
    host = hosts[0]
    project.inventory("a", driver=580, roles=DRIVER_ROLES)
    boot = host.boot_id
    assert host.driver is None
    assert "again with --yes" in project.apply(expect=3).host()["pending"][0] and host.boot_id == boot
