"""NVIDIA's cuDNN wheels, and a framework's library that needs one."""

from ..sources import numbers
from . import cudnn, libraries
from .wheels import Wheel


def project(cuda: str) -> str:
    return f"nvidia-cudnn-cu{numbers(cuda)[0]}"


def wheel(cuda: str, version: str) -> Wheel:
    files: dict[str, str | bytes] = {f"nvidia/cudnn/lib/libcudnn.so.{numbers(version)[0]}": cudnn.library(version)}
    return Wheel(project(cuda), version, "py3-none-manylinux2014_x86_64", files)


def kernels() -> bytes:
    return libraries.stub_needing("libkernels.so", ("libcudnn.so.9",), runpath="$ORIGIN/../../nvidia/cudnn/lib")
