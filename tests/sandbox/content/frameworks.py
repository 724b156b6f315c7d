"""The files of the stand-in frameworks, whichever way they are packaged."""

import json
from typing import Any

from ..sources import render

Files = dict[str, str | bytes]


def package(name: str, source: str, build: dict[str, Any], kernels: bytes | None = None) -> Files:
    """`kernels` is the native library, through which the loader finds CUDA's."""
    files: Files = {
        f"{name}/__init__.py": render(f"frameworks/{source}.py"),
        f"{name}/_runtime.py": render("frameworks/runtime.py"),
        f"{name}/build.json": json.dumps(build),
    }
    return files | ({f"{name}/lib/libkernels.so": kernels} if kernels else {})


def torch_companion(name: str, version: str, cuda: str = "") -> Files:
    return {f"{name}/__init__.py": render("frameworks/torch_companion.py", version=version, cuda=cuda)}
