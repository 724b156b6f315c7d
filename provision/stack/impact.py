"""What a change of driver, toolkit or cuDNN does to an env that is already there."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from provision.model.facts import InstalledEnv
from provision.model.frameworks import cuda_of_build
from provision.model.settings import CPU, PIP
from provision.model.stack import ANY_CUDA, Framework
from provision.model.summary import Verdict
from provision.model.versions import Version, span
from provision.stack.frameworks.base import FrameworkDefinition
from provision.stack.frameworks.installed import InstalledBuild, installed_by_conda, installed_by_pip
from provision.stack.frameworks.registry import builds_of, definition_of, definitions
from provision.stack.tables import Tables

FIRST_CUDA_WITH_COMPATIBLE_MINORS = "11"
_WORST_FIRST: tuple[Verdict, ...] = ("breaks", "rebuild", "unaffected")


@dataclass(frozen=True)
class Shift:
    """What a plan changes on the host, outside its envs."""

    driver: str | None  # the newest that it will have
    old_default: str | None  # the default toolkit, before and after
    new_default: str | None
    toolkits_after: Sequence[str]
    libraries: Mapping[str, Sequence[str]]  # soname -> the installed toolkits that have it
    cudnn_goes: Sequence[str]  # the toolkits that lose their cuDNN, or get another major


@dataclass(frozen=True)
class EnvUse:
    """What an env loads, and what the plan changes in it."""

    installed: InstalledEnv
    needs: Mapping[str, Sequence[str]]  # package -> sonames
    has: Sequence[str]  # the sonames that the env has itself
    replaced: Sequence[str] = ()  # the frameworks that the plan replaces


class Effect(NamedTuple):
    verdict: Verdict
    reason: str


def _cuda_from_conda(env: InstalledEnv) -> str | None:
    for package in ("cudatoolkit", "cuda-version"):
        if package in env.conda:
            version, _ = env.conda[package]
            return Version(version).series(2)
    return None


def _framework(definition: FrameworkDefinition, version: str, build: str, cuda: str | None) -> Framework:
    return Framework(definition.name, version, build, cuda, has_build_in_version=definition.has_build_in_version)


def _as_named(definition: FrameworkDefinition, installed: InstalledBuild, env: InstalledEnv) -> Framework:
    """Return the framework as far as its own build name, or conda's toolkit beside it, describes it."""
    if installed.build == CPU:
        return _framework(definition, installed.version, CPU, None)
    cuda = cuda_of_build(installed.build) or _cuda_from_conda(env)
    return _framework(definition, installed.version, installed.build or ANY_CUDA, cuda)


def _from_pip(
    tables: Tables, definition: FrameworkDefinition, installed: InstalledBuild, env: InstalledEnv
) -> Framework:
    """Return the framework that pip installed. Where nothing names its build, it is what a plain install gives."""
    version = installed.version
    if installed.build is None and definition.is_cpu_install(env, version):
        return _framework(definition, version, CPU, None)
    for build in builds_of(tables, definition.name, PIP, True):
        published = build.framework
        if published.version != version:
            continue
        # A build's name says all that matters, unless it loads the system's CUDA.
        is_named = published.build == installed.build and published.system_cuda
        if is_named or (installed.build is None and build.default):
            has_cuda_in_env = _cuda_from_conda(env) in published.system_cuda
            return replace(published, system_cuda=()) if has_cuda_in_env else published
    return _as_named(definition, installed, env)


def installed_frameworks(tables: Tables, env: InstalledEnv) -> Iterator[Framework]:
    """Yield each framework that the env has, with the CUDA that it uses."""
    for definition in definitions():
        if by_pip := installed_by_pip(definition.name, env):
            yield _from_pip(tables, definition, by_pip, env)
        elif by_conda := installed_by_conda(definition.name, env):
            yield _as_named(definition, by_conda, env)


def _needs_newer_driver(tables: Tables, shift: Shift, cuda: str) -> bool:
    return bool(shift.driver and Version(shift.driver) < Version(tables.driver_floor(cuda)))


def _about_building(shift: Shift, framework: Framework) -> str:
    """Say what becomes of building extensions by hand, if the default toolkit leaves the framework's CUDA major."""
    major = Version(framework.cuda or "")[:1]
    is_leaving = Version(shift.old_default or "")[:1] == major != Version(shift.new_default or "")[:1]
    if not is_leaving or not major or not definition_of(framework.name).extension_libraries:
        return ""
    for version in shift.toolkits_after:
        if Version(version)[:1] == major:
            return f"; its extensions build only with CUDA_HOME at {version}, which provision sets in its own envs"
    return f"; no toolkit will be left to build its extensions by hand, since {shift.new_default} cannot"


def _effect_on_framework(tables: Tables, shift: Shift, framework: Framework) -> Effect:
    label = f"{framework.name} {framework.label}"
    if framework.build == CPU:
        return Effect("unaffected", f"{label} uses no CUDA")
    if framework.cuda and _needs_newer_driver(tables, shift, framework.cuda):
        return Effect("breaks", f"{label} needs driver {tables.driver_floor(framework.cuda)} or later")
    if not framework.system_cuda:
        return Effect("unaffected", f"{label} brings its own CUDA{_about_building(shift, framework)}")

    staying = [version for version in shift.toolkits_after if version in framework.system_cuda]
    if not staying:
        loadable = span(list(framework.system_cuda))
        return Effect("breaks", f"{label} loads the system's CUDA {loadable}, which will not be there")
    if framework.cudnn and all(version in shift.cudnn_goes for version in staying):
        return Effect("breaks", f"{label} loads the cuDNN of CUDA {staying[0]}, which is replaced")
    return Effect("unaffected", f"{label} loads the system's CUDA {staying[0]}, which stays")


def _can_stand_in(toolkit: str, providers: Sequence[str]) -> bool:
    """Return whether a toolkit has a library that is known to be in these others."""
    if toolkit in providers:
        return True
    if Version(toolkit) < Version(FIRST_CUDA_WITH_COMPATIBLE_MINORS):
        return False
    return any(Version(provider).major == Version(toolkit).major for provider in providers)


def _effect_through_library(tables: Tables, shift: Shift, package: str, soname: str) -> Effect | None:
    providers = list(shift.libraries[soname])
    if soname.startswith("libcudnn") and all(version in shift.cudnn_goes for version in providers):
        return Effect("breaks", f"{package} loads {soname}, which is replaced")

    compiled = f"{package} was compiled against CUDA {span(providers)}"
    staying = [version for version in shift.toolkits_after if _can_stand_in(version, providers)]
    if not staying:
        return Effect("breaks", f"{compiled}, which is removed; rebuild it")
    if _needs_newer_driver(tables, shift, providers[0]):
        return Effect("breaks", f"{compiled}, which needs driver {tables.driver_floor(providers[0])} or later")
    if shift.old_default != shift.new_default and shift.new_default not in staying:
        return Effect("rebuild", f"{compiled}; it works while {staying[0]} stays")
    return None


def _effect_on_extension(tables: Tables, shift: Shift, use: EnvUse, package: str) -> Effect | None:
    sonames = use.needs[package]
    for definition in definitions():
        is_linked = any(soname.startswith(definition.extension_libraries) for soname in sonames)
        if is_linked and definition.name in use.replaced:
            return Effect("rebuild", f"{package} was compiled against the {definition.name} that is replaced")
    for soname in sonames:
        if soname in use.has or soname not in shift.libraries:
            continue
        if effect := _effect_through_library(tables, shift, package, soname):
            return effect
    return None


def _is_extension(package: str) -> bool:
    """Return whether this compiled package is somebody's own, and neither a framework's nor NVIDIA's."""
    return package != "nvidia" and not any(re.fullmatch(other.own_folders, package) for other in definitions())


def impact_on(tables: Tables, shift: Shift, use: EnvUse) -> Effect:
    """Return the worst effect of the plan on the env, with every reason for it."""
    effects = []
    for framework in installed_frameworks(tables, use.installed):
        if framework.name not in use.replaced:
            effects.append(_effect_on_framework(tables, shift, framework))
    for package in filter(_is_extension, use.needs):
        if effect := _effect_on_extension(tables, shift, use, package):
            effects.append(effect)
    if not effects:
        return Effect("unaffected", "nothing in it loads the system's CUDA")
    worst = min((effect.verdict for effect in effects), key=_WORST_FIRST.index)
    return Effect(worst, "; ".join(effect.reason for effect in effects if effect.verdict == worst))
