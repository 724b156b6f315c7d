"""Several hosts in one run."""

import pytest

from tests.simulated.host import Output


@pytest.fixture
def hosts(lab):
    lab.hosts.clear()
    for number in range(1, 5):
        lab.add_host(f"n{number}")
    lab.variables()
    return lab.hosts


def statuses(result):
    return [host["status"] for host in result.json["hosts"].values()]


def test_a_host_that_fails_or_is_unreachable_stops_no_other(lab, hosts):
    hosts["n2"].is_reachable = False
    hosts["n3"].programs["true"] = lambda command: Output(status=1)
    lab.role([{"command": "true"}])
    assert statuses(lab.apply(expect=1)) == ["changed", "unreachable", "failed", "changed"]


def test_bad_input_for_one_host_changes_none(lab, hosts, snapshot):
    content = "{{ missing if ansible_hostname == 'n4' else 'fine' }}"
    lab.role([{"copy": {"dest": "/etc/conf", "content": content}}])
    assert lab.error("apply", expect=2) == snapshot
    assert not any(host.has("/etc/conf") for host in hosts.values())


def test_more_hosts_than_forks_are_all_planned_before_any_is_changed(lab, hosts):
    planned_before_a_change = []
    for host in hosts.values():
        host.programs["note"] = lambda _: planned_before_a_change.append(all(h.round_trips for h in hosts.values()))
    lab.role([{"command": "note"}])
    lab.apply("--forks", "1")
    assert planned_before_a_change == [True] * 4


def test_serial_stops_after_the_first_failure(lab, hosts):
    hosts["n2"].programs["true"] = lambda command: Output(status=1)
    lab.role([{"command": "true"}])
    assert statuses(lab.apply("--serial", "1", expect=1)) == ["changed", "failed", "pending", "pending"]
    assert hosts["n3"].jobs == []


def test_hosts_with_the_same_plan_are_shown_once(lab, hosts, snapshot):
    hosts["n3"].write("/etc/conf", "a")
    lab.role([{"copy": {"dest": "/etc/conf", "content": "a"}}])
    assert lab.plan() == snapshot
