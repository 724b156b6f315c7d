"""CUDA, cuDNN and the shell's exports."""

import hashlib

import pytest

ROLES = ["cuda", "cudnn", "verify"]
ARCHIVES = "https://developer.download.nvidia.com/compute/"


@pytest.fixture
def host(new_host):
    return new_host(gpus=[])


def fetch(host, url, project, name):
    """A stand-in file, brought to the controller."""
    encoded = host.sh(f"python3 -c \"import urllib.request as u; print(u.urlopen('{url}').read().hex())\"")
    return project.write(name, bytes.fromhex(encoded))


def test_the_link_follows_the_inventory_and_no_driver_comes_along(project, host):
    project.inventory("box", cuda=[12.4, 13.0], cudnn="unmanaged", roles=[*ROLES, "shell"], conda="unmanaged")
    project.apply()
    assert host.sh("readlink -f /usr/local/cuda") == "/usr/local/cuda-12.4"
    assert host.sh("dpkg -l | grep -c nvidia || true") == "0"
    host.root("apt-get -qq install cuda-toolkit-13-2")
    assert host.sh("readlink -f /usr/local/cuda") == "/usr/local/cuda-12.4"
    project.apply("-e", "cuda=13.0", "-e", "ld_library_path=global")
    assert "release 13.0" in host.sh("nvcc --version") and host.has("/usr/local/cuda-12.4/bin/nvcc")
    assert host.sh("echo $LD_LIBRARY_PATH") == "/usr/local/cuda-13.0/lib64:/usr/local/cuda-13.0/extras/CUPTI/lib64"


def test_nvcc_gets_an_older_gcc_where_the_default_is_too_new(project, host):
    host.root("apt-get -qq update && apt-get -qq install gcc g++ gcc-12 g++-12")
    host.root("ln -s /usr/bin/gcc-12 /usr/local/bin/gcc && ln -s /usr/bin/g++-12 /usr/local/bin/g++")
    project.inventory("box", cuda=11.8, cudnn={"version": 8.9, "method": "apt"}, roles=[*ROLES, "shell"])
    assert "nvcc 11.8 compiles" in project.apply().checks("ok")
    assert host.sh("gcc -dumpversion") == "12"
    assert host.version_of("libcudnn8").endswith("+cuda11.8")
    project.assert_converged()


def test_a_local_installer_from_the_controller(project, host, sandbox):
    name = "cuda-repo-ubuntu2204-12-8-local_12.8.1-570.124.06-1_amd64.deb"
    installer = fetch(host, f"{ARCHIVES}cuda/12.8.1/local_installers/{name}", project, "downloads/cuda.deb")
    start = len(sandbox.requests())
    wanted = {"version": 12.8, "local_repo": "downloads/cuda.deb", "sha256": "f" * 64}
    project.inventory("box", cuda=wanted, cudnn="unmanaged", roles=ROLES)
    assert "digest" in project.apply(expect=1).host()["error"]
    project.inventory(
        "box",
        cuda=wanted | {"sha256": hashlib.sha256(installer.read_bytes()).hexdigest()},
        cudnn="unmanaged",
        roles=ROLES,
    )
    project.apply()
    assert not any("nvidia" in request.host for request in sandbox.requests()[start:])
    project.assert_converged()


def test_a_repository_that_was_added_by_hand_is_not_listed_twice(project, host):
    repository = f"{ARCHIVES}cuda/repos/ubuntu2204/x86_64/"
    fetch_key = (
        f"import urllib.request as u; u.urlretrieve('{repository}3bf863cc.pub', '/etc/apt/trusted.gpg.d/cuda.asc')"
    )
    host.root(f"python3 -c \"{fetch_key}\"; echo 'deb {repository} /' > /etc/apt/sources.list.d/cuda.list")
    project.inventory("box", cuda=12.8, roles=ROLES)
    project.apply()
    assert "Conflicting" not in host.root("apt-get update 2>&1")


def test_a_new_cudnn_leaves_nothing_of_the_old(project, host):
    def files():
        return host.sh("cd /usr/local/cuda && find include/ lib64/ -name '*cudnn*' -printf '%f %y %m\\n'").splitlines()

    old = "cudnn/redist/cudnn/linux-x86_64/cudnn-linux-x86_64-8.9.7.29_cuda12-archive.tar.xz"
    project.inventory("box", cuda=12.8, cudnn="8.9.7", roles=ROLES)
    assert "sha256 digest" in project.apply(expect=1).host()["error"]  # the stand-in lacks the real archive's digest
    assert files() == []
    archive = fetch(host, ARCHIVES + old, project, "cudnn.tar.xz")
    project.inventory("box", cuda=12.8, cudnn={"version": "8.9.7", "archive": archive.name}, roles=ROLES)
    project.apply()
    assert "libcudnn.so.8 l 777" in files()
    project.apply("-e", "cudnn=9.1.0", "--yes")
    assert [line for line in files() if ".so.8" in line or "_infer" in line] == []
    assert "libcudnn.so.9 " in host.root("ldconfig -p") and "libcudnn.so.8" not in host.root("ldconfig -p")
    host.root("chmod 600 /usr/local/cuda/lib64/libcudnn.so.9.1.0")
    assert "Permission denied" in project.run("verify", "-e", "cudnn=9.1.0", expect=1).err
    project.apply("-e", "cudnn=9.1.0")
    project.assert_converged("-e", "cudnn=auto", "--lock", "other.lock")
    project.apply("-e", "cudnn={version: '9.10', method: apt}")
    assert files() == []
    assert host.version_of("libcudnn9-headers-cuda-12") == "9.10.2.21-1"


@pytest.mark.real
def test_a_toolkit_and_an_env_stay_while_another_env_lacks_a_download(project, host):
    project.inventory("box", cuda=[12.8, 12.4], cudnn="unmanaged", envs={"old": {"python": 3.12}})
    project.apply()
    cuda = [12.8, {"version": 12.4, "state": "absent"}]
    envs = {"old": {"state": "absent"}, "new": {"python": 3.12, "pip": ["six==0.0.404"]}}
    project.inventory("box", cuda=cuda, cudnn="unmanaged", envs=envs)
    project.apply("--yes", expect=1)
    assert host.has("/usr/local/cuda-12.4/bin/nvcc") and host.has("/home/lab/miniforge3/envs/old/bin/python")

    envs["new"]["pip"] = ["six"]
    project.inventory("box", cuda=cuda, cudnn="unmanaged", envs=envs)
    project.apply("--yes")
    assert not host.has("/usr/local/cuda-12.4") and not host.has("/home/lab/miniforge3/envs/old")
    project.assert_converged()
