"""The choices that the resolver made, as plain values that a saved plan stores and asks for again."""

import re
from dataclasses import replace
from typing import Any

from provision.model.settings import (
    AUTO,
    LATEST,
    PIP,
    CudnnSpec,
    DriverSpec,
    EnvSpec,
    FrameworkSpec,
    Settings,
    ToolkitSpec,
)
from provision.model.stack import Cudnn, Driver, Env, Stack
from provision.stack.frameworks.registry import definition_of

_GPU_BUILD = re.compile(r"cu\d+")

# In the stored form, a part that the host does not have is null, and one that is installed and kept is false.
_Pin = dict[str, str] | bool | None


def _driver_pin(driver: Driver | None) -> _Pin:
    if driver is None:
        return None
    if driver.kept:
        return False
    return {"version": driver.version, "modules": driver.modules, "source": driver.source}


def _cudnn_pin(cudnn: Cudnn | None) -> _Pin:
    if cudnn is None:
        return None
    if cudnn.kept:
        return False
    return {"version": cudnn.release or cudnn.version, "method": cudnn.method}


def _env_pins(env: Env) -> dict[str, Any]:
    frameworks = {}
    for framework in env.frameworks:
        frameworks[framework.name] = {"version": framework.version, "build": framework.build}
    pins: dict[str, Any] = {"python": env.python, "frameworks": frameworks}
    if env.solution:
        pins["packages"] = env.solution.versions
    if env.commit:
        pins["commit"] = env.commit
    return pins


def pins_of(stack: Stack) -> dict[str, Any]:
    """Return the stack's choices in their stored form."""
    managed = [toolkit for toolkit in stack.toolkits if toolkit.managed]
    return {
        "driver": _driver_pin(stack.driver),
        "toolkits": [{"version": toolkit.version, "cudnn": _cudnn_pin(toolkit.cudnn)} for toolkit in managed],
        "envs": {env.name: _env_pins(env) for env in stack.envs},
    }


def _pinned_driver(spec: DriverSpec, pin: dict[str, str] | None) -> DriverSpec:
    if not pin or spec.version != AUTO:
        return spec
    return replace(
        spec,
        version=pin["version"],
        modules=pin["modules"] if spec.modules == AUTO else spec.modules,
        source=pin["source"] if spec.source == AUTO else spec.source,
    )


def _with_pinned_cudnn(settings: Settings, spec: ToolkitSpec, pin: dict[str, str] | None) -> ToolkitSpec:
    asked = spec.cudnn or settings.cudnn
    if not pin or asked.version != AUTO or asked.archive:
        return spec
    if pin["method"] == "apt":  # apt's own versions are pinned package by package
        return spec
    return replace(spec, cudnn=CudnnSpec(pin["version"], pin["method"]))


def _pinned_toolkits(settings: Settings, pins: list[dict[str, Any]]) -> tuple[ToolkitSpec, ...]:
    specs = settings.toolkits
    if specs[0].version == AUTO and pins:
        specs = tuple(replace(specs[0], version=pin["version"]) for pin in pins)
    cudnn_pins = {pin["version"]: pin["cudnn"] for pin in pins}
    return tuple(_with_pinned_cudnn(settings, spec, cudnn_pins.get(spec.version)) for spec in specs)


def _pinned_framework(spec: FrameworkSpec, pin: dict[str, str] | None) -> FrameworkSpec:
    if not pin or spec.wheel:
        return spec
    if spec.version != LATEST and not pin["version"].startswith(spec.version):
        return spec
    spec = replace(spec, version=pin["version"])

    is_from_file = spec.companions is not None
    if spec.build or is_from_file or spec.source != PIP:
        return spec
    if definition_of(spec.name).can_ask_for_build and _GPU_BUILD.fullmatch(pin["build"]):
        return replace(spec, build=pin["build"])
    return spec


def _pinned_env(spec: EnvSpec, pins: dict[str, Any] | None) -> EnvSpec:
    if not pins:
        return spec
    frameworks = [_pinned_framework(framework, pins["frameworks"].get(framework.name)) for framework in spec.frameworks]
    spec = replace(spec, frameworks=tuple(frameworks), preferred=pins.get("packages", {}))
    if spec.repo:  # its files say which Python it has, and so they will again
        return replace(spec, repo=replace(spec.repo, commit=pins.get("commit", "")))
    return replace(spec, python=spec.python or pins["python"])


def pinned(settings: Settings, pins: dict[str, Any]) -> Settings:
    """Return the settings with these pins. Only what the inventory leaves open is pinned, so an edit still shows."""
    return replace(
        settings,
        driver=_pinned_driver(settings.driver, pins["driver"]),
        toolkits=_pinned_toolkits(settings, pins["toolkits"]),
        envs=tuple(_pinned_env(env, pins["envs"].get(env.name)) for env in settings.envs),
    )
