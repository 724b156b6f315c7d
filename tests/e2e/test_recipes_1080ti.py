"""Recipes A and B, one after the other on one machine, and E on another."""

import json
import re
import shutil
from types import SimpleNamespace

import pytest

from tests.e2e.conftest import Box
from tests.project import CHECKOUT, Project

pytestmark = pytest.mark.real

A = CHECKOUT / "inventories/recipe-a-tensorflow-1.8.yaml"
B = CHECKOUT / "inventories/recipe-b-conda-pytorch-caffe.yaml"
E = CHECKOUT / "inventories/recipe-e-beside-newer-cuda.yaml"
NAME = "gtx-1080ti"


def envs(**settings):
    return "-e", json.dumps({"envs": settings})


def started(sandbox, tmp_path_factory):
    sandbox.up(NAME)
    return SimpleNamespace(host=Box(sandbox, NAME), project=Project(tmp_path_factory.mktemp("p"), sandbox.ssh_config))


class TestAThenB:
    @pytest.fixture(scope="class")
    @classmethod
    def a(cls, sandbox, tmp_path_factory):
        seen = started(sandbox, tmp_path_factory)
        seen.result = seen.project.apply(inventory=A)
        yield seen
        sandbox.remove(NAME)

    @pytest.fixture(scope="class")
    @classmethod
    def b(cls, a, sandbox):
        start = len(sandbox.requests())
        result = a.project.apply(inventory=B)
        return SimpleNamespace(result=result, requests=sandbox.requests()[start:])

    def test_a_verifies(self, a):
        assert a.result.passed("tensorflow 1.8.0 on /device:GPU:0")
        assert a.result.passed("with the CUDA in /usr/local/cuda-9.0")
        assert "release 9.0" in a.host.sh("nvcc --version") and "1080 Ti" in a.host.sh("nvidia-smi")
        a.project.assert_converged(inventory=A)

    def test_a_leaves_no_empty_path_element_and_keeps_cudnns_links(self, a):
        assert "" not in a.host.sh('echo "$LD_LIBRARY_PATH:$PATH"').split(":")
        assert a.host.sh("stat -c '%F' /usr/local/cuda/lib64/libcudnn.so.7") == "symbolic link"
        assert a.host.sh("stat -L -c '%A' /usr/local/cuda/lib64/libcudnn.so.7")[7] == "r"

    @pytest.mark.parametrize(
        ("arguments", "words"),
        [
            (["-e", "cuda=9.1"], ["libcublas.so.9.0, which only CUDA 9.0 has", "`cuda: [9.1, 9.0]`"]),
            (["-e", "cuda=9.1", *envs(tf={"tensorflow": 1.6})], ["tensorflow 1.6.0 cannot run on CUDA 9.1"]),
            (envs(tf={"tensorflow": "1.1.0"}), ["libcublas.so.8.0", "`cuda: [9.0, 8.0]`"]),
            (["-e", "cuda=8.0", *envs(tf={"tensorflow": "1.1.0"})], ["needs cuDNN 5", "`cudnn: 5.1`"]),
        ],
    )
    def test_a_mismatch_is_refused_before_any_download(self, a, sandbox, arguments, words):
        start = len(sandbox.requests())
        error = a.project.run("apply", *arguments, inventory=A, expect=2).err
        assert [word for word in words if word not in error] == []
        assert len(sandbox.requests()) == start

    def test_b_verifies_and_says_whose_cuda_each_env_uses(self, a, b):
        assert b.result.passed("torch 1.1.0 on cuda:0: matrix product and convolution are right, with the env's own")
        assert b.result.passed("caffe 1.0.0 on gpu:0")
        assert "brings its own CUDA 9.0 in the env" in a.project.run("plan", "-v", inventory=B).out
        a.project.assert_converged(inventory=B)

    def test_b_goes_through_the_mirror_even_with_c_pytorch(self, a, b, sandbox):
        assert {request.host for request in b.requests if not re.search("nvidia|ubuntu", request.host)} == {
            "mirrors.tuna.tsinghua.edu.cn"
        }
        start = len(sandbox.requests())
        a.host.sh("conda clean -iy && conda search --override-channels -c pytorch pytorch")
        assert {request.host for request in sandbox.requests()[start:]} == {"mirrors.tuna.tsinghua.edu.cn"}

    def test_b_takes_caffe_from_one_channel(self, a, b):
        records = a.host.sh("""grep -h '^  "channel"' miniforge3/envs/caffe/conda-meta/*.json""").splitlines()
        assert all("pkgs/main" in line for line in records) and len(records) > 5
        mixed = envs(caffe={"python": 2.7, "caffe": 1.0, "channels": ["conda-forge"]})
        assert "undefined symbol" in a.project.run("apply", *mixed, inventory=B, expect=2).err

    def test_b_takes_from_pip_only_what_conda_lacks(self, a, b):
        records = a.host.sh("ls miniforge3/envs/pytorch/conda-meta")
        assert "tqdm-" in records and "six-" in records and "easydict" not in records
        assert a.host.in_env("pytorch", "import easydict; print('there')") == "there"

    def test_b_goes_back_to_a_release_that_the_tables_lack(self, a, b):
        shutil.copytree(B.parent, a.project.folder, dirs_exist_ok=True)
        a.project.write(B.name, B.read_text().replace("1.1.0+cu90, source: pytorch", "0.1.12, source: soumith"))
        result = a.project.apply("--yes", inventory=B.name)
        assert result.passed("torch 0.1.12_2 on cuda:0")
        assert not any("the tables" in warning for warning in result.host()["warnings"])
        a.project.assert_converged(inventory=B.name)


class TestE:
    @pytest.fixture(scope="class")
    @classmethod
    def e(cls, sandbox, tmp_path_factory):
        seen = started(sandbox, tmp_path_factory)
        seen.project.inventory(NAME, driver=465, cuda=11.3, cudnn="unmanaged", roles=["nouveau", "driver", "cuda"])
        seen.project.apply()
        seen.before = seen.host.sh("cat /proc/driver/nvidia/version; dpkg -l | grep -E 'nvidia-|-11-3'")
        seen.boot = seen.host.boot_id
        seen.host.root("printf '#!/bin/sh\\nexit 1\\n' > /usr/local/bin/pip; chmod +x /usr/local/bin/pip")
        seen.result = seen.project.apply(inventory=E)
        yield seen
        sandbox.remove(NAME)

    def test_it_verifies_whatever_pip_is_on_the_path(self, e):
        assert e.result.passed("tensorflow 1.8.0 on /device:GPU:0")
        e.project.assert_converged(inventory=E)

    def test_the_newer_driver_and_toolkit_stay(self, e):
        assert e.host.sh("cat /proc/driver/nvidia/version; dpkg -l | grep -E 'nvidia-|-11-3'") == e.before
        assert e.host.boot_id == e.boot and "release 11.3" in e.host.sh("nvcc --version")

    def test_only_the_named_components_come(self, e):
        assert e.host.has("/usr/local/cuda-9.0/lib64/libcublas.so.9.0")
        assert not e.host.has("/usr/local/cuda-9.0/bin/nvcc")

    def test_the_wrong_python_is_refused(self, e):
        error = e.project.run("apply", *envs(tf={"python": 3.7, "tensorflow": 1.8}), inventory=E, expect=2).err
        assert "no build for Python 3.7" in error and "set `python: 3.6`" in error

    def test_no_matching_distribution_becomes_every_cause(self, e, shape):
        shape("mirrors.tuna.tsinghua.edu.cn/pypi/web/simple/six/", status=404)
        wanted = ["python-dateutil==2.8.2", "numpy==1.26.4", "tqdm==999", "no-such-project-x9"]
        arguments = ("-e", "mirror=tuna", *envs(tf={"python": 3.6, "tensorflow": 1.8, "pip": wanted}))
        error = e.project.apply(*arguments, inventory=E, expect=1).host()["error"]
        assert "numpy==1.26.4: it is for Python 3.9 to 3.15, and the env has 3.6" in error
        assert "tqdm==999: there is no such version" in error
        assert "no-such-project-x9: there is no such project" in error
        arguments = ("-e", "mirror=tuna", *envs(tf={"python": 3.6, "tensorflow": 1.8, "pip": wanted[:1]}))
        error = e.project.apply(*arguments, inventory=E, expect=1).host()["error"]
        assert "six>=1.5, which python-dateutil" in error and "PyPI has it, and the mirror" in error
