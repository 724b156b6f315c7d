"""What it takes to replace the framework that an env has with the one that was chosen."""

import re

from provision.model.conda_spec import CondaSpec
from provision.model.facts import InstalledEnv
from provision.model.frameworks import build_in
from provision.model.pip_spec import is_met, name_of
from provision.model.settings import CPU, PIP, WHEEL
from provision.model.stack import Env, Framework
from provision.model.versions import Version
from provision.stack.frameworks.installed import first_installed
from provision.stack.frameworks.registry import definition_of

_CUDA_LIBRARY_WHEEL = re.compile(r"nvidia-.*-cu(\d\d)")  # nvidia-cublas-cu12
# Each of these channels spells build strings its own way: py3.9_cuda11.3_cudnn8.2.0_0, and cuda126_py312h1234567_0.
_BUILD_STRINGS = {"pytorch": re.compile(r"py\d\.\d+_(cuda|cpu)"), "conda-forge": re.compile("cuda|cpu")}


def _is_own_package(framework: Framework, package: str) -> bool:
    """Return whether a package is the framework itself or its plugin, and not a companion or a pin."""
    definition = definition_of(framework.name)
    if package in definition.companions:
        return False
    return package in definition.pip_names or package.startswith(framework.name)


def has_framework(framework: Framework, installed: InstalledEnv) -> bool:
    """Return whether the env has this very build."""
    if framework.wheel:
        return installed.pip.get(framework.wheel.name) == framework.wheel.version
    if framework.source == PIP:
        own = [spec for spec in framework.pip if _is_own_package(framework, name_of(spec) or "")]
        return all(is_met(spec, installed) for spec in own)
    for text in framework.conda:
        spec = CondaSpec.parse(text)
        if spec.name in definition_of(framework.name).conda_names:
            return spec.met_by(installed.conda)
    return False


def _may_be_from(channel: str, build_string: str) -> bool:
    if channel in _BUILD_STRINGS:
        return bool(_BUILD_STRINGS[channel].match(build_string))
    return not any(pattern.match(build_string) for pattern in _BUILD_STRINGS.values())


def _why_it_needs_a_new_env(framework: Framework, installed: InstalledEnv) -> str | None:
    definition = definition_of(framework.name)
    conda_package = first_installed(definition.conda_names, installed.conda)
    pip_package = first_installed(definition.pip_names, installed.pip)
    if has_framework(framework, installed) or not (conda_package or pip_package):
        return None
    if framework.source in (PIP, WHEEL):
        return f"{framework.name} moves from conda to pip" if conda_package else None
    if not conda_package:
        return f"{framework.name} moves from pip to conda"

    _, build_string = installed.conda[conda_package]
    # An exclusive framework has one release on a channel, so what differs can only be the device.
    if framework.exclusive or (build_in(build_string) == CPU) != (framework.build == CPU):
        return f"{framework.name} moves between a CPU and a GPU build"
    if not _may_be_from(framework.source, build_string):
        return f"{framework.name} moves to the channel {framework.source}"
    return None


def rebuild_reason(env: Env, installed: InstalledEnv | None) -> str | None:
    """Say why the env must be built anew, if it must.

    pip and conda write over each other's files, and conda will not swap one channel's framework for another's.
    """
    if installed is None:
        return None
    if installed.has_lost_its_python:
        return "the Python that it was made from is gone"
    for framework in env.frameworks:
        if reason := _why_it_needs_a_new_env(framework, installed):
            return reason
    return None


def _libraries_of_another_cuda(framework: Framework, installed: InstalledEnv) -> list[str]:
    if not framework.cuda:
        return []
    libraries = []
    for package in installed.pip:
        found = _CUDA_LIBRARY_WHEEL.fullmatch(package)
        if found and int(found[1]) != Version(framework.cuda).major:
            libraries.append(package)
    return libraries


def _wanted_pip_packages(env: Env) -> set[str | None]:
    wanted: set[str | None] = set()
    for framework in env.frameworks:
        wanted.update(name_of(spec) for spec in framework.pip)
        if framework.wheel:
            wanted.add(framework.wheel.name)
    return wanted


def outgoing_pip_packages(env: Env, installed: InstalledEnv | None) -> list[str]:
    """Return the packages that own the same files as a new build's, or would fail to load with it.

    pip would leave them in place.
    """
    if installed is None:
        return []
    wanted = _wanted_pip_packages(env)
    outgoing = []
    for framework in env.frameworks:
        if framework.source not in (PIP, WHEEL) or has_framework(framework, installed):
            continue
        definition = definition_of(framework.name)
        old_build = [name for name in definition.pip_names if name in installed.pip]
        stale = [name for name in installed.pip if name not in wanted and definition.clashes_with(framework, name)]
        if len(env.frameworks) == 1:  # another framework may still need them
            stale += _libraries_of_another_cuda(framework, installed)
        if stale and old_build:
            # The old build goes too, so that an interrupted run cannot leave it looking whole.
            outgoing += [*old_build, *stale]
    return list(dict.fromkeys(outgoing))
