"""An extension of our own, compiled by the real nvcc against the real torch, for a card that the sandbox simulates.

No kernel can run there, so the driver's roles and the frameworks' checks are left out.
"""

import shlex

import pytest
import yaml

from tests.e2e.conftest import Box
from tests.project import CHECKOUT, Project
from tests.repositories import git_server
from tests.sandbox import Sandbox

pytestmark = pytest.mark.real

FILES = {
    "requirements.txt": "torch==2.7.1\nnumpy\n",
    "csrc/setup.py": """
        from setuptools import setup
        from torch.utils.cpp_extension import BuildExtension, CUDAExtension

        extension = CUDAExtension("doubling", ["binding.cpp", "kernel.cu"], libraries=["cublas"])
        setup(name="doubling", version="1.0", ext_modules=[extension], cmdclass={"build_ext": BuildExtension})
    """,
    "csrc/kernel.cu": """
        #include <cublas_v2.h>

        __global__ void double_each(float *values) { values[threadIdx.x] *= 2; }
        void double_on_gpu(float *values, int count) { double_each<<<1, count>>>(values); }
    """,
    "csrc/binding.cpp": """
        #include <torch/extension.h>

        void double_on_gpu(float *values, int count);

        torch::Tensor twice(torch::Tensor values) {
            if (!values.is_cuda()) return values * 2;
            torch::Tensor result = values.clone();
            double_on_gpu(result.data_ptr<float>(), result.numel());
            return result;
        }

        PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("twice", &twice); }
    """,
}
ENV = "/home/lab/miniforge3/envs/paper"
EXTENSION = f"{ENV}/lib/python3.12/site-packages/doubling.*.so"
COMPUTE = f"{ENV}/bin/python -c 'import torch, doubling; print(doubling.twice(torch.ones(1)).item())'"


def import_check(host, capability):
    script = (CHECKOUT / "roles/verify/files/import_check.py").read_text()
    return host.sh(f"{ENV}/bin/python -c {shlex.quote(script)} {capability} '' '' {ENV} doubling")


def test_it_is_compiled_for_the_card_and_comes_back_after_a_wipe(tmp_path):
    with Sandbox(tmp_path / "sandbox", real_wheels=True) as sandbox, git_server(tmp_path) as new_repository:
        sandbox.up("rtx-3090")
        host = Box(sandbox, "rtx-3090")
        repository = new_repository("paper")
        repository.commit(FILES)
        project = Project(tmp_path / "project", sandbox.ssh_config)
        project.inventory("rtx-3090", roles=["conda", "frameworks"], envs={"paper": {"repo": repository.url}})
        project.apply()

        assert host.sh(COMPUTE) == "2.0"
        listing = host.sh(f".cache/provision/toolchains/*/bin/cuobjdump --list-elf {EXTENSION}")
        assert "sm_86" in listing and listing.count("sm_") == listing.count("sm_86")
        assert "ok: doubling has code for this host's cards: sm_86" in import_check(host, "8.6")
        assert "failed: doubling has no code for compute capability 9.0, only sm_86" in import_check(host, "9.0")

        project.run("lock")
        lock = yaml.safe_load((project.folder / "inventory.lock").read_text())
        built = lock["stacks"][0]["envs"][0]["pip"]["doubling"]
        assert (built["against"], built["cuda"], built["cards"]) == ("torch 2.7.1", "12.6", "8.6")
        assert "nvcc 12.6" in built["tools"]

        digest = host.sh(f"sha256sum {EXTENSION}")
        sandbox.wipe("rtx-3090")
        project.apply("--locked", "--new-host-key", "rtx-3090")
        assert (host.sh(f"sha256sum {EXTENSION}"), host.sh(COMPUTE)) == (digest, "2.0")
        project.assert_converged("--locked")
