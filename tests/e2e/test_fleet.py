"""Rolling through hosts, draining them, and undoing a role of one's own."""

import json
import time

import pytest

from tests.e2e import readings

DRIVER = ["nouveau", "driver", "verify"]


def test_serial_stops_at_the_first_batch_that_fails_verification_and_alike_plans_show_once(project, new_host):
    hosts = [new_host(name, like="cpu-1") for name in "abc"]
    hosts[1].sh("touch /tmp/sick")
    project.inventory("a", "b", "c", roles=["mine"])
    project.role([{"copy": {"dest": "/tmp/earlier", "content": "x"}}])
    project.apply()
    project.role([{"copy": {"dest": "/tmp/new", "content": "x\n"}}, {"check": {"argv": "test ! -e /tmp/sick"}}])
    plan = project.run("plan").out
    assert plan.startswith("a, b, c  Ubuntu") and plan.count("/tmp/new") == 1 and "3 hosts: 3 to add" in plan
    result = project.apply("--serial", "1", expect=1)
    assert [host["status"] for host in result.json["hosts"].values()] == ["changed", "failed", "pending"]
    assert [host.has("/tmp/new") for host in hosts] == [True, True, False]
    assert [line.split()[0] for line in project.run("status").out.splitlines()] == ["HOST", "a", "b", "c"]
    assert project.run("status", "--json", inventory="lab@a").host()["drift"] is None
    hosts[1].sh("rm /tmp/sick")
    assert "did not change it" in project.run("rollback", "--json").host("c")["warnings"][0]
    assert [(host.has("/tmp/new"), host.has("/tmp/earlier")) for host in hosts] == [(False, True)] * 3


def test_drain_wait_upgrade_verify_resume(project, new_host, sandbox):
    host = new_host()
    for name in ("drain", "resume"):
        note = f"echo {name} $(nvidia-smi --query-gpu=driver_version --format=csv,noheader | head -1) >> ~/order"
        project.role([{"shell": note}], name=name)
    project.inventory("box", driver=570, cuda="unmanaged", roles=DRIVER)
    project.apply()
    project.inventory("box", driver=580, cuda="unmanaged", roles=DRIVER, drain_roles=["drain"], resume_roles=["resume"])
    project.role([{"command": "false"}], name="broken")
    error = project.apply("--yes", "-e", "drain_roles=[broken]", expect=1).err
    assert "roles/broken/tasks/main.yaml:1" in error and "stays drained" not in error
    sandbox.fault("box", "busy")
    assert "stays drained" in project.apply("--yes", expect=3).host()["pending"][-1]
    assert project.run("status", "--json").host()["drained"]
    waiting, deadline = project.start("apply", "--yes", "--wait"), time.monotonic() + 60
    while "waiting: the GPU is in use" not in project.logs() and time.monotonic() < deadline:
        time.sleep(0.2)
    assert waiting.poll() is None and host.version_of("nvidia-open-580") is None
    sandbox.clear_faults("box")
    assert waiting.wait(120) == 0
    assert host.sh("cat order").splitlines() == ["drain 570.195.03"] * 2 + ["resume 580.178.04"]
    project.assert_converged()

    # Someone else is logged in, and only the reboot would disturb them.
    who = "printf '[7] [00001] [ts/9] [guest] [pts/9] [] [0.0.0.0] [2026-01-01T00:00:00,000000+00:00]\\n'"
    host.root(f"{who} | utmpdump -r >> /run/utmp")
    project.inventory("box", roles=["mine"])
    project.role([{"reboot": None, "become": True}])
    assert "guest is logged in" in project.apply("--yes", expect=3).host()["pending"][0]


def test_a_saved_plan_installs_its_own_versions_though_newer_have_come(project, new_host):
    host = new_host(gpus=[])
    project.inventory("box", cuda=12.8, cudnn="unmanaged", roles=["cuda"])
    hide = "Package: /-12-8/ cuda-toolkit-*config-common\\nPin: version /^12.8.(1|93)/\\nPin-Priority: -1\\n"
    host.root(f"printf '{hide}' > /etc/apt/preferences")
    project.run("plan", "--out", "old.plan")
    host.root("rm /etc/apt/preferences")
    assert "+ cuda-nvcc-12-8 12.8.93-1" in project.run("plan", "-v").out
    saved = json.loads((project.folder / "old.plan").read_text())
    project.write("gone.plan", json.dumps(saved).replace("12.8.61-1", "12.8.60-1"))
    error = project.run("apply", inventory="gone.plan", expect=2).err
    assert "12.8.60-1" in error or "apt" in error
    project.apply(inventory="old.plan")
    assert host.version_of("cuda-nvcc-12-8") == "12.8.61-1"


def test_a_plan_that_does_not_fit_the_disk_changes_nothing(project, box, sandbox):
    sandbox.publish("https://files.test/big", b"x" * 3_000_000)
    box.root("mkdir /small && mount -t tmpfs -o size=1M none /small")
    project.inventory("box", roles=["mine"])
    project.role([{"become": True, "get_url": {"url": "https://files.test/big", "dest": "/small/big"}}])
    assert "/small needs 3.0 MB, and has 1.0 MB free" in project.apply(expect=1).host()["error"]


@pytest.fixture
def changed_box(project, box):
    box.root("mkdir -p /srv/old/sub && echo a > /srv/old/sub/f && echo one > /srv/conf && chmod 640 /srv/conf")
    box.root("echo two > /srv/edited && ln -s conf /srv/link")
    box.before = (
        box.root("find /srv -printf '%p %y %m %u %l\\n' | sort"),
        readings.files(box, "/srv"),
        readings.packages(box),
    )
    project.inventory("box", roles=["mine"])
    tasks = [
        {"copy": {"dest": "/srv/conf", "content": "new\n", "mode": "0600", "owner": "lab"}, "notify": "reload"},
        {"lineinfile": {"path": "/srv/edited", "line": "added"}},
        {"file": {"path": "/srv/old", "state": "absent"}},
        {"file": {"path": "/srv/made", "state": "directory"}},
        {"copy": {"dest": "/srv/made/f", "content": "x"}},
        {"file": {"path": "/srv/link", "src": "edited", "state": "link"}},
        {"apt": {"name": "tree"}},
        {"command": "touch /tmp/ran", "args": {"creates": "/tmp/ran"}},
    ]
    handlers = [{"name": "reload", "shell": "cat /srv/conf >> /tmp/reloads", "become": True}]
    project.role([task | {"become": True} for task in tasks], handlers=handlers)
    assert "run touch /tmp/ran  [provisional, no rollback]" in project.run("plan").out
    project.apply()
    return box


def test_rollback_restores_a_roles_work_and_says_ahead_what_it_cannot(project, changed_box):
    box = changed_box
    assert "cannot be undone: run touch /tmp/ran" in project.run("rollback", "--dry-run").out
    project.run("rollback")
    assert (
        box.root("find /srv -printf '%p %y %m %u %l\\n' | sort"),
        readings.files(box, "/srv"),
        readings.packages(box),
    ) == box.before
    assert box.sh("cat /tmp/reloads").split() == ["new", "one"]
    assert "there is no apply to roll back" in project.run("rollback").out
