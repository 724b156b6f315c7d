"""The stand-in frameworks, on PyTorch's site and on PyPI."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..cache import cached
from ..sources import data, numbers, render
from . import cudnn_wheels, frameworks, jax_wheels, libraries, torch_wheels
from .wheels import Wheel, extra, tag, write_flat_page, write_index

SOURCES = ["content/*.py", "data/wheels.yaml", "standins/frameworks/*", "standins/libraries/stub.c"]
PYTORCH = "download.pytorch.org/whl"


def build() -> Path:
    return cached("wheel-sites", _build, SOURCES)


def _build(root: Path) -> None:
    _pytorch_site(root)
    write_index(root, "pypi.org/simple", "files.pythonhosted.org/packages/00/00/standin", list(_pypi()))


def _pytorch_site(root: Path) -> None:
    indexes: dict[str, list[Wheel]] = {}
    stable: dict[str, list[str]] = {}
    for version, release in data("wheels")["torch"].items():
        for name in release["builds"]:
            wheels = list(torch_wheels.on_own_site(version, release, name))
            indexes.setdefault(name, []).extend(wheels)
            if release.get("torch_stable"):
                stable.setdefault(name, []).extend(wheel.filename for wheel in wheels)
    for name, wheels in indexes.items():
        write_index(root, f"{PYTORCH}/{name}", f"{PYTORCH}/{name}", wheels)
        # Aliyun has a page of files in place of an index.
        flat = root / "mirrors.aliyun.com/pytorch-wheels" / name / "index.html"
        write_flat_page(flat, [wheel.filename for wheel in wheels])
    for name, filenames in stable.items():
        write_flat_page(root / PYTORCH / name / "torch_stable.html", filenames)
    write_flat_page(root / PYTORCH / "torch_stable.html", [f"{name}/{f}" for name in stable for f in stable[name]])


def _pypi() -> Iterator[Wheel]:
    catalogue = data("wheels")
    for version, release in catalogue["torch"].items():
        yield from torch_wheels.on_pypi(version, release)
    for release in catalogue["tensorflow"]:
        yield from _tensorflow(release)
    for version, release in catalogue["jax"].items():
        yield from jax_wheels.wheels(version, release)
    for cuda, versions in catalogue["cudnn"].items():
        yield from (cudnn_wheels.wheel(cuda, version) for version in versions)


def _tensorflow(release: dict[str, Any]) -> Iterator[Wheel]:
    major, metadata, kernels = numbers(release["version"])[0], [], None
    if major == 2:
        own_cudnn, kernels = cudnn_wheels.wheel(release["cuda"], release["cudnn"]), cudnn_wheels.kernels()
        kernels = libraries.stub_needing("libkernels.so", ("libcudnn.so.8",)) if release.get("blind") else kernels
        metadata = extra("and-cuda", f"{own_cudnn.project}=={own_cudnn.version}")
        yield own_cudnn
    files = frameworks.package("tensorflow", f"tensorflow{major}", release, kernels)
    files |= {
        "tensorflow/python/__init__.py": "",
        "tensorflow/python/client/__init__.py": "",
        "tensorflow/python/client/device_lib.py": render("frameworks/tensorflow_device_lib.py"),
    }
    for python in release["python"]:
        yield Wheel(release["project"], release["version"], tag(python, release["platform"]), files, metadata)
