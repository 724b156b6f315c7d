"""The wheels of one JAX release: jax, jaxlib and a plugin for each CUDA."""

from collections.abc import Iterator
from typing import Any

from . import cudnn_wheels, frameworks
from .wheels import Wheel, extra, tag


def wheels(version: str, release: dict[str, Any]) -> Iterator[Wheel]:
    tags = [tag(python, release["platform"]) for python in release["python"]]
    metadata = [f"Requires-Python: >={release['python'][0]}", f"Requires-Dist: jaxlib=={version}"]
    for name, build in release["plugins"].items():
        plugin = f"jax-{name}-plugin"
        for alias in (name, *build.get("aliases", ())):
            metadata += extra(alias, f"{plugin}[with-cuda]=={version}")
        metadata += extra(f"{name}-local", f"{plugin}=={version}")
        facts = {**build, "version": version}
        files = frameworks.package(plugin.replace("-", "_"), "jax_plugin", facts, cudnn_wheels.kernels())
        needs = extra("with-cuda", f"{cudnn_wheels.project(build['cuda'])}<10.0,>={build['cudnn']}")
        yield from (Wheel(plugin, version, each, files, needs) for each in tags)
    for each in tags:
        yield Wheel("jaxlib", version, each, {"jaxlib/__init__.py": f'__version__ = "{version}"\n'})
    yield Wheel("jax", version, "py3-none-any", frameworks.package("jax", "jax", {"version": version}), metadata)
