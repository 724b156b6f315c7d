"""`doctor`'s verdict on an account's shell."""

import pytest

from provision.doctor.shell import shell_links
from provision.model.diagnosis import SHELL_IS_REPLACED

NVCC = "/usr/local/cuda/bin/nvcc"
BASHRC = """\
# export CUDA_VISIBLE_DEVICES=0
export CUDA_VISIBLE_DEVICES=
export LD_LIBRARY_PATH=/opt/lib
export LD_LIBRARY_PATH=/cuda/stubs:$LD_LIBRARY_PATH
"""


def verdict(found, has_toolkit=True, cards=2):
    (link,) = shell_links("ann", found, {"/home/ann/.bashrc": BASHRC}, has_toolkit, cards)
    assert link.name == "shell (ann)"
    return link


@pytest.mark.parametrize(
    ("variables", "status", "words", "remedy"),
    [
        ({}, "ok", f"nvcc is {NVCC}", ""),
        ({"CUDA_HOME": "/cuda", "home_exists": "yes"}, "ok", "nvcc is", ""),
        ({"CUDA_VISIBLE_DEVICES": ""}, "broken", "hides every GPU", "remove it from /home/ann/.bashrc:2"),
        ({"LD_LIBRARY_PATH": "/a:/cuda/stubs/"}, "broken", "/cuda/stubs/", "remove it from /home/ann/.bashrc:4"),
        ({"CUDA_HOME": "/gone"}, "note", "does not exist", "remove it from the account's start-up files"),
        ({"nvcc": ""}, "note", "nvcc is not on the PATH", "run `provision apply`"),
    ],
)
def test_the_verdict(variables, status, words, remedy):
    link = verdict({"nvcc": NVCC, **variables})
    assert (link.status, link.remedy) == (status, remedy)
    assert words in link.evidence


@pytest.mark.parametrize(
    ("devices", "cards", "status"),
    [
        ("0", 2, "ok"),
        (" 1,7", 2, "ok"),
        ("2", 2, "broken"),
        ("7,0", 2, "broken"),
        ("-1", 2, "broken"),
        ("none", None, "broken"),
        ("7", None, "ok"),
        ("GPU-8932f937", 2, "ok"),
        ("MIG-8932f937", 2, "ok"),
    ],
)
def test_only_the_first_visible_device_decides(devices, cards, status):
    assert verdict({"nvcc": NVCC, "CUDA_VISIBLE_DEVICES": devices}, cards=cards).status == status


def test_nvcc_is_not_missed_without_a_toolkit():
    assert verdict({"nvcc": ""}, has_toolkit=False).status == "ok"


def test_a_shell_that_did_not_run_our_command_is_not_called_ok():
    link = verdict({})
    assert (link.status, link.evidence) == ("note", SHELL_IS_REPLACED)
    assert "BASH_EXECUTION_STRING" in link.remedy
