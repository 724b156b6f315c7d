"""An env's life: upgrades, rebuilds, running programs, sharing and removal. The tests share one host."""

import re
import time

import pytest

from tests.e2e.conftest import Box
from tests.project import Project

ENVS = "/home/lab/miniforge3/envs"
DISK = "cd {} && find . -name __pycache__ -prune -o -type f -printf '%p %s %i\\n' | sort | sha256sum"


@pytest.fixture(scope="module")
def host(sandbox, tmp_path_factory):
    sandbox.add("box", like="ws-1", gpus=["rtx-3090"])
    project = Project(tmp_path_factory.mktemp("envs"), sandbox.ssh_config)
    project.inventory("box", driver=620, cuda="unmanaged")
    project.apply()
    yield Box(sandbox, "box")
    sandbox.remove("box")


@pytest.fixture
def declare(project, host):
    def write(variables=None, **envs):
        project.inventory("box", cuda="unmanaged", envs=envs, **variables or {})

    return write


def packages(host, env):
    return host.sh(f"ls {ENVS}/{env}/lib/python*/site-packages | grep -e -info").split()


def test_up_and_down_across_cuda_majors_keeps_what_was_added_by_hand(project, host, declare):
    declare(up={"torch": "2.7+cu126"})
    project.apply()
    host.sh("conda activate up && pip install -q six")
    declare(up={"torch": "2.14.1+cu132"})
    result = project.apply()
    assert result.passed("torch 2.14.1+cu132 on cuda:0")
    assert {"- nvidia-cudnn-cu12 9.5.1.17", "- torchaudio 2.7.1"} <= set(result.details())
    declare(up={"torch": "latest"})
    project.assert_converged()
    declare(up={"torch": "2.5.1"})
    assert project.apply().passed("torch 2.5.1+cu124 on cuda:0")
    assert [name for name in packages(host, "up") if "cu13" in name] == []
    assert any(name.startswith("six-") for name in packages(host, "up"))


@pytest.mark.real
def test_a_rebuild_carries_over_what_was_added_and_a_failed_one_is_undone(project, host, declare):
    declare(work={"python": 3.11, "torch": 2.7})
    project.apply()
    host.sh("conda activate work && pip install -q python-dateutil && conda install -qy tomli")
    before = host.sh(DISK.format(f"{ENVS}/work"))

    declare(work={"python": 3.12, "torch": 2.7, "pip": ["no-such-project-x9"]})
    carried = [line.split()[1] for line in project.run("plan", "--json").details() if "is carried over" in line]
    assert sorted(carried) == ["python-dateutil", "tomli"]
    assert "again with --yes" in project.apply(expect=3).host()["pending"][0]
    assert "the env work was put back" in project.apply("--yes", expect=1).host()["error"]
    assert host.sh(DISK.format(f"{ENVS}/work")) == before

    declare(work={"python": 3.12, "torch": 2.7})
    host.sandbox.fault("box", "wrong-result")
    try:
        assert "the env work was put back" in project.apply("--yes", expect=1).host()["error"]
    finally:
        host.sandbox.clear_faults("box")
    assert host.sh(DISK.format(f"{ENVS}/work")) == before

    assert project.apply("--yes").passed("has Python 3.12")
    assert host.in_env("work", "import dateutil, tomli; print('both')") == "both"
    assert not re.search("provision-(old|building|discarded|saved)", host.sh(f"ls -A {ENVS}"))
    project.assert_converged()


@pytest.mark.real
def test_a_killed_rebuild_is_finished_by_the_next_run(project, host, declare):
    declare(cut={"python": 3.11})
    project.apply()
    declare(cut={"python": 3.12, "pip": ["six"]})
    running = project.start("apply", "--yes")
    deadline = time.monotonic() + 60
    while not host.has(f"{ENVS}/.cut.provision-building") and time.monotonic() < deadline:
        time.sleep(0.1)
    running.kill()
    running.wait()
    assert host.has(f"{ENVS}/.cut.provision-old/bin/python3.11")
    assert project.apply("--yes").passed("has Python 3.12")
    assert not re.search("provision-(old|building|discarded)", host.sh(f"ls -A {ENVS}"))


@pytest.mark.real
def test_an_env_in_use_waits_while_the_others_go_on_and_absent_removes_it(project, host, declare):
    declare(busy={}, idle={})
    project.apply()
    pid = host.sh(f"nohup {ENVS}/busy/bin/python -c 'import time; time.sleep(600)' >/dev/null 2>&1 & echo $!")
    declare(busy={"pip": ["six"]}, idle={"pip": ["six"]})
    assert f"the env busy is in use by pid {pid}" in project.run("plan").out
    assert f"pid {pid}" in project.apply("--yes", expect=3).host()["pending"][0]
    assert [any(name.startswith("six") for name in packages(host, env)) for env in ("busy", "idle")] == [False, True]

    declare(busy={"state": "absent"}, idle={"state": "absent"})
    project.apply(expect=3)
    assert host.has(f"{ENVS}/idle")
    assert any("six" in line for line in project.apply("--yes", expect=3).details())
    assert host.has(f"{ENVS}/busy/bin/python") and not host.has(f"{ENVS}/idle")
    project.apply("--yes", "--force")
    host.sh(f"kill {pid}")
    assert not host.has(f"{ENVS}/busy")
    project.assert_converged()


@pytest.mark.real
def test_an_env_made_by_hand_is_not_removed(project, host, declare):
    host.sh(f"mkdir -p {ENVS}/theirs/conda-meta && touch {ENVS}/theirs/conda-meta/history")
    declare(theirs={"state": "absent"})
    assert "adopt: true" in project.run("apply", "--yes", expect=2).err


@pytest.mark.real
def test_a_framework_moves_between_pip_and_the_pytorch_channel(project, host, declare):
    declare({"mirror": "sjtu"}, move={"python": 3.11, "torch": "2.5.1+cu121"})
    assert project.apply().passed("torch 2.5.1+cu121 on cuda:0")
    declare({"mirror": "sjtu"}, move={"python": 3.11, "torch": {"version": 2.5, "source": "pytorch"}})
    start = len(host.sandbox.requests())
    result = project.apply("--yes")
    assert "torch moves from pip to conda" in result.summaries()[0] and result.passed("with the env's own CUDA")
    official = {r.path.split("/")[1] for r in host.sandbox.requests()[start:] if r.host == "conda.anaconda.org"}
    assert official == {"nvidia"}  # the one channel that the mirror lacks
    project.assert_converged()


@pytest.mark.real
def test_a_shared_env_is_one_read_only_copy_for_all(project, host, declare):
    declare({"gpu_users": ["lab", "guest"]}, lab={"jax": "latest", "shared": True})
    result = project.apply()
    assert sum("jax 0.12.1 on gpu:0" in text for text in result.checks("ok")) == 2
    assert host.in_env("lab", "import sys; print(sys.prefix)") == "/opt/conda-shared/envs/lab"
    assert host.sh("find /opt/conda-shared -writable | head -1") == ""
    project.assert_converged()
    declare({"gpu_users": ["lab"]}, lab={"shared": True, "state": "absent"})
    project.apply("--yes")
    assert not host.has("/opt/conda-shared/envs/lab")
