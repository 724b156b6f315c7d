"""ws-1 from CUDA 12.4 with driver 550 to 13.0 with 580, and back. The tests run in order on one host."""

import json
import subprocess
from types import SimpleNamespace

import pytest

from tests.e2e import readings
from tests.e2e.conftest import Box
from tests.project import Project
from tests.sandbox.content.libraries import stub_needing

UP = ("-e", "cuda=13.0")
ENVS = "/home/lab/miniforge3/envs"


def state(host):
    return readings.packages(host), readings.marks(host), readings.files(host), readings.env_packages(host)


def loaded(host):
    return host.sh("nvidia-smi --query-gpu=driver_version --format=csv,noheader").split()[0]


def env_by_hand(host, name, package, files):
    site = f"{ENVS}/{name}/lib/python3.11/site-packages"
    host.sh(f"mkdir -p {ENVS}/{name}/conda-meta {site}/{package}.dist-info && touch {ENVS}/{name}/conda-meta/history")
    for path, content in files.items():
        command = f"mkdir -p $(dirname {site}/{path}) && cat > {site}/{path}"
        subprocess.run(["ssh", "-F", host.sandbox.ssh_config, host.name, command], input=content, check=True)


@pytest.fixture(scope="module")
def ws(sandbox, tmp_path_factory):
    sandbox.up("ws-1")
    host, project = Box(sandbox, "ws-1"), Project(tmp_path_factory.mktemp("upgrade"), sandbox.ssh_config)
    project.inventory("ws-1", cuda=12.4, envs={"research": {"python": 3.11, "torch": 2.5}})
    project.apply("-e", "driver=550")
    env_by_hand(host, "detect", "detectron2-0.6", {"detectron2/_C.so": stub_needing("_C.so", ("libcudart.so.12",))})
    env_by_hand(
        host, "dev", "myop-0.1", {"../../../../../../myop/ops/_C.so": stub_needing("_C.so", ("libcudart.so.12",))}
    )
    editable = json.dumps({"url": "file:///home/lab/myop", "dir_info": {"editable": True}}).encode()
    env_by_hand(host, "dev", "myop-0.1", {"myop-0.1.dist-info/direct_url.json": editable})
    host.sh("sudo true")
    yield SimpleNamespace(host=host, project=project, before=state(host))
    sandbox.remove("ws-1")


def test_the_plan_says_what_changes_what_breaks_and_who_is_interrupted_and_touches_nothing(ws, sandbox):
    sandbox.fault("ws-1", "busy")
    disk = readings.whole_disk(ws.host)
    text, plan = ws.project.run("plan", *UP).out, ws.project.run("plan", *UP, "--json").host()
    assert readings.whole_disk(ws.host) ^ disk == set()
    lines = [" ".join(line.split()) for line in text.splitlines()]
    for start in (
        "~ driver 550.163.01 proprietary -> 580.178.04 open CUDA 13.0 needs 580 or later",
        "+ cuda 13.0 as asked; 12.4 stays",
        "= env research unaffected torch 2.5.1+cu124 brings its own CUDA",
        "! env detect must be rebuilt detectron2 was compiled against CUDA 12.4; it works while 12.4 stays",
        "! env dev must be rebuilt myop was compiled against CUDA 12.4",
        "! the GPU is in use by pid",
        "-export CUDA_HOME=/usr/local/cuda-12.4",
        "! the inventory still asks for `cuda: 12.4`",
    ):
        assert any(line.startswith(start) for line in lines), f"{start}\n{text}"
    assert "cuda-nvcc-13-0" not in text and "+ cuda-nvcc-13-0" in ws.project.run("plan", *UP, "-v").out
    assert plan["space"][0]["free"] > plan["space"][0]["needed"] > 0
    assert "| driver | 550.163.01 proprietary | 580.178.04 open |" in ws.project.run("plan", *UP, "--markdown").out
    ws.project.run("plan", *UP, "--exit-code", expect=3)


def test_a_job_stops_it_before_anything_is_changed_and_yes_is_not_force(ws, sandbox):
    assert "1 job" in ws.project.run("status").out
    result = ws.project.apply(*UP, "--yes", expect=3)
    assert "in use by pid" in result.host()["pending"][0] and state(ws.host) == ws.before
    sandbox.clear_faults("ws-1")


def test_removing_the_old_toolkit_would_stop_an_env_working(ws):
    plan = ws.project.run("plan", "--json", "-e", "cuda=[13.0, {version: 12.4, state: absent}]").host()
    assert {each["env"]: each["verdict"] for each in plan["impact"]}["detect"] == "breaks"


def test_nothing_is_removed_until_everything_is_downloaded(ws, shape):
    shape("developer.download.nvidia.com/compute/cuda/repos/ubuntu2204/x86_64/nvidia-dkms-550", status=404)
    ws.host.root("apt-get clean")
    assert "nvidia-dkms-550" in ws.project.apply(*UP, "--yes", expect=1).host()["error"]
    assert readings.packages(ws.host) == ws.before[0] and loaded(ws.host) == "550.163.01"


def test_a_module_that_fails_to_build_means_no_reboot_and_rolls_back(ws, sandbox, shape):
    boot = ws.host.boot_id
    sandbox.fault("ws-1", "new-builds-fail")
    error = ws.project.apply(*UP, "--yes", expect=1).host()["error"]
    assert "make.log" in error and "provision rollback" in error and ws.host.boot_id == boot
    assert "did not finish" in ws.project.run("plan").out
    shape("developer.download.nvidia.com/", status=503)
    ws.host.root("apt-get clean")
    result = ws.project.run("rollback", "--yes", "--json")
    sandbox.clear_faults("ws-1")
    assert result.passed("torch 2.5.1+cu124 on cuda:1") and result.checks("failed") == []
    assert state(ws.host) == ws.before and ws.host.boot_id == boot
    assert ws.host.root("dpkg --audit") == ""


def test_a_saved_plan_keeps_its_versions_and_says_what_has_moved(ws, sandbox):
    secret = ("-e", "token=s3cret")
    ws.project.run("plan", *UP, *secret, "--out", "up.plan")
    saved = (ws.project.folder / "up.plan").read_text()
    assert "s3cret" not in saved and "export CUDA_HOME" not in saved
    assert json.loads(saved)["provision_plan"] == 2
    assert "give them again with -e" in ws.project.run("apply", inventory="up.plan", expect=2).err
    ws.host.root("cp /etc/provision/env.sh /tmp/env.sh && echo '# mine' >> /etc/provision/env.sh")
    error = ws.project.run("apply", *secret, "--yes", inventory="up.plan", expect=2).err
    assert "/etc/provision/env.sh has been edited on the host" in error
    ws.host.root("cp /tmp/env.sh /etc/provision/env.sh")
    assert state(ws.host) == ws.before


def test_up_with_a_saved_plan_fetching_what_it_said(ws, sandbox):
    ws.host.root("apt-get clean")
    planned = ws.project.run("plan", *UP, "--json", "--out", "up.plan").host()["changes"]
    start = len(sandbox.requests())
    result = ws.project.apply("--yes", inventory="up.plan")
    assert result.passed("torch 2.5.1+cu124 on cuda:1") and result.passed("nvcc 13.0 compiles")
    assert loaded(ws.host) == "580.178.04" and ws.host.has("/usr/local/cuda-12.4/bin/nvcc")
    debs = [request.bytes for request in sandbox.requests()[start:] if request.path.endswith(".deb")]
    assert sum(debs) == sum(change["fetch_bytes"] for change in planned)
    row = ws.project.run("status", "--json").host()
    assert (row["driver"], row["cuda"], row["reboot_due"], row["busy"]) == ("580.178.04", ["13.0", "12.4"], False, [])
    assert row["drift"] > 0 and ws.project.run("status", "--json", *UP).host()["drift"] == 0


def test_and_back(ws):
    disk = readings.whole_disk(ws.host)
    plan = ws.project.run("rollback", "--dry-run").out
    assert "580.178.04 open -> 550.163.01 proprietary" in plan and "13.0 -> 12.4" in plan
    assert readings.whole_disk(ws.host) ^ disk == set()
    assert "--yes" in ws.project.run("rollback", "--json", expect=3).host()["pending"][0]
    result = ws.project.run("rollback", "--yes", "--json", *UP)
    assert result.passed("torch 2.5.1+cu124 on cuda:1") and result.passed("nvcc 12.4 compiles")
    assert loaded(ws.host) == "550.163.01" and state(ws.host) == ws.before
    assert ws.host.sh("readlink -f /usr/local/cuda") == "/usr/local/cuda-12.4" and not ws.host.has(
        "/usr/local/cuda-13.0"
    )
    assert any("still asks for driver 580" in warning for warning in result.host()["warnings"])
    ws.project.assert_converged()


def test_an_envs_contents_come_back_unless_its_user_has_changed_it_since(ws):
    newer = ("-e", "envs={research: {torch: 2.7, pip: [six]}}")
    ws.project.apply("-e", "envs={research: {torch: 2.5, pip: [six==99]}}", expect=2)
    ws.host.sh(f"{ENVS}/research/bin/pip install -q tomli")
    before = state(ws.host)
    ws.project.apply(*newer)
    ws.host.sh(f"echo weights > {ENVS}/research/model.ckpt")
    assert ws.project.run("rollback", "--yes", "--json").passed("torch 2.5.1+cu124 on cuda:0")
    assert state(ws.host) == before and ws.host.sh(f"cat {ENVS}/research/model.ckpt") == "weights"

    ws.project.apply("-e", "envs={research: {torch: 2.5, pip: [six]}}")
    ws.host.sh(f"echo '# mine' >> {ENVS}/research/lib/python3.11/site-packages/six.py")
    assert "six.py" in ws.project.run("rollback", "--yes", "--json", expect=3).host()["pending"][0]
    assert ws.host.in_env("research", "import six, tomli; print('both')") == "both"
    ws.project.run("rollback", "--yes", "--edits", "discard")
    assert state(ws.host) == before


def test_the_first_apply_rolls_back_to_a_bare_host(ws):
    ws.project.run("rollback", "--yes", "--edits", "discard")
    assert [name for name in readings.packages(ws.host) if "nvidia" in name or "cud" in name] == []
    assert not ws.host.has("/usr/local/cuda") and ws.host.has("/sys/module/nouveau")
