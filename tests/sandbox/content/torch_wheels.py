"""The wheels of one PyTorch release."""

import random
from collections.abc import Iterator
from typing import Any

from . import cudnn, cudnn_wheels, frameworks, libraries
from .wheels import Wheel, tag

PLATFORM = "manylinux_2_28_x86_64"


def on_own_site(version: str, release: dict[str, Any], name: str) -> Iterator[Wheel]:
    suffix = f"+{name}" if release.get("local_version", True) else ""
    return _wheels(version, release, name, suffix, release.get("platform", PLATFORM))


def on_pypi(version: str, release: dict[str, Any]) -> Iterator[Wheel]:
    if "pypi" in release:
        yield from _wheels(version, release, release["pypi"], "", release.get("pypi_platform", PLATFORM))
    for build in filter(_needs_cudnn_wheel, release["builds"].values()):
        yield cudnn_wheels.wheel(build["cuda"], build["cudnn"])
    if own := release.get("pure_torchvision"):
        files = frameworks.torch_companion("torchvision", own)
        yield Wheel("torchvision", own, "py2.py3-none-any", files, ["Requires-Dist: torch"])


def _needs_cudnn_wheel(build: dict[str, Any]) -> bool:
    return build.get("cudnn", "").startswith("9.")


def _wheels(version: str, release: dict[str, Any], name: str, suffix: str, platform: str) -> Iterator[Wheel]:
    build, needs, kernels = release["builds"][name], [], None
    if _needs_cudnn_wheel(build):
        own_cudnn, kernels = cudnn_wheels.wheel(build["cuda"], build["cudnn"]), cudnn_wheels.kernels()
        needs.append(f"Requires-Dist: {own_cudnn.project}=={own_cudnn.version}")
        yield own_cudnn
    elif "cudnn" in build:
        kernels = libraries.stub("libkernels.so", "cudnnGetVersion", cudnn.number(build["cudnn"]))
    reported = f"{version}+{name}" if release.get("local_version", True) else version
    facts = {**build, "version": reported, "executable_stack": release.get("executable_stack", False)}
    files = frameworks.package("torch", "torch", facts, kernels)
    for python in release["python"]:
        size = build.get("padding", {}).get(python)
        padding = {"torch/lib/padding": random.Random(0).randbytes(size)} if size else {}
        yield Wheel("torch", version + suffix, tag(python, platform), {**files, **padding}, needs)
        for project in ("torchvision", "torchaudio"):
            if project in release and project not in build.get("lacks", ()) and python != release.get("torch_only"):
                own = release[project] + suffix
                companion = frameworks.torch_companion(project, own, build.get("cuda", ""))
                yield Wheel(project, own, tag(python, platform), companion, [f"Requires-Dist: torch=={version}"])
