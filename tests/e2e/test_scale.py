"""What the benchmark's figures rest on, as counts."""

import shutil

import pytest

from tests.e2e import ballast
from tests.e2e.counted import round_trips
from tests.project import CHECKOUT


def test_ten_times_the_tasks_cost_no_more_round_trips(project, box):
    shutil.copytree(CHECKOUT / "tests/bench/role", project.folder / "roles/bench")
    counts = []
    for times in (1, 10):
        tasks = [
            {"copy": {"dest": "/opt/lab/data/{{ item }}", "content": "x"}},
            {"lineinfile": {"path": "/opt/lab/data/lines", "line": "{{ item }}", "create": True}},
            {"command": {"cmd": "false", "creates": "/opt/lab/data/{{ item }}"}},
            {"check": {"argv": ["test", "-f", "/opt/lab/data/{{ item }}"]}},
        ]
        project.role([task | {"loop": list(range(8 * times))} for task in tasks])
        project.inventory("box", roles=["bench", "mine"], ansible_become=True)
        assert len(project.apply().checks("ok")) == 8 * times
        counts.append(len(round_trips(project, "apply")))
    assert counts == [4, 4]  # the first two are under way at the same time


@pytest.mark.real
def test_no_login_is_lost_to_max_startups_behind_one_jump_host(project, box, new_host, sandbox):
    new_host("gate", like="cpu-1")
    names = [f"n{number}" for number in range(40)]
    project.inventory(*names, roles=["mine"], ansible_host="box", ansible_ssh_common_args="-J gate")
    project.role([{"check": {"argv": ["true"]}}])
    for options in ("", "Host box\nBindAddress 127.0.0.1"):  # with the second, the system's ssh connects
        project.ssh_config = sandbox.ssh_config
        project.ssh_options(options)
        assert {host["status"] for host in project.apply("-f", "40").json["hosts"].values()} == {"ok"}
    assert "MaxStartups" not in sandbox.run("gate", "journalctl -u ssh", root=True).stdout


@pytest.mark.real
def test_uv_and_pip_leave_the_same_env_and_share_one_cache(project, box, sandbox, shape):
    ballast.publish(sandbox, {"1.0": 510})
    project.inventory("box", envs={"work": {"python": 3.11, "pip": ["tqdm", "pyyaml", "ballast"]}})
    site = "miniforge3/envs/work/lib/python3.11/site-packages"
    reading = f"""miniforge3/envs/work/bin/pip freeze; ls -A miniforge3/envs/work miniforge3/envs/work/bin; cd {site}
find tqdm yaml ballast -type f -printf '%p %m\\n' | sort
find tqdm yaml ballast -type f ! -name '*.pyc' | sort | xargs sha256sum"""
    project.apply()
    by_pip = box.sh(reading)

    def rebuild():
        """Return what installed the env, and how many times the large wheel was fetched for it."""
        box.sh("rm -r miniforge3/envs/work")
        before = len(sandbox.requests())
        project.apply("--locked")
        assert box.sh(reading) == by_pip
        fetched = sum(request.bytes for request in sandbox.requests()[before:] if "ballast-" in request.path)
        return box.sh(f"cat {site}/tqdm-*-info/INSTALLER"), round(fetched / 510e6)

    assert rebuild() == ("uv", 0)
    box.sh("rm -r .cache/pip")
    assert rebuild() == ("uv", 1)
    shape("pypi.org/simple/uv/", status=404)
    assert rebuild() == ("pip", 0)

    sandbox.clear_shapes()
    box.sh("find .cache/pip -size +100M -exec dd if=/dev/zero of={} bs=1 seek=9999 count=9 conv=notrunc \\;")
    box.sh("rm -r miniforge3/envs/work")
    assert "ballast" in project.apply("--locked", expect=1).err and not box.has(f"{site}/ballast")


def test_alike_results_are_shown_once_and_the_odd_host_last(project, box):
    hosts = {f"n{number}": {"answer": "false" if number == 2 else "true"} for number in range(12)}
    project.write("inventory.yaml", {"all": {"hosts": hosts, "vars": {"roles": ["mine"], "ansible_host": "box"}}})
    project.role([{"name": "Ask", "check": {"argv": ["{{ answer }}"]}}])
    headings = [line.split("  ")[:2] for line in project.run("verify", expect=1).out.splitlines() if line[:1] == "n"]
    assert headings == [["n0, n1, n3, n4, n5, n6, n7, n8 and 3 more", "ok"], ["n2", "failed"]]
