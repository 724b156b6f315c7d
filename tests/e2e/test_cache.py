"""The controller's cache. The hosts here have no route out, and the controller reaches the sites by a proxy."""

import os
import re
import time
from pathlib import Path

import pytest

from tests.e2e import ballast
from tests.e2e.test_bad_network import bytes_of, wait_for
from tests.sandbox.sources import data

SETTINGS = {"cuda": 12.8, "envs": {"work": {"python": 3.11, "torch": 2.7, "pip": ["ballast"]}}}


@pytest.fixture
def cached(project, sandbox, new_host):
    """Starts hosts, and writes their inventory."""

    def start(*names, cache=True, like="ws-1", **settings):
        hosts = [new_host(name, like=like, internet=False) for name in names]
        project.write("ca.pem", hosts[0].sh("cat /etc/ssl/certs/ca-certificates.crt").encode())
        project.inventory(*names, mirror={"cache": cache, "proxy": sandbox.proxy, "ca": "ca.pem"}, **settings)
        return hosts

    return start


@pytest.mark.real
def test_four_hosts_fetch_what_one_does_and_a_wiped_one_needs_no_upstream(project, cached, sandbox, shape):
    ballast.publish(sandbox, {"1.0": 100})
    cached("a", cache={"path": "alone"}, **SETTINGS)
    start = len(sandbox.requests())
    project.apply("--lock", "alone.lock")
    one = bytes_of(sandbox.requests()[start:])

    sandbox.wipe("a")
    hosts = cached("b", "c", "d", **SETTINGS)
    project.write("inventory.yaml", (project.folder / "inventory.yaml").read_text().replace("b: null", "a:\n    b:"))
    start = len(sandbox.requests())
    result = project.apply()
    four = bytes_of(sandbox.requests()[start:])
    print(f"one host {one}, four hosts {four}")
    assert one > 200e6 and four <= 1.1 * one
    assert all(result.passed("torch 2.7.1+cu128 on cuda:1", name) for name in "abcd")
    assert (project.folder / "inventory.lock").read_text().count("system:") == 1
    places = "/etc /var/lib/apt /var/lib/provision /tmp ~lab/.[a-bd-z]* ~lab/.con* ~lab/miniforge3/envs/*/conda-meta"
    assert hosts[0].root(rf"grep -rlE '127\.0\.0\.1:[0-9]' {places}; true") == ""

    sandbox.wipe("b")
    for site in data("sites")["names"]:
        shape(f"{site}/", status=503)
    assert project.apply("--limit", "b", "--locked").passed("torch 2.7.1+cu128 on cuda:1")


def test_it_serves_neither_other_users_nor_other_sites(project, cached, sandbox):
    (host,) = cached("box", like="cpu-1", roles=["mine"])
    sandbox.publish("https://files.test/small", b"x")
    sandbox.publish("https://nvidia.github.io/small", b"x")
    wait = {"shell": "touch /tmp/open; until test -e /tmp/go; do sleep .1; done"}
    project.role(
        [
            {"apt": {"name": "curl"}, "become": True},
            {"get_url": {"url": "https://files.test/small", "dest": "~/f"}},
            wait,
        ]
    )
    start, running = len(sandbox.requests()), project.start("apply")
    try:
        wait_for(lambda: host.has("/tmp/open"))
        proxy = re.search(r'"(http://\S+)"', host.root("cat /tmp/provision-*/apt.conf"))[1]

        def answer(account, through, url):
            return host.root(
                f"runuser -u {account} -- curl -sk -o /dev/null -w '%{{http_connect}}' -x {through} {url}; true"
            )

        assert host.root("runuser -u guest -- sh -c 'cat /tmp/provision-*/apt.conf' 2>/dev/null; true") == ""
        assert answer("guest", re.sub("provision:.*@", "", proxy), "https://files.test/small") == "407"
        assert answer("root", proxy, "https://files.test/small") == "200"
        assert answer("root", proxy, "https://nvidia.github.io/small") == "403"
    finally:
        host.root("touch /tmp/go")
    assert running.wait(60) == 0 and [r for r in sandbox.requests()[start:] if r.host == "nvidia.github.io"] == []


@pytest.mark.real
def test_two_gigabytes_pass_in_little_memory_and_the_cache_keeps_to_its_size(project, cached, sandbox):
    (host,) = cached("box", like="cpu-1", cache={"path": "kept", "size": "100MB"}, roles=["mine"])
    sandbox.publish("https://files.test/huge.tgz", b"")
    os.truncate(sandbox.directory / "published/files.test/huge.tgz", 2 * 10**9)
    project.write("kept/notes.txt", "mine")
    project.role([{"get_url": {"url": "https://files.test/huge.tgz", "dest": "~/huge"}}])
    running = project.start("apply")
    peak = 0
    while running.poll() is None:
        found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{running.pid}/status").read_text())
        peak = int(found[1]) * 1024 if found else peak
        time.sleep(0.05)
    print(f"peak memory {peak}")
    assert running.returncode == 0 and 0 < peak < 200e6
    assert host.sh("stat -c %s huge") == "2000000000"
    assert [path.name for path in (project.folder / "kept").iterdir()] == ["notes.txt"]
