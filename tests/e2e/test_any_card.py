"""`torch: latest` alone, on the oldest card and the newest; and the same by hand."""

import pytest

pytestmark = pytest.mark.real


def test_a_k80(project, new_host):
    new_host(gpus=["k80"], release="24.04")
    project.inventory("box", envs={"work": {"torch": "latest"}})
    assert project.apply().passed("torch 2.3.1+cu118 on cuda:0")
    project.assert_converged()


def test_b200s_behind_nvswitch_and_a_change_of_driver(project, new_host):
    host = new_host(gpus=["b200", "b200"], release="24.04", nvswitch=True)
    project.inventory("box", mirror="nju", envs={"work": {"torch": "latest"}})
    assert project.apply().passed("torch 2.16.0+cu132 on cuda:1")
    project.assert_converged()
    assert project.apply("-e", "driver=580", "--yes").passed("torch 2.16.0+cu132 on cuda:1")
    assert host.version_of("nvidia-fabricmanager") == "580.178.04-1"


@pytest.mark.parametrize(
    ("like", "arguments", "expected"),
    [
        ("ws-1", ["--gpu", "4090", "--os", "ubuntu22.04", "torch"], "True"),
        ("gtx-1080ti", ["--gpu", "1080ti", "--os", "ubuntu16.04", "tensorflow==1.8.0", "--cudnn", "7.0.5"], "True"),
    ],
)
def test_the_commands_that_resolve_prints_work(project, new_host, sandbox, like, arguments, expected):
    host = new_host(like=like)
    project.inventory("box", mirror="ustc", roles=["shell", "conda"])
    project.apply()
    host.root("apt-get -qq update && apt-get -qq install wget")
    before, _, after = "\n".join(project.resolve(*arguments, "--json").json["commands"]).partition("sudo reboot")
    host.sh(f"set -e\n{before}")
    sandbox.reboot("box")
    test = "import torch; print(torch.cuda.is_available())"
    test = test if "torch" in arguments else "import tensorflow as tf; print(tf.test.is_gpu_available())"
    assert host.sh(f"set -e\n{after}\npython -c '{test}'").splitlines()[-1] == expected
