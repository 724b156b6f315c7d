"""The stand-in frameworks, on PyTorch's index and on PyPI."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..cache import cached
from ..sources import data, numbers, render
from . import cudnn, libraries
from .wheels import Wheel, write_index

SOURCES = ["content/*.py", "data/wheels.yaml", "standins/frameworks/*", "standins/libraries/stub.c"]


def build() -> Path:
    return cached("wheel-sites", _build, SOURCES)


def _build(root: Path) -> None:
    pypi: list[Wheel] = []
    indexes: dict[str, list[Wheel]] = {}
    for version, release in data("wheels")["torch"].items():
        for name in release["builds"]:
            indexes.setdefault(name, []).extend(_torch(version, release, name, f"+{name}"))
        pypi += _torch(version, release, release["pypi"], "")
    for release in data("wheels")["tensorflow"]:
        pypi += _tensorflow(release)
    for name, wheels in indexes.items():
        write_index(root, f"download.pytorch.org/whl/{name}", f"download.pytorch.org/whl/{name}", wheels)
    write_index(root, "pypi.org/simple", "files.pythonhosted.org/packages/00/00/standin", pypi)


def _tags(pythons: list[str], platform: str) -> Iterator[str]:
    for python in pythons:
        name = f"cp{python.replace('.', '')}"
        yield f"{name}-{name}{'m' if numbers(python) < (3, 8) else ''}-{platform}"


def _cudnn_wheel(build: dict[str, Any]) -> Wheel:
    files: dict[str, str | bytes] = {"nvidia/cudnn/lib/libcudnn.so.9": cudnn.library(build["cudnn"])}
    project = f"nvidia-cudnn-cu{numbers(build['cuda'])[0]}"
    return Wheel(project, build["cudnn"], "py3-none-manylinux2014_x86_64", files)


def _package(name: str, source: str, build: dict[str, Any]) -> dict[str, str | bytes]:
    files: dict[str, str | bytes] = {
        f"{name}/__init__.py": render(f"frameworks/{source}.py"),
        f"{name}/_runtime.py": render("frameworks/runtime.py"),
        f"{name}/build.json": json.dumps(build),
    }
    if build.get("cudnn", "").startswith("9."):
        runpath = "$ORIGIN/../../nvidia/cudnn/lib"
        files[f"{name}/lib/libkernels.so"] = libraries.stub_needing("libkernels.so", "libcudnn.so.9", runpath)
    return files


def _torch(version: str, release: dict[str, Any], name: str, suffix: str) -> Iterator[Wheel]:
    build, needs = release["builds"][name], []
    if build:
        own_cudnn = _cudnn_wheel(build)
        needs.append(f"Requires-Dist: {own_cudnn.project}=={own_cudnn.version}")
        yield own_cudnn
    files = _package("torch", "torch", {**build, "version": version + suffix, "build": name})
    for tag in _tags(release["python"], "manylinux_2_28_x86_64"):
        yield Wheel("torch", version + suffix, tag, files, needs)
        for project in ("torchvision", "torchaudio"):
            if project not in build.get("lacks", ()):
                own = release[project] + suffix
                source = render("frameworks/torch_companion.py", version=own, cuda=build.get("cuda", ""))
                yield Wheel(
                    project,
                    own,
                    tag,
                    {f"{project}/__init__.py": source},
                    [f"Requires-Dist: torch=={version}"],
                )


def _tensorflow(release: dict[str, Any]) -> Iterator[Wheel]:
    major, metadata = numbers(release["version"])[0], []
    if major == 2:
        own_cudnn = _cudnn_wheel(release)
        needs = f'Requires-Dist: {own_cudnn.project}=={own_cudnn.version}; extra == "and-cuda"'
        metadata = ["Provides-Extra: and-cuda", needs]
        yield own_cudnn
    files = _package("tensorflow", f"tensorflow{major}", release)
    files |= {
        "tensorflow/python/__init__.py": "",
        "tensorflow/python/client/__init__.py": "",
        "tensorflow/python/client/device_lib.py": render("frameworks/tensorflow_device_lib.py"),
    }
    for tag in _tags(release["python"], release["platform"]):
        yield Wheel(release["project"], release["version"], tag, files, metadata)
