"""What goes into one env, for conda and for pip."""

import re
from dataclasses import dataclass

from provision.model.conda_spec import CondaSpec
from provision.model.settings import EnvSpec, Settings
from provision.model.stack import Env
from provision.model.versions import Version
from provision.model.wheels import Wheel
from provision.stack.envs.channels import channels_of
from provision.stack.sources import OFFICIAL_TORCH, Mirror

_BUILD_FOLDER = re.compile(r"(cpu|cu\d+)\b")  # the start of a path on PyTorch's site

PipOption = tuple[str, ...]  # a flag, and its value if it has one


@dataclass(frozen=True)
class Contents:
    channels: list[str]
    conda: list[str]
    conda_constraints: list[str]
    frameworks: list[str]  # the frameworks' requirements for pip
    pip: list[str]
    wheels: list[Wheel]
    pip_options: list[str]


def _mirrored(option: PipOption, mirror: Mirror) -> PipOption:
    """Return one of a file's pip options, with any address on PyTorch's site moved to the mirror."""
    address = option[-1]
    if not address.startswith(OFFICIAL_TORCH):
        return option
    path = address.removeprefix(OFFICIAL_TORCH).strip("/")
    if mirror.torch != OFFICIAL_TORCH and _BUILD_FOLDER.match(path):
        return mirror.torch_options(path.split("/")[0])
    # PyTorch's site has few of PyPI's projects, so it is never left as the only index.
    if option[0] == "--index-url":
        return "--extra-index-url", address
    return option


def _pip_options(spec: EnvSpec, env: Env, mirror: Mirror) -> list[str]:
    options: list[PipOption] = []
    if mirror.pypi:
        options.append(("--index-url", mirror.pypi))
    for framework in env.frameworks:
        options += mirror.options_for(framework)
    for option in spec.pip_options:
        # A page of PyTorch's builds that names no build cannot be mirrored; the chosen build's own stands in.
        lists_every_build = option[-1].endswith("whl/torch_stable.html")
        if mirror.torch == OFFICIAL_TORCH or not lists_every_build:
            options.append(_mirrored(option, mirror))

    words: list[str] = []
    for option in dict.fromkeys(options):
        words += option
    return words


def _conda_specs(spec: EnvSpec, env: Env) -> list[str]:
    """Return the frameworks' specs and the user's. The user's replace a framework's, unless that names a channel."""
    users_packages = {CondaSpec.parse(text).name for text in spec.conda}
    specs = []
    for framework in env.frameworks:
        for text in framework.conda:
            parsed = CondaSpec.parse(text)
            if parsed.channel or parsed.name not in users_packages:
                specs.append(text)
    return list(dict.fromkeys([*specs, *spec.conda]))


def contents_of(settings: Settings, spec: EnvSpec, env: Env, mirror: Mirror) -> Contents:
    constraints: list[str] = []
    requirements: list[str] = []
    wheels = []
    for framework in env.frameworks:
        constraints += framework.conda_constraints
        requirements += framework.pip
        if framework.wheel:
            wheels.append(framework.wheel)
    return Contents(
        channels=channels_of(settings, spec, env.frameworks),
        conda=_conda_specs(spec, env),
        conda_constraints=list(dict.fromkeys(constraints)),
        frameworks=list(dict.fromkeys(requirements)),
        pip=list(spec.pip),
        wheels=[*wheels, *spec.wheels],
        pip_options=_pip_options(spec, env, mirror),
    )


def library_folders(env: Env) -> list[str]:
    """Return the folders in the env that its frameworks need on LD_LIBRARY_PATH, relative to its prefix."""
    python = Version(env.python).series(2)
    folders = []
    for framework in env.frameworks:
        folders += [folder.format(python=python) for folder in framework.library_folders]
    return folders
