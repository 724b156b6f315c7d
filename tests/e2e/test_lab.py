"""inventories/lab.yaml from bare to verified, then what can go wrong on those hosts."""

import re
from types import SimpleNamespace

import pytest

from tests.e2e.conftest import Box
from tests.e2e.counted import round_trips
from tests.project import CHECKOUT, Project

LAB = CHECKOUT / "inventories/lab.yaml"
HOSTS = ("ws-1", "ws-2", "desktop", "gtx-1080ti", "cpu-1")
FOLDERS = "/etc /var/lib/apt /var/lib/dpkg /var/cache/apt /var/log/apt /usr/local /home /boot /tmp"
DISK = f"find {FOLDERS} -type f -printf '%p %s %T@\\n' | sort"


@pytest.fixture(scope="module")
def lab(sandbox, tmp_path_factory):
    sandbox.up()
    hosts = {name: Box(sandbox, name) for name in HOSTS}
    project = Project(tmp_path_factory.mktemp("lab"), sandbox.ssh_config)
    hosts["ws-1"].sh(
        "mkdir -p dotfiles && mv .bashrc dotfiles/ && ln -s dotfiles/.bashrc . && printf '# \\xe9\\xff' >> .bashrc"
    )
    hosts["gtx-1080ti"].sh("printf '# mine\\nalways_copy: true\\n' > .condarc")
    seen = SimpleNamespace(hosts=hosts, project=project, bashrc=hosts["ws-1"].sh("sha256sum < .bashrc"))
    for host in hosts.values():
        host.sh("sudo true")  # its first use leaves a file in the home
    seen.boots = {name: host.boot_id for name, host in hosts.items()}
    seen.disk_before = {name: host.root(DISK).splitlines() for name, host in hosts.items()}
    seen.plan = project.run("plan", "--json", inventory=LAB)
    seen.disk_after = {name: host.root(DISK).splitlines() for name, host in hosts.items()}
    seen.first = project.apply("--yes", inventory=LAB)
    yield seen
    for name in HOSTS:
        sandbox.remove(name)


def verify(lab, host, expect):
    return lab.project.run("verify", "--json", "-l", host, inventory=LAB, expect=expect)


def test_the_plan_changes_nothing_and_foretells_the_apply(lab):
    for name in HOSTS:
        assert set(lab.disk_after[name]) ^ set(lab.disk_before[name]) == set()
        planned, done = ({c["id"]: c for c in run.host(name)["changes"]} for run in (lab.plan, lab.first))
        assert done.keys() <= planned.keys()
        assert [c["summary"] for c in planned.values() if c["id"] not in done and not c["provisional"]] == []


def test_one_apply_and_one_reboot_verify_every_host(lab):
    for name, host in lab.hosts.items():
        assert lab.first.host(name)["status"] == "changed"
        assert {check["status"] for check in lab.first.host(name)["checks"]} == {"ok"}
        assert (host.boot_id != lab.boots[name]) == (name != "cpu-1")
    assert lab.project.logs().count(" == rebooting") == 4
    assert sum("GB/s" in text for text in lab.first.checks("ok", "ws-1")) == 2
    assert any("torch 2.7.1+cu128 on cuda:1" in text for text in lab.first.checks("ok", "ws-1"))
    assert any("tensorflow 1.8.0 on /device:GPU:0" in text for text in lab.first.checks("ok", "gtx-1080ti"))
    assert any("torch 2.13.0 on cpu" in text for text in lab.first.checks("ok", "cpu-1"))


def test_a_second_apply_changes_nothing_and_fetches_nothing(lab, sandbox):
    requests, boots = len(sandbox.requests()), [host.boot_id for host in lab.hosts.values()]
    lab.project.assert_converged(inventory=LAB)
    assert len(sandbox.requests()) == requests
    assert [host.boot_id for host in lab.hosts.values()] == boots


def test_a_converged_plan_takes_two_round_trips_and_starts_no_solver(lab, sandbox):
    requests = len(sandbox.requests())
    trips = round_trips(lab.project, "plan", "--exit-code", inventory=LAB)
    calls = [call for trip in trips for call in trip]
    # The facts are read in two batches, which are under way at the same time.
    assert len(trips) == 3 * len(HOSTS) and len(sandbox.requests()) == requests
    assert [call for call in calls if re.search("conda|pip|apt-get", " ".join(call.get("argv", ())))] == []
    assert [
        call for call in calls if call.get("checksum") and re.search(r"\.so[.\d]*$|/cuda-[\d.]+/", call["path"])
    ] == []


def test_the_agent_ran_on_python_35(lab):
    assert lab.hosts["gtx-1080ti"].sh("python3 --version").startswith("Python 3.5.")


def test_the_driver_suits_the_card_comes_from_one_origin_and_is_held(lab):
    assert "Open Kernel Module" in lab.hosts["ws-2"].sh("cat /proc/driver/nvidia/version")
    assert "Open" not in lab.hosts["gtx-1080ti"].sh("cat /proc/driver/nvidia/version")
    rows = [row.split() for row in lab.hosts["ws-1"].sh("dpkg -l '*nvidia*580*' | grep '^[hi]i'").splitlines()]
    assert {row[0] for row in rows} == {"hi"}
    assert not any("22.04" in row[2] for row in rows)
    assert "nvidia" not in lab.hosts["ws-1"].root("apt-get -s dist-upgrade | grep ^Inst || true")


def test_the_exports_reach_ssh_commands_and_the_rest_of_bashrc_is_untouched(lab):
    host = lab.hosts["ws-1"]
    assert "release 12.8" in host.sh("nvcc --version")
    assert (
        host.sh('conda activate research; echo "$CUDA_HOME ${LD_LIBRARY_PATH-unset}"') == "/usr/local/cuda-12.8 unset"
    )
    assert host.sh("readlink .bashrc") == "dotfiles/.bashrc"
    assert host.sh("sed '/^# BEGIN provision/,/^# END provision/d' .bashrc | sha256sum") == lab.bashrc


def test_only_an_env_that_loads_the_systems_cuda_gets_the_library_path(lab):
    show = 'echo "${LD_LIBRARY_PATH-unset}"'
    steps = f"{show}; conda activate tf; {show}; conda deactivate; {show}"
    toolkit = "/usr/local/cuda-9.0/lib64:/usr/local/cuda-9.0/extras/CUPTI/lib64"
    assert lab.hosts["gtx-1080ti"].sh(steps).split() == ["unset", toolkit, "unset"]
    assert lab.hosts["gtx-1080ti"].sh(f"export LD_LIBRARY_PATH=/a; {steps}").split() == ["/a", f"{toolkit}:/a", "/a"]


def test_ld_library_path_never_takes_the_hooks_away(lab):
    plan = lab.project.run("plan", "--json", "-l", "gtx-1080ti", "-e", "ld_library_path=never", inventory=LAB)
    hooks = "/home/lab/miniforge3/envs/tf/etc/conda"
    assert [(c["kind"], c["summary"]) for c in plan.host()["changes"]] == [
        ("-", f"{hooks}/{folder}/provision.sh") for folder in ("activate.d", "deactivate.d")
    ]


def test_everything_in_the_home_belongs_to_its_user(lab):
    for host in lab.hosts.values():
        assert host.root("find /home/lab ! -user lab | head") == ""


def test_the_mirror_cannot_be_bypassed_and_condarc_was_merged(lab, sandbox):
    host, start = lab.hosts["gtx-1080ti"], len(sandbox.requests())
    assert any(request.host.startswith("mirrors.") and "Miniforge3" in request.path for request in sandbox.requests())
    assert host.sh("head -2 .condarc") == "# mine\nalways_copy: true"
    host.sh("conda search --override-channels -c pytorch cpuonly && conda run -n tf pip download -q -d /tmp/six six")
    assert {request.host for request in sandbox.requests()[start:]} == {"mirrors.tuna.tsinghua.edu.cn"}


def test_the_toolkit_came_from_the_local_repository(lab, sandbox):
    fetched = [request.path for request in sandbox.requests() if "ubuntu1604" in request.path]
    assert any("local_installers" in path for path in fetched)
    assert not any("repos/" in path and "-9-0_" in path for path in fetched)


@pytest.mark.parametrize(("fault", "words"), [("launch-fails", "719"), ("wrong-result", "wrong result")])
@pytest.mark.parametrize("name", ["ws-2", "gtx-1080ti"])
def test_verify_notices_a_faulty_gpu(lab, sandbox, name, fault, words):
    sandbox.fault(name, fault)
    try:
        failed = verify(lab, name, expect=1).checks("failed")
    finally:
        sandbox.clear_faults(name)
    assert words in failed[0] and failed[0].startswith("GPU 0")
    assert failed[1].startswith(("torch", "tensorflow"))


def test_verify_goes_lightly_on_a_busy_gpu_and_says_so(lab, sandbox):
    sandbox.fault("ws-1", "busy")
    try:
        bandwidth, peer_copies, *all_reduces = verify(lab, "ws-1", expect=0).checks("skipped")
        assert bandwidth == "GPU 0: bandwidth, because the GPU is in use"
        assert peer_copies == "peer copies to and from the cards that are in use"
        assert all(text.endswith("the all-reduce over 2 GPUs, because a GPU is in use") for text in all_reduces)
    finally:
        sandbox.clear_faults("ws-1")


def test_a_cpu_build_on_a_gpu_host_fails_and_apply_mends_it(lab):
    lab.hosts["ws-2"].sh(
        "conda run -n research pip install -q --no-deps torch==2.7.1+cpu -i https://download.pytorch.org/whl/cpu"
    )
    assert "CPU build" in verify(lab, "ws-2", expect=1).host()["error"]
    mended = lab.project.apply("-l", "ws-2", "--yes", inventory=LAB)
    assert mended.summaries() == ["env research: pip torch==2.7.1+cu128"]


def test_verify_runs_in_the_users_shell_and_names_the_shadowing_library(lab):
    host = lab.hosts["ws-2"]
    host.sh("mkdir old && cp /dev/null old/libcudnn.so.9 && echo 'export LD_LIBRARY_PATH=$HOME/old' >> .bashrc")
    try:
        assert "/home/lab/old/libcudnn.so.9" in verify(lab, "ws-2", expect=1).host()["error"]
    finally:
        host.sh("sed -i '$d' .bashrc")


def test_an_env_of_someone_elses_is_changed_only_with_adopt(lab):
    lab.hosts["cpu-1"].sh(
        "cp -al miniforge3/envs/research miniforge3/envs/theirs && rm miniforge3/envs/theirs/.provision"
    )
    plan = ("plan", "--json", "-l", "cpu-1", "-e")
    assert lab.project.run(*plan, "envs={theirs: {python: 3.12}}", inventory=LAB).summaries() == []
    assert "adopt: true" in lab.project.run(*plan, "envs={theirs: {pip: [six]}}", inventory=LAB, expect=2).err
    adopted = lab.project.run(*plan, "envs={theirs: {pip: [six], adopt: true}}", inventory=LAB)
    assert adopted.summaries() == ["env theirs: pip six==1.17.0"]


def test_an_impossible_stack_on_one_host_stops_all(lab):
    error = lab.project.apply("-e", "cuda=13.0", "-e", "envs={}", "-e", "cudnn=auto", inventory=LAB, expect=2).err
    assert "gtx-1080ti: CUDA 13.0 cannot build for GTX 1080 Ti" in error
    assert "--limit" in error
    assert not lab.hosts["ws-1"].has("/usr/local/cuda-13.0")


@pytest.mark.parametrize(
    ("name", "damage", "noticed"),
    [
        ("ws-1", "rm /usr/local/cuda/lib64/libcublas.so*", "has no libcublas"),
        ("ws-1", "ln -sfn /opt /usr/local/cuda", "it leads to /opt"),
        ("ws-1", "sudo -u lab ~lab/miniforge3/envs/research/bin/pip uninstall -qy numpy", "numpy is not installed"),
        ("ws-2", "rm /lib/modules/*/updates/dkms/nvidia.ko", "has no nvidia 580 module"),
        ("ws-2", "rm /usr/lib/x86_64-linux-gnu/libcuda.so.*", "libcuda.so.1"),
        ("ws-2", "rm /usr/lib/x86_64-linux-gnu/libcudnn.so.9*", "libcudnn.so.9"),
        ("gtx-1080ti", "rm /usr/local/cuda/bin/nvcc", "nvcc"),
        ("gtx-1080ti", "rm /usr/local/cuda/lib64/libcudnn.so.7.0.5", "libcudnn.so.7"),
    ],
)
def test_verify_notices_damage_and_one_apply_mends_it(lab, name, damage, noticed):
    host = lab.hosts[name]
    boot = host.boot_id
    host.root(damage)
    assert noticed in verify(lab, name, expect=1).host()["error"]
    lab.project.apply("-l", name, inventory=LAB)
    lab.project.run("plan", "--exit-code", "-l", name, inventory=LAB)
    assert host.boot_id == boot


def test_a_lost_repository_does_not_change_where_the_driver_is_from(lab):
    lab.hosts["ws-2"].root("rm /etc/apt/sources.list.d/cuda*")
    restored = lab.project.apply("-l", "ws-2", inventory=LAB).summaries()
    assert restored == ["/etc/apt/sources.list.d/cuda-ubuntu2404-x86_64.list"]


def test_the_users_own_exports_are_not_passed_over(lab):
    host = lab.hosts["ws-1"]
    host.sh("printf '\\nexport CUDA_HOME=/usr/local/cuda-11.0 CUDA_VISIBLE_DEVICES=1\\n' >> .bashrc")
    try:
        result = verify(lab, "ws-1", expect=1)
    finally:
        host.sh("sed -i --follow-symlinks '$d' .bashrc")
    assert "CUDA_HOME is /usr/local/cuda-11.0" in result.host()["error"]
    assert result.checks("skipped") == ["torch sees 1 of the 2 GPUs in this shell; CUDA_VISIBLE_DEVICES=1"]
