"""What the first release stored opens with today's code."""

import subprocess
import sys

import pytest

from tests.e2e import readings
from tests.project import CHECKOUT, Project

RELEASE = "62ec76d"
ENVS = "/home/lab/miniforge3/envs"


@pytest.fixture
def released(project, tmp_path):
    """The same folder, with the release as its program."""
    target = tmp_path / "release"
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", target]
    subprocess.run([*install, f"git+{CHECKOUT.as_uri()}@{RELEASE}"], check=True, capture_output=True)
    old = Project(project.folder, project.ssh_config)
    old.program, old.env["PYTHONPATH"] = target / "bin/provision", str(target)
    assert "invalid choice" in old.run("history", expect=2).err
    return old


def test_its_lock_saved_plan_and_rollback_records_open(project, released, new_host):
    host = new_host()
    roles = ["nouveau", "driver", "cuda", "shell", "conda", "frameworks", "mine", "verify"]
    stack = {"driver": 570, "cuda": 12.8, "roles": roles}
    project.role([{"copy": {"dest": "~/conf", "content": "{{ setting }}"}}])
    project.inventory("box", **stack, setting="first", envs={"work": {"python": 3.11, "pip": ["six"]}})
    released.apply()
    host.sh(f"echo early > {ENVS}/work/early.ckpt")
    first_lock, first_env = (project.folder / "inventory.lock").read_text(), readings.env_packages(host)

    project.role([{"copy": {"dest": "~/conf", "content": "second"}}, {"become": True, "apt": {"name": "tree"}}])
    project.inventory("box", **stack, envs={"work": {"python": 3.11, "pip": ["six", "docopt"]}})
    released.apply()
    host.sh(f"echo late > {ENVS}/work/late.ckpt; echo newer > new && mv new {ENVS}/work/early.ckpt")

    tasks = [
        {"copy": {"dest": "~/planned", "content": "x"}},
        {"shell": "touch ran"},
        {"become": True, "apt": {"name": "hello"}},
    ]
    project.role(tasks, name="later")
    project.write("later.yaml", {"all": {"hosts": {"box": None}, "vars": {"roles": ["later"]}}})
    released.run("plan", "--out", "saved", inventory="later.yaml")

    assert len(project.apply(inventory="saved").summaries()) == 3 and host.version_of("hello")
    assert sum(item["kind"] == "record" for item in project.run("history", "--json").host()["kept"]) == 3
    project.run("rollback", "--yes")
    assert project.run("rollback", "--yes", "--json").passed("kernel result is right")
    assert (host.sh("cat conf"), host.version_of("tree"), readings.env_packages(host)) == ("first", None, first_env)
    assert host.sh(f"cd {ENVS}/work && cat early.ckpt late.ckpt").split() == ["newer", "late"]

    project.write("inventory.lock", first_lock)
    project.role([{"copy": {"dest": "~/conf", "content": "first"}}])
    project.inventory("box", **stack, envs={"work": {"python": 3.11, "pip": ["six"]}})
    host.sh(f"rm -r {ENVS}/work")
    project.apply("--locked")
    assert readings.env_packages(host) == first_env and (project.folder / "inventory.lock").read_text() == first_lock
