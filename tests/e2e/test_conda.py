"""Installers, accounts and envs."""

import pytest

ROLES = ["shell", "conda", "verify"]


@pytest.mark.parametrize(
    ("release", "distribution", "installer"),
    [("18.04", "miniconda", "py311_23.10.0-1"), ("24.04", "miniconda", "latest"), ("20.04", "anaconda", "2024.10-1")],
)
def test_an_installer_that_the_glibc_runs(project, new_host, release, distribution, installer):
    host = new_host(like="cpu-1", release=release)
    project.inventory("box", conda=distribution, mirror="tuna", roles=ROLES)
    assert any(installer in summary for summary in project.apply().summaries())
    assert host.sh("conda info --base") == f"/home/lab/{distribution}3"
    project.assert_converged("-e", '{"conda": {}}')  # the default keeps the conda that is there


@pytest.mark.real
def test_each_account_owns_its_own_and_a_missing_one_is_pending(project, new_host):
    host = new_host(gpus=["rtx-3090"])
    envs = {"tf": {"tensorflow": 2.19, "users": ["guest"], "conda": ["tomli>=2"]}}
    project.inventory("box", gpu_users=["guest", "nobody-yet"], envs=envs)
    result = project.apply(expect=3)
    assert result.host()["pending"] == ["the account nobody-yet does not exist; make it, then apply again"]
    assert any("tensorflow 2.19.1 on /device:GPU:0" in text for text in result.checks("ok"))
    assert host.root("find /home/guest ! -user guest | head; grep -c provision /home/lab/.bashrc || true") == "0"
    project.assert_converged("-e", "gpu_users=guest")


def test_a_prefix_outside_the_home_and_a_failed_env_leaves_nothing(project, box):
    project.inventory(
        "box", conda={"prefix": "/opt/lab/conda"}, envs={"x": {"conda": ["no-such-package"]}}, roles=ROLES
    )
    assert "no-such-package" in project.apply(expect=1).host()["error"]
    assert (
        box.sh("stat -c %U /opt/lab /opt/lab/conda; ls -A /opt/lab/conda/envs | grep -v dir_test || true")
        == "root\nlab"
    )
