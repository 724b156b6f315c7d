"""The frameworks, and the names that pip and conda know their parts by."""

import re

# With a version for examples.
FRAMEWORKS = {"torch": "2.7", "tensorflow": "2.19", "jax": "0.6", "caffe": "1.0"}
PIP_NAMES = {
    "torch": ("torch",),
    "tensorflow": ("tensorflow-gpu", "tensorflow", "tensorflow-cpu"),
    "jax": ("jax",),
    "caffe": (),
}
CONDA_NAMES = {
    "torch": ("pytorch", "pytorch-gpu", "pytorch-cpu"),
    "tensorflow": ("tensorflow", "tensorflow-gpu", "tensorflow-cpu"),
    "jax": ("jax", "jaxlib"),
    "caffe": ("caffe-gpu", "caffe"),
}
COMPANIONS = ("torchvision", "torchaudio")


def usual_source(framework: str) -> str:
    return "defaults" if framework == "caffe" else "pip"


def framework_of(package: str) -> str | None:
    return next((name for name in FRAMEWORKS if package in (*PIP_NAMES[name], *CONDA_NAMES[name])), None)


def build_named(cuda: str) -> str:
    """11.3 gives cu113."""
    return "cu" + "".join(cuda.split(".")[:2])


def cuda_of_build(build: str | None) -> str | None:
    """cu113 gives 11.3, and JAX's cu12 gives 12.0."""
    found = re.fullmatch(r"cu(1\d|[2-9]\d?)(\d)|cu(1\d)", build or "")
    return None if not found else f"{found[3]}.0" if found[3] else f"{found[1]}.{found[2]}"


def build_in(text: str) -> str | None:
    """The build that a conda build string, a local version or a URL's folder gives away."""
    if found := re.search(r"(?<![a-z])cu(?:da)?_?(\d+\.\d|\d{2,3})", text):
        return "cu" + found[1].replace(".", "")
    return "cpu" if re.search(r"(?<![a-z])cpu(?![a-z])", text) else None
