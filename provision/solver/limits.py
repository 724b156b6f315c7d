"""Finds what a hint could change in an env: the versions that it limits, and the packages that it could leave out."""

from packaging.requirements import Requirement

from provision.model import pip_spec
from provision.model.settings import LATEST, EnvSpec, FrameworkSpec
from provision.solver.envs import conda_limits
from provision.stack.frameworks.registry import (
    framework_of,
    framework_packages,
    is_cpu_package,
)


def _listed_requirements(spec: EnvSpec) -> list[Requirement]:
    """Return what the env and its repository's projects ask pip for, apart from the projects' extras."""
    lines = list(spec.pip)
    for project in spec.projects:
        lines += [line for line in project.metadata.requires if not pip_spec.is_for_an_extra(line)]
    return list(filter(None, map(pip_spec.parse, lines)))


def packages_of_repository_only(spec: EnvSpec) -> set[str]:
    """Return the listed packages that none of the env's own keys asks for."""
    names = {pip_spec.key_of(requirement.name) for requirement in _listed_requirements(spec)}
    names -= set(map(pip_spec.key_of, spec.own_pip))
    names -= {build.name for build in spec.builds}
    if spec.jupyter:
        names.discard("ipykernel")
    return names


def framework_key(spec: EnvSpec, package: str) -> str | None:
    """Return the env's key that sets this package's version, if that is a framework's and not `pip`."""
    name = framework_of(package)
    if name and is_cpu_package(package) and not spec.framework(name):
        return None  # such as tensorflow-cpu beside another framework, which is installed as it is written
    return name


def _conda_pins(spec: EnvSpec) -> list[Requirement]:
    """Return a repository's pins for conda, such as `numpy=1.19.2`, that a line under `pip` can replace."""
    if not spec.repo:
        return []
    pins = []
    for conda_spec in conda_limits(spec):
        if conda_spec.pinned and (pin := pip_spec.parse(f"{conda_spec.name}=={conda_spec.pinned}")):
            pins.append(pin)
    return pins


def limited_packages(spec: EnvSpec) -> dict[str, Requirement]:
    """Return the packages and frameworks whose versions the env limits, and that its own keys can set otherwise."""
    constraints = filter(None, map(pip_spec.parse, spec.pip_constraints))
    limited = {}
    for requirement in (*_conda_pins(spec), *constraints, *_listed_requirements(spec)):
        name = pip_spec.key_of(requirement.name)
        if requirement.specifier and (name not in framework_packages() or framework_of(name)):
            limited[framework_key(spec, name) or name] = requirement
    for framework in spec.frameworks:
        if framework.version != LATEST:
            limited[framework.name] = Requirement(f"{framework.name}=={framework.version}")
        elif framework.range or any((framework.companions or {}).values()):
            limited[framework.name] = Requirement(framework.name + framework.range)
    return limited


def pinned_companions(framework: FrameworkSpec | None) -> dict[str, str]:
    """Return the companions of which a file asks for one version, as in `torchvision==0.15.0`."""
    if framework is None or framework.companions is None:
        return {}
    return {name: wanted for name, wanted in framework.companions.items() if wanted[:1].isdigit()}
