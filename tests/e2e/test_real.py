"""PyPI's real GPU wheels, on a host with no GPU."""

import pytest

from tests.project import Project
from tests.sandbox import Sandbox

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def real_sandbox(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("real"), real_wheels=True) as sandbox:
        sandbox.up("cpu-1")
        yield sandbox


@pytest.fixture
def project(tmp_path, real_sandbox):
    return Project(tmp_path, real_sandbox.ssh_config)


def test_tensorflow_gpu_1_8_installs_and_verify_names_the_library_it_lacks(project):
    project.inventory("cpu-1", envs={"tf": {"tensorflow": "1.8.0+cu90"}})
    result = project.apply(expect=1)
    assert result.passed("its declared packages are there")
    assert [text for text in result.checks("failed") if "libcublas.so.9.0: cannot open" not in text] == []
    assert "it needs an NVIDIA card" in result.host()["error"]
    assert project.run("plan", "--json").host()["changes"] == []


def test_a_current_pytorch_installs_and_verify_says_that_only_the_cpu_ran(project):
    project.inventory("cpu-1", envs={"torch": {"torch": "2.16.0+cu132"}})
    result = project.apply()
    assert result.passed("torch 2.16.0+cu132 on cpu")
    assert any("no NVIDIA GPU and driver" in text for text in result.checks("skipped"))
    project.assert_converged()
