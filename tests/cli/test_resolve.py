"""`provision resolve`, which needs no host."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest


def answer(project, line):
    return project.resolve(*shlex.split(line), "--json").json


def brief(document):
    """Return the driver, CUDA, cuDNN, Python and packages of an answer, on one line."""
    driver = None
    if document["driver"]:
        driver = f"{document['driver']['version']} {document['driver']['modules']}"
    packages = " ".join(f"{name}={version}" for name, version in document["packages"].items())
    return f"{driver}; {document['cuda']}; {document['cudnn']}; {document['python']}; {packages}"


def with_hint(line, hint):
    """Return the command line with the hint's arguments, in place of any framework that the hint names."""
    replaced = re.findall(r"(\w+)==", hint)
    kept = [word for word in line.split() if word.split("==")[0] not in replaced]
    return " ".join([*kept, hint])


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "--gpu 'GTX 1080 Ti' --os ubuntu16.04 tensorflow==1.8.0",
            "450 proprietary; 9.0; 7.6.5.32; 3.6; tensorflow=1.8.0",
        ),
        ("tensorflow-gpu=1.1 --gpu 1080ti", "450 proprietary; 8.0; 5.1; 3.6; tensorflow=1.1.0"),
        (
            "--gpu rtx3090 --os 20.04 --driver 510 --cuda 11.6 torch==1.10.2",
            "510 proprietary; 11.6; 8.4.0.27; 3.9; torch=1.10.2+cu113 torchvision=0.11.3+cu113 torchaudio=0.10.2+cu113",
        ),
        ("jax --gpu v100 --os jammy 'numpy<3'", "580 proprietary; 12.9; 9.10.2.21; 3.12; jax=0.12.1"),
        ("--gpu none torch==0.4.0", "None; None; None; 3.6; torch=0.4.0+cpu torchvision=0.2.1"),
        (
            "--gpu A100 --os noble --driver 535.104.05 'torch<2.4' --cuda unmanaged",
            "535.104.05 proprietary; None; None; 3.12; torch=2.3.1+cu121",
        ),
        ("--gpu 1080ti --os windows tensorflow==1.8", "385.54 None; 9.0; 7.6.5.32; 3.6; tensorflow=1.8.0"),
        ("--gpu 3090 --os win11 tensorflow", "460.82 None; 11.2; 8.1.1.33; 3.10; tensorflow=2.10.1"),
        ("--gpu 4090 --os windows --cuda 12.4", "551.61 None; 12.4; 9.21.0.82; None; "),
    ],
)
def test_answers(project, line, expected):
    document = answer(project, line)
    assert brief(document) == expected
    assert all(re.fullmatch(r".+: .+", reason) for reason in document["reasons"])
    assert document["commands"]


def test_on_windows_torch_never_comes_from_pypi_where_it_has_no_cuda(project):
    install = answer(project, "--gpu 4090 --os windows torch==2.7")["commands"][-1]
    assert "torch===2.7.1+cu126" in install and "whl/cu126" in install


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--gpu 1080ti --os ubuntu16.04 --cuda 9.1 tensorflow==1.8.0", ["libcublas.so.9.0", "`--cuda 9.1,9.0`"]),
        ("--gpu 5090 --python 3.8 torch==2.4", ["built for CUDA 12.4", "`--python 3.9 torch==2.7.1`"]),
        ("--gpu 5090 torch==2.5 --source pytorch", ["`torch==2.7.1 --source pip`"]),
        ("--gpu 3090 --os windows tensorflow==2.12", ["2.10 was the last", "`tensorflow==2.10.1`", "WSL2"]),
        ("--gpu 3090 --os windows --driver 472.12 torch==2.8", ["needs driver 528.33"]),
        ("--gpu 3090 --os ubuntu20.04 --driver 511", ["`--driver 510`"]),
        ("--gpu 3090 --os ubuntu26.04 torch==1.12", ["executable stack", "`torch==1.13.1`"]),
        ("--gpu 3090 torch==2.7+cpu", ["is a CPU build"]),
    ],
)
def test_a_conflict_and_each_of_its_hints(project, line, words):
    error = project.resolve(*shlex.split(line), expect=2).err
    assert [word for word in words if word not in error] == []
    first_hint = error.partition("hint: use ")[2].split("\n")[0]
    for arguments in re.findall(r"`(.+?)`", first_hint):
        assert answer(project, with_hint(line, arguments))["reasons"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--gpu 'RX 6800' torch", "not an NVIDIA card"),
        ("--gpu 4099", "compute capability"),
        ("--gpu titan", "could be several cards"),
        ("--gpu none --gpu 4090", "does not go with"),
        ("--os fedora40", "ubuntu22.04"),
        ("--gpu 4090 tensorflwo", "did you mean `tensorflow`"),
        ("--gpu 4090 cuda==12.8", "`--cuda 12.8`"),
        ("--gpu k80 --gpu 4090", "cannot share a host"),
        ("--gpu sm_130 torch", "`driver: 620`"),
        ("--file gone.txt", "cannot read"),
    ],
)
def test_bad_input(project, line, words):
    assert words in project.resolve(*shlex.split(line), expect=2).err


@pytest.mark.parametrize(
    ("line", "warning"),
    [
        ("--gpu sm_130 --driver 640 torch==2.16", "sm_130 is not in the tables"),
        ("--gpu 4090 --python 3.13 torch==2.17.0+cu134", "torch 2.17.0+cu134 is not in the tables"),
        ("--gpu 1080ti --python 2.7 torch==0.1.12 --source soumith", "do not know the channel soumith"),
        ("--gpu 1080ti torch==0.4.0", "figures for torch 0.4.0+cu91"),
        ("--gpu k80 torch==2.7", "brings cuDNN 9.1"),
    ],
)
def test_what_the_tables_lack_or_doubt_goes_on_with_a_warning(project, line, warning):
    assert any(warning in text for text in answer(project, line)["warnings"])


OWN_ROWS = """
format: 1
gpus:
  products:
    - {id: "3f01", name: RTX 6090, cc: "13.0"}
  architectures:
    - {arch: next, cc: ["13.0"], first_cuda: 13.5, first_driver: 620, open_modules: required}
torch:
  releases:
    - {torch: 2.17.0, torchvision: 0.30.0, python: [3.12, 3.13], cuda_builds: [cu135], pypi_build: cu135}
    - {torch: 2.7.1, python: [3.10]}
  architectures:
    - {first: 2.17.0, last: 2.17.0, builds: [cu135], sm: [90, 130]}
"""


def test_own_rows_add_and_override(project):
    project.write("provision-tables.yaml", OWN_ROWS)
    assert brief(answer(project, "--gpu rtx6090 torch")).endswith("3.12; torch=2.17.0+cu135 torchvision=0.30.0")
    assert answer(project, "--gpu 4090 torch==2.7.1")["python"] == "3.10"


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("format: 1", "format: 2", 1, "upgrade provision"),
        ("products:", "product:", 3, "did you mean `products`"),
        ("cuda_builds: [cu135], ", "", 9, "needs `cuda_builds`"),
        ("sm: [90, 130]", "sm: [sm_90]", 12, "two or three digits"),
    ],
)
def test_a_mistake_in_own_rows_stops_an_inventory_too(project, old, new, line, words):
    project.write("lab/provision-tables.yaml", OWN_ROWS.replace(old, new))
    project.write("lab/i.yaml", {"all": {"hosts": {"box": None}}})
    error = project.run("validate", inventory="lab/i.yaml", expect=2).err
    assert f"provision-tables.yaml:{line}" in error
    assert words in error


def test_it_loads_no_network_or_template_library():
    code = "import sys; from provision.cli.main import main; main(['resolve', 'torch']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"paramiko", "fabric", "jinja2", "ssl"}.isdisjoint(loaded)
    assert "yaml" in loaded


def test_more_environment_files(project):
    """Each resolves for each card, or its first hint does."""
    project.write("own/requirements.txt", "torch==1.7.1\n")
    paths = list((project.folder / "own").iterdir())
    if "MORE_ENVIRONMENTS" in os.environ:
        paths += Path(os.environ["MORE_ENVIRONMENTS"]).resolve().iterdir()
    for path in paths:
        for gpu in ("1080ti", "5090", "none"):
            result = project.resolve("--gpu", gpu, "--file", str(path), expect=None)
            hint = re.search(r"hint: use `(.+?)`", result.err)[1] if result.code else ""
            assert answer(project, f"--gpu {gpu} --file {shlex.quote(str(path))} {hint}")["packages"]


def test_a_companion_is_solved_with_its_torch(project):
    document = answer(project, "--gpu 4090 torch==2.5.1 torchvision==0.20.1")
    assert document["packages"]["torchvision"].startswith("0.20.1")
    assert "file" not in str(document["warnings"])


def test_a_range_that_rules_out_a_companions_torch_is_a_conflict(project):
    assert "torch==2.5.1" in project.resolve("--gpu", "4090", "torch>=2,<2.3", "torchvision==0.20.1", expect=2).err


def test_a_range_against_an_undeclared_need_is_a_conflict(project):
    error = project.resolve("--gpu", "4090", "torch==2.1", "numpy>=2", expect=2).err
    assert "needs numpy<2" in error
    assert "use `torch==2.3.1`" in error
