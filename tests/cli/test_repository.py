"""Files that ship beside the code."""

import os
import runpy
import shutil
import subprocess
import sys

import pytest

from tests.project import CHECKOUT
from tools import compatibility_page
from tools.task_page import page


def test_the_task_reference_is_current():
    assert (CHECKOUT / "docs/tasks.md").read_text() == page(), "run scripts/reference"


def test_the_compatibility_tables_are_current():
    assert (CHECKOUT / "docs/compatibility.md").read_text() == compatibility_page.page(), "run scripts/reference"


def test_no_lock_sits_beside_an_example():
    assert list(CHECKOUT.glob("inventories/*.lock")) == []


@pytest.mark.skipif(not shutil.which("vagrant") and not os.environ.get("CI"), reason="vagrant is not installed")
def test_the_vagrantfile_is_valid(tmp_path):
    shutil.copy(CHECKOUT / "Vagrantfile", tmp_path)
    environment = os.environ | {"VAGRANT_HOME": str(tmp_path / "home"), "VAGRANT_CHECKPOINT_DISABLE": "1"}
    command = ["vagrant", "validate", "--ignore-provider"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "validated successfully" in done.stdout, done.stderr


@pytest.fixture(scope="module")
def ptxas(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nvcc")
    install = ["pip", "install", "-q", "--no-deps", "--target", folder, "nvidia-cuda-nvcc-cu12==12.9.*"]
    subprocess.run([sys.executable, "-m", *install], check=True)
    program = next(folder.glob("**/bin/ptxas"))
    program.chmod(0o755)
    return program


@pytest.mark.real
@pytest.mark.parametrize("target", ["sm_50", "sm_61", "sm_70", "sm_75", "sm_89", "sm_90", "sm_100", "sm_120"])
def test_nvidias_ptxas_accepts_our_ptx(ptxas, tmp_path, target):
    (tmp_path / "kernel.ptx").write_bytes(runpy.run_path(str(CHECKOUT / "roles/verify/files/gpu_check.py"))["PTX"])
    subprocess.run([ptxas, f"-arch={target}", "kernel.ptx", "-o", "kernel.cubin"], cwd=tmp_path, check=True)
    assert b"multiply_add" in (tmp_path / "kernel.cubin").read_bytes()
