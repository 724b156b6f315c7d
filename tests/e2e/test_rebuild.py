"""A workstation that was set up by hand is captured, wiped and rebuilt. The tests run in order on one host."""

import re
from types import SimpleNamespace

import pytest
import yaml

from tests.e2e import ballast, readings
from tests.e2e.by_hand import install_driver
from tests.e2e.conftest import Box
from tests.project import Project

NVIDIA = "https://developer.download.nvidia.com/compute/cuda/repos/ubuntu2204/x86_64"
MINIFORGE = "https://github.com/conda-forge/miniforge/releases/download/26.3.2-3/Miniforge3-26.3.2-3-Linux-x86_64.sh"
# As if it were a year ago: each of these has a newer release upstream.
BACK_THEN = r"""
Package: /nvidia|cuda-drivers/\nPin: version /^570.124/\nPin-Priority: 1001\n
Package: /-12-8/ cuda-toolkit-*config-common\nPin: version /^12.8.(0|61)/\nPin-Priority: 1001\n
Package: libcudnn9*\nPin: version /^9.10/\nPin-Priority: 1001\n"""
AS_ROOT = f"""set -e; export DEBIAN_FRONTEND=noninteractive
apt-get -qq update; apt-get -qq install wget gcc-12 make linux-headers-$(uname -r)
wget -q {NVIDIA}/cuda-keyring_1.1-1_all.deb; dpkg -i cuda-keyring_1.1-1_all.deb; apt-get -qq update
printf '{BACK_THEN}' > /etc/apt/preferences
apt-get -qq install nvidia-driver-570-open cuda-toolkit-12-8 libcudnn9-dev-cuda-12; rm /etc/apt/preferences
echo 'blacklist nouveau' > /etc/modprobe.d/no-nouveau.conf; update-initramfs -u"""
AS_LAB = f"""set -e; wget -q {MINIFORGE}; bash Miniforge3-*.sh -b
miniforge3/bin/conda create -qy -n paper python=3.11.9 pip six=1.16
pip="miniforge3/envs/paper/bin/pip -q install"
$pip torch==2.7.1 --index-url https://download.pytorch.org/whl/cu128 --extra-index-url https://pypi.org/simple
$pip ballast tomli==2.0.1 docopt==0.6.2
miniforge3/envs/paper/bin/pip config set global.index-url https://me:s3cret@mirrors.ustc.edu.cn/pypi/simple"""
EDITABLE = """mkdir mine && printf 'from setuptools import setup\\nsetup(name="mine")' > mine/setup.py
miniforge3/envs/paper/bin/pip -q install -e mine"""


def stack_of(host):
    debs = {name: v for name, v in readings.packages(host).items() if re.search("nvidia|cuda|cudnn|-12-8", name)}
    explicit = host.sh("miniforge3/bin/conda list -n paper --explicit").splitlines()
    return debs, sorted(explicit), host.sh("miniforge3/envs/paper/bin/pip freeze --all --exclude-editable")


@pytest.fixture(scope="module")
def ws(sandbox, tmp_path_factory):
    sandbox.add("ws", password="lab")
    host, project = Box(sandbox, "ws"), Project(tmp_path_factory.mktemp("rebuild"), sandbox.ssh_config)
    ballast.publish(sandbox, {"1.0": 100})
    host.root(AS_ROOT)
    host.sh(AS_LAB)
    host.sh(EDITABLE)
    sandbox.reboot("ws")
    host.sh("sudo true")
    known = project.write("known_hosts", (sandbox.directory / "known_hosts").read_text())
    project.ssh_options(f"UserKnownHostsFile {known}")
    yield SimpleNamespace(host=host, project=project, original=stack_of(host), known=known)
    sandbox.remove("ws")


def test_capture_changes_nothing_and_says_what_it_leaves_out(ws):
    disk = readings.whole_disk(ws.host)
    said = ws.project.run("capture", "-o", "inventory.yaml", inventory="lab@ws").out
    assert readings.whole_disk(ws.host) ^ disk == set()
    assert "mine is left out, since it is an editable install" in said and "credentials" in said
    text, lock = ((ws.project.folder / name).read_text() for name in ("inventory.yaml", "inventory.lock"))
    assert "s3cret" not in text + lock + said + ws.project.logs() and "ustc" not in lock
    paper = {"python": 3.11, "torch": "2.7.1+cu128", "conda": ["six"], "pip": ["ballast", "docopt", "tomli"]}
    captured = yaml.safe_load(text)["captured"]
    assert list(captured["vars"].pop("accounts_users")) == ["lab", "guest"]
    assert "wget" in captured["vars"].pop("packages_apt")
    assert captured == {
        "hosts": {"ws": {"ansible_user": "lab"}},
        "vars": {
            "driver": 570,
            "cuda": 12.8,
            "cudnn": {"version": "9.10.2", "method": "apt"},
            "mirror": {"pypi": "https://mirrors.ustc.edu.cn/pypi/simple"},
            "envs": {"paper": paper | {"adopt": True}},
            "extra_roles": ["accounts", "packages"],
        },
    }
    entries = re.findall(r"(?m)^ +[\w.-]+: \{.*", lock)
    assert len(entries) > 60 and all("sha256: " in entry for entry in entries)
    assert "exists" in ws.project.run("capture", "-o", "inventory.yaml", inventory="ws", expect=2).err


def test_a_plan_of_that_host_reinstalls_nothing_and_lock_moves_nothing(ws):
    changes = ws.project.run("plan", "--json", "--locked").host()["changes"]
    moves = [move for change in changes for move in change["packages"]]
    assert [move for move in moves if move["before"] or re.search("nvidia|cu", move["name"])] == []
    in_envs = [str(change["path"]).rpartition("/")[2] for change in changes if "/envs/" in str(change["path"])]
    assert in_envs == ["provision-no-user-site.pth"]
    assert [change["summary"] for change in changes if change["disruptive"]] == []
    lock = (ws.project.folder / "inventory.lock").read_text()
    ws.project.run("lock")
    assert (ws.project.folder / "inventory.lock").read_text() == lock


def test_after_the_wipe_the_key_is_refused_until_it_is_named(ws, sandbox):
    line = next(line for line in ws.known.read_text().splitlines() if line.strip())
    name, key = line.split(" ", 1)
    others = f"# mine\nother,{name} {key}\nelse {key}\n"
    ws.known.write_text(others)
    sandbox.add("ws", password_only=True)
    ws.host.root("apt-get -qq purge python3-minimal")
    error = ws.project.run("plan", expect=4).err
    assert error.count("SHA256:") == 2 and "--new-host-key ws" in error and ws.known.read_text() == others
    plan = ws.project.run("plan", "-k", "--new-host-key", "ws", "--json", stdin="lab\n").host()
    assert "no Python" in plan["pending"][0] and not ws.host.has("/usr/bin/python3")
    assert ws.known.read_text().startswith(f"# mine\nother {key}\nelse {key}\n{name} ssh-ed25519 ")


def test_one_apply_brings_back_the_same_stack_though_all_has_newer_versions(ws, sandbox):
    ballast.publish(sandbox, {"1.0": 100, "2.0": 1})
    start = len(sandbox.requests())
    result = ws.project.apply("-k", "-K", "--locked", stdin="lab\nlab\n")
    requests = sandbox.requests()[start:]
    assert result.passed("torch 2.7.1+cu128 on cuda:1") and result.checks("failed") == []
    assert stack_of(ws.host) == ws.original
    assert ws.host.sh("apt-mark showmanual | grep -e -12-8") == "cuda-toolkit-12-8"
    assert sum(request.bytes for request in requests) > 200e6
    assert [request.path for request in requests if "repodata" in request.path] == []
    ws.project.write("group_vars/all.yaml", {"ansible_password": "lab", "ansible_become_password": "lab"})
    ws.project.assert_converged("--locked")


@pytest.mark.real
def test_a_package_moved_by_hand_goes_back_with_consent_or_into_the_lock(ws):
    ws.host.sh("miniforge3/envs/paper/bin/pip -q install tomli==2.2.1")
    held = ws.project.apply(expect=3).host()
    assert "tomli==2.0.1" in held["pending"][0] and any("`provision lock` records" in x for x in held["warnings"])
    ws.project.apply("--yes")
    assert stack_of(ws.host) == ws.original


@pytest.mark.real
def test_update_moves_one_part_or_all_and_only_in_the_lock(ws):
    moved = ws.project.run("lock", "--json", "--update", "--only", "cudnn").host()["locked"]
    assert moved == {}
    moved = ws.project.run("lock", "--json", "--update", "-e", "cudnn=9").host()["locked"]
    for name, after in {
        "libnvidia-compute-570": "570.195.03",
        "cuda-nvcc-12-8": "12.8.93",
        "libcudnn9-cuda-12": "9.21.0",
        "env paper: ballast": "2.0",
        "env paper: six (conda)": "1.17",
        "env paper: python (conda)": "3.11.1",
    }.items():
        assert moved[name]["after"].startswith(after)
    assert stack_of(ws.host) == ws.original and not ws.host.has("/home/lab/.cache/provision/trial")
    assert ws.project.apply("--yes", "--locked", "-e", "cudnn=9").passed("driver 570.195.03")
    assert ws.host.in_env("paper", "import six; print(six.__version__)") == "1.17.0"
    ws.project.assert_converged("--locked", "-e", "cudnn=9")


@pytest.mark.real
def test_an_old_host_from_a_local_installer_with_a_private_index_and_a_patch(project, new_host, sandbox):
    host, wheel = new_host(like="gtx-1080ti"), ballast.wheel("7.0", 1)
    sandbox.publish("https://files.test/simple/ballast/ballast-7.0-py3-none-any.whl", wheel)
    sandbox.publish("https://files.test/simple/ballast/", b'<a href="ballast-7.0-py3-none-any.whl">7</a>')
    installer = "9.0/Prod/local_installers/cuda-repo-ubuntu1604-9-0-local_9.0.176-1_amd64-deb"
    host.root("apt-get -qq update; apt-get -qq install wget")
    host.root(f"wget -qO x.deb https://developer.nvidia.com/compute/cuda/{installer}")
    host.root("dpkg -i x.deb && apt-key add /var/cuda-repo-*/*.pub")
    install_driver(host, "cuda")
    host.sh(f"""set -e; wget -q {MINIFORGE}; bash Miniforge3-*.sh -b; export PATH=~/miniforge3/envs/tf/bin:$PATH
        miniforge3/bin/conda create -qy -n tf python=3.6 pip six=1.16
        echo 'six 1.*' > miniforge3/envs/tf/conda-meta/pinned
        pip config set global.extra-index-url https://files.test/simple; pip install -q ballast==7.0 six==1.15.0
        echo '# patched' >> miniforge3/envs/tf/lib/python3.6/site-packages/six.py""")
    freeze = host.sh("miniforge3/envs/tf/bin/pip freeze")
    said = project.run("capture", "-o", "inventory.yaml", inventory="box").out
    assert "six differs from its index's wheel, as in six.py" in said and "conda-meta/pinned" in said
    sandbox.wipe("box")
    assert project.apply("--locked").passed("nvcc 9.0 compiles")
    assert host.sh("miniforge3/envs/tf/bin/pip freeze") == freeze
    project.assert_converged("--locked")
