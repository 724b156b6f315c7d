"""The facts that roles see, and the tasks that read more of them."""

import os
import socket
import threading

import pytest

from provision.remote import system_facts
from provision.remote.wire import Failure


def calls_made(lab):
    return [call.op for round_trip in lab.box.round_trips for call in round_trip]


def write_out(lab, text):
    lab.role([{"copy": {"dest": "/opt/out", "content": text}}])
    lab.apply()
    return lab.box.read("/opt/out")


def test_quick_facts_come_with_the_first_round_trip_and_slow_ones_are_not_fetched(lab):
    text = "{{ ansible_eth0.ipv4.address }} {{ ansible_facts.memtotal_mb }} {{ ansible_facts['env'].HOME }}"
    assert write_out(lab, text) == "192.0.2.10 64000 /home/lab"
    assert "quick_facts" in [call.op for call in lab.box.round_trips[0]]
    assert not {"full_name", "local_facts", "mounts_with_sizes"} & set(calls_made(lab))


def test_a_slow_fact_is_fetched_once_when_it_is_used(lab):
    lab.box.write("/etc/ansible/facts.d/rack.fact", '{"row": 4}')
    text = "{{ ansible_fqdn }} {{ ansible_facts.domain }} {{ ansible_local.rack.row }}"
    assert write_out(lab, text) == "box.lab.test lab.test 4"
    assert calls_made(lab).count("full_name") == 1


@pytest.fixture
def hangs():
    """A function that does not return until the test is over."""
    is_over = threading.Event()

    def hang(subject):
        is_over.wait()
        raise OSError

    yield hang
    is_over.set()


def test_a_network_mount_is_not_touched_unasked_and_a_dead_one_is_given_up_on(monkeypatch, hangs):
    monkeypatch.setattr(system_facts, "_mounted", lambda: [{"mount": "/data", "fstype": "nfs4"}])
    monkeypatch.setattr(os, "statvfs", lambda folder: pytest.fail("it was measured"))
    assert "mounts" not in system_facts.quick_facts([])["host"]
    monkeypatch.setattr(os, "statvfs", hangs)
    [mount] = system_facts.mounts_with_sizes(0.05)
    assert mount["note"] == "it did not answer in time"


def test_slow_dns_gives_an_error_and_not_a_wrong_name(monkeypatch, hangs):
    monkeypatch.setattr(socket, "getfqdn", hangs)
    with pytest.raises(Failure, match="add it to /etc/hosts"):
        system_facts.full_name(0.05)


def test_setup_reads_a_fact_that_an_earlier_task_has_written(lab):
    lab.box.make_folder("/etc/ansible/facts.d")
    lab.role(
        [
            {"copy": {"dest": "/etc/ansible/facts.d/rack.fact", "content": "7"}},
            {"setup": {"filter": "ansible_local"}},
            {"copy": {"dest": "/opt/out", "content": "rack {{ ansible_local.rack }}"}},
        ]
    )
    lab.converge()
    assert lab.box.read("/opt/out") == "rack 7"


def test_validate_takes_an_interface_for_a_fact(lab):
    lab.role([{"copy": {"dest": "/opt/out", "content": "{{ ansible_enp5s0.ipv4.address }}"}}])
    lab.run("validate")
