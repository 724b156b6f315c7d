"""Letting go of a part, removing one, and handing the whole host back."""

import pytest

from tests.e2e.by_hand import DRIVER_ROLES, driver_versions

STACK = {"driver": "570.124", "cuda": 12.8, "shell_exports": {"HF_HOME": "~/hf"}, "envs": {"work": {"torch": "2.7.1"}}}


def our_files(host):
    places = "/etc/apt /etc/default /etc/provision /usr/local/sbin /var/lib /var/cache"
    return host.root(f"find {places} -maxdepth 2 -name '*provision*' 2>/dev/null; true").split()


def assert_upgrades_and_purges(host, publish):
    """Without provision, apt moves the whole driver at once, and can remove it."""
    before = driver_versions(host)
    publish("22.04", kernel=True, drivers=True)
    host.apt("upgrade --with-new-pkgs")
    host.reboot()
    [version] = driver_versions(host)
    assert {version} != before and version.startswith(host.driver)
    host.apt("purge '*nvidia*'")
    assert driver_versions(host) == set()


def test_release_leaves_a_working_host_that_apt_can_upgrade_and_purge(new_host, project, publish):
    host = new_host()
    project.inventory("box", **STACK)
    project.apply("--yes")
    assert host.holds and "/var/lib/provision" in our_files(host)

    plan = project.run("release", "--dry-run").out
    assert "00-provision-driver.pref" in plan and "records and downloads" in plan
    assert "--yes" in project.run("release", expect=3).out and host.holds

    result = project.run("release", "--yes", "--json")
    assert result.passed("torch 2.7.1") and result.passed("kernel result is right")
    assert host.holds == [] and our_files(host) == []
    assert "/etc/provision" not in host.sh("cat .bashrc")
    assert host.sh("echo $HF_HOME; nvcc --version | grep -o 'release [0-9.]*'") == "/home/lab/hf\nrelease 12.8"
    assert host.in_env("work", "import torch; print(torch.cuda.is_available())") == "True"
    assert project.run("release", "--yes", "--json").host()["changes"] == [] and our_files(host) == []

    assert_upgrades_and_purges(host, publish)


@pytest.mark.real
def test_ubuntus_driver_is_released_too_and_apply_takes_the_host_back(new_host, project, publish):
    host = new_host()
    project.inventory("box", driver={"version": 580, "source": "distro"}, cuda=12.8, conda="unmanaged")
    project.apply("--yes")
    holds = host.holds
    project.run("release", "--yes")
    assert project.apply("--yes").passed("kernel result is right") and host.holds == holds
    project.run("release", "--yes")
    assert_upgrades_and_purges(host, publish)


def test_an_unmanaged_driver_is_let_go_of_and_an_absent_one_is_removed(new_host, project):
    host = new_host()
    project.inventory("box", roles=DRIVER_ROLES, driver=570)
    project.apply("--yes")
    holds, version = host.holds, host.driver

    project.inventory("box", roles=DRIVER_ROLES, driver="unmanaged")
    project.apply("--yes")
    assert host.holds == [] and host.driver == version
    assert not any("/etc/apt" in path for path in our_files(host))
    project.assert_converged()
    project.run("rollback", "--yes")
    assert host.holds == holds

    project.inventory("box", roles=DRIVER_ROLES, driver={"state": "absent"})
    assert "--yes" in project.apply(expect=3).host()["pending"][0] and host.driver == version
    removed = [move["name"] for change in project.apply("--yes").host()["changes"] for move in change["packages"]]
    assert any(name.startswith("libnvidia-compute") for name in removed)
    assert driver_versions(host) == set() and host.driver is None
    project.assert_converged()


@pytest.mark.real
def test_an_absent_driver_and_cudnn_come_back_with_a_rollback(new_host, project):
    host = new_host()
    project.inventory("box", driver=570, cuda=12.8, conda="unmanaged")
    project.apply("--yes")
    version = host.driver
    project.inventory("box", driver={"state": "absent"}, cuda=12.8, cudnn={"state": "absent"}, conda="unmanaged")
    project.apply("--yes")
    assert host.driver is None and not host.version_of("libcudnn9-cuda-12") and host.has("/usr/local/cuda/bin/nvcc")
    project.assert_converged()
    project.run("rollback", "--yes")
    assert host.driver == version and host.version_of("libcudnn9-cuda-12")
    project.inventory("box", driver=570, cuda=12.8, conda="unmanaged")
    project.assert_converged()


def test_a_rename_is_rolled_back_with_peoples_files_unless_one_was_added_since(box, project):
    old, new = "miniforge3/envs/old", "miniforge3/envs/new"
    project.inventory("box", envs={"old": {"python": 3.11}})
    project.apply()
    box.sh(f"mkdir -p {old}/runs/1; echo weights > {old}/runs/1/model; echo mine > {old}/notes.txt")
    project.inventory("box", envs={"new": {"python": 3.11, "renamed_from": "old"}})
    project.apply("--yes")

    box.sh(f"echo later > {new}/runs/1/later")
    refusal = project.run("rollback", "--yes", expect=3)
    assert "env new (runs/)" in refusal.out + refusal.err

    box.sh(f"rm {new}/runs/1/later")
    assert project.run("rollback", "--yes", "--json").passed("env old")
    assert box.sh(f"cat {old}/runs/1/model {old}/notes.txt").split() == ["weights", "mine"]
    assert not box.has(f"/home/lab/{new}")


def test_an_env_is_renamed_an_account_leaves_and_conda_goes_without_peoples_work(box, project):
    envs = {"old": {"python": 3.11, "pip": ["tomli==2.0.1"]}}
    project.inventory("box", gpu_users=["lab", "guest"], envs=envs)
    project.apply()
    project.inventory("box", gpu_users=["lab", "guest"], envs={"old": {"python": 3.11, "pip": ["tomli"]}})
    project.apply()

    project.inventory("box", gpu_users=["lab"], envs={"new": {"python": 3.11, "pip": ["tomli"], "renamed_from": "old"}})
    warnings = " ".join(project.apply("--yes").host()["warnings"])
    assert box.in_env("new", "import tomli; print(tomli.__version__)") == "2.0.1"
    assert not box.has("/home/lab/miniforge3/envs/old")
    assert "guest" in warnings and box.has("/home/guest/miniforge3/envs/old/bin/python")
    assert "provision" not in box.root("cat /home/guest/.bashrc")
    project.assert_converged("--locked")

    box.sh("echo mine > miniforge3/notes.txt; echo mine > miniforge3/bin/my-script")
    box.sh("miniforge3/bin/python -m venv --without-pip on-base")
    project.inventory("box", conda={"state": "absent"})
    assert "/home/lab/on-base runs on its Python" in project.run("apply", "--yes", expect=1).err
    box.sh("rm -r on-base")
    project.apply("--yes")
    assert not box.has("/home/lab/miniforge3/bin/conda") and box.has("/home/lab/miniforge3/notes.txt")
    assert box.sh("miniforge3/envs/new/bin/python -c 'import tomli'; find ~ -path '*provision-saved*' -name my-script")
    project.assert_converged()
