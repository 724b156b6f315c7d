"""Recipes C and D."""

import hashlib
import json
from types import SimpleNamespace

import pytest

from tests.e2e.conftest import Box
from tests.project import CHECKOUT, Project

pytestmark = pytest.mark.real

C = CHECKOUT / "inventories/recipe-c-pytorch-1.10.yaml"
D = CHECKOUT / "inventories/recipe-d-wheel-no-gpu.yaml"
TUNA = "mirrors.tuna.tsinghua.edu.cn"
WHEELS = "https://download.pytorch.org/whl"


class TestC:
    @pytest.fixture(scope="class")
    @classmethod
    def c(cls, sandbox, tmp_path_factory):
        sandbox.up("rtx-3090")
        project, start = Project(tmp_path_factory.mktemp("c"), sandbox.ssh_config), len(sandbox.requests())
        sandbox.shape(f"{TUNA}/anaconda/archive/Anaconda3", cut_after=25 << 20)
        plan, result = project.run("plan", inventory=C), project.apply(inventory=C)
        sandbox.clear_shapes()
        host = Box(sandbox, "rtx-3090")
        yield SimpleNamespace(host=host, project=project, plan=plan, result=result, requests=sandbox.requests()[start:])
        sandbox.remove("rtx-3090")

    def test_it_verifies_with_a_device_query_and_a_bandwidth(self, c):
        assert c.result.passed("RTX 3090") and c.result.passed("GB/s")
        assert c.host.sh("nvidia-smi --query-gpu=driver_version --format=csv,noheader").startswith("510.")
        assert c.host.sh("python3 -c \"import ctypes; ctypes.CDLL('libcupti.so.11.6')\"; echo loaded") == "loaded"
        assert c.host.sh("conda info --base") == "/home/lab/anaconda3"
        assert "True" in c.host.sh("conda config --show show_channel_urls")
        c.project.assert_converged(inventory=C)

    def test_each_gets_the_nearest_lower_build_and_is_told_so(self, c):
        assert "its build for CUDA 11.5 serves 11.6" in c.plan.out
        assert "torch 1.10.2+cu113 from pytorch" in c.plan.out and "the build nearest to CUDA 11.6" in c.plan.out
        assert c.host.version_of("libcudnn8") == "8.3.1.22-1+cuda11.5"

    def test_the_mirrors_package_is_the_gpu_build_though_it_came_before_the_reboot(self, c):
        assert c.result.passed("torch 1.10.2 on cuda:0")
        assert "cuda11.3" in c.host.sh("ls anaconda3/envs/pytorch/conda-meta/pytorch-1*")
        assert [r for r in c.requests if r.host in ("conda.anaconda.org", "pypi.org")] == []

    def test_a_download_that_drops_goes_on_where_it_was(self, c):
        pieces = [r for r in c.requests if r.host == TUNA and r.path.endswith(".sh") and r.bytes > 1]
        assert len(pieces) > 1 and {r.status for r in pieces[1:]} == {206}

    def test_the_windows_driver_number_leads_to_the_linux_one(self, c):
        assert "set `driver: 510`" in c.project.run("plan", "-e", "driver=511", inventory=C, expect=2).err

    def test_a_file_beside_the_inventory_overrides_a_row(self, c):
        path = "compute/redist/cudnn/v8.3.1/local_installers/11.5/cudnn-linux-x86_64-8.3.1.22_cuda11.5-archive.tar.xz"
        read = (
            f"import urllib.request as u; print(u.urlopen('https://developer.download.nvidia.com/{path}').read().hex())"
        )
        digest = hashlib.sha256(bytes.fromhex(c.host.sh(f'python3 -c "{read}"'))).hexdigest()
        c.project.write(C.name, C.read_text().replace("{version: 8.3.1, method: apt}", "8.3.1"))
        assert "sha256 digest" in c.project.apply(inventory=C.name, expect=1).host()["error"]
        rows = {"cudnn": {"releases": [{"cudnn": "8.3.1.22", "sha256": {"11.5": digest}}]}}
        c.project.write("provision-tables.yaml", {"format": 1, **rows})
        c.project.apply(inventory=C.name)
        assert c.host.has("/usr/local/cuda-11.6/lib64/libcudnn.so.8")


def test_c_on_an_amd_card_says_why_not(project, new_host):
    new_host("rtx-3090", like="rtx-3090", gpus=["amd-rx-6800"])
    assert "an AMD card, and CUDA runs only on NVIDIA's" in project.run("apply", inventory=C, expect=2).err


def test_d_resumes_its_wheel_and_checks_its_tag(project, new_host, sandbox, shape):
    host = new_host("cpu-1", like="cpu-1")
    start = len(sandbox.requests())

    def other(wheel, **keys):
        return "-e", json.dumps({"envs": {"old": {"torch": f"{WHEELS}/{wheel}", **keys}}})

    error = project.run(
        "apply", *other("cpu/torch-0.4.0-cp36-cp36m-linux_x86_64.whl", python=3.7), inventory=D, expect=2
    ).err
    assert "its tag is for Python 3.6" in error and "set `python: 3.6`" in error
    error = project.run("apply", *other("cpu/torch-0.4.0-cp36-cp36m-win_amd64.whl"), inventory=D, expect=2).err
    assert "is for win_amd64, not Linux" in error
    assert len(sandbox.requests()) == start

    shape("download.pytorch.org/whl/cpu/", cut_after=1 << 20)
    assert project.apply(inventory=D).passed("torch 0.4.0 on cpu")
    pieces = [request.bytes for request in sandbox.requests()[start:] if "/torch-0.4.0" in request.path]
    assert pieces[0] == 1 and len(pieces[1:]) == 3 and sum(pieces) < 3_100_000  # the first asks for its size
    project.assert_converged(inventory=D)

    # The CUDA build has the same name and version.
    result = project.apply(*other("cu90/torch-0.4.0-cp36-cp36m-linux_x86_64.whl"), inventory=D)
    assert host.in_env("old", "import torch; print(torch.version.cuda)").startswith("9.0")
    assert any("only its CPU code ran" in text for text in result.checks("skipped"))
