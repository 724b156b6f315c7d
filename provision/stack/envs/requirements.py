"""What to ask pip and conda for, so that they install one build and no other."""

from dataclasses import replace

from provision.model.conda_spec import CondaSpec
from provision.model.pip_spec import name_of
from provision.model.settings import CPU, PIP, WHEEL, EnvSpec, FrameworkSpec
from provision.model.stack import Framework
from provision.model.versions import Version
from provision.stack.context import ResolveContext
from provision.stack.envs.undeclared_needs import undeclared_pins
from provision.stack.frameworks.builds import Build
from provision.stack.frameworks.registry import definition_of


def _companions(spec: FrameworkSpec, build: Build, python: str) -> dict[str, str]:
    """Return the companions' versions: of those that a file lists, or else of the usual ones for this Python."""
    usual = dict(build.framework.companions)
    if spec.companions is None:
        lacking = [name for name, without in build.lacks_companions if Version(python).is_release_of(without)]
        return {name: version for name, version in usual.items() if name not in lacking}

    versions = {}
    for name, wanted in spec.companions.items():
        is_exact = wanted[:1].isdigit()
        versions[name] = wanted if is_exact else usual.get(name, "")
    return versions


def _companion_ranges(spec: FrameworkSpec, companions: dict[str, str]) -> list[str]:
    """Return the file's ranges for the companions whose version the tables do not give."""
    listed = spec.companions or {}
    return [name + listed[name] for name, version in companions.items() if listed.get(name) and not version]


def _conda_companions(framework: Framework) -> list[str]:
    specs = []
    for name, version in framework.companions:
        specs.append(f"{framework.source}::{name}={version}" if version else f"{framework.source}::{name}")
    return specs


def _file_was_written_for(spec: FrameworkSpec, build: Build) -> bool:
    """Return whether the file's own lines about the framework hold for this build."""
    named = spec.build or spec.likely_build
    if named == build.framework.build:
        return True
    if build.framework.build == CPU:
        return False
    if definition_of(spec.name).has_build_in_version:
        return not named and build.default
    return True


def _conda_with_files_lines(spec: FrameworkSpec, framework: Framework) -> tuple[str, ...]:
    definition = definition_of(spec.name)
    lines = list(spec.conda)
    if framework.source == PIP:
        lines = [line for line in lines if not CondaSpec.parse(line).name.startswith(spec.name)]
    replaced = {CondaSpec.parse(line).name for line in lines}
    synonyms = set(definition.conda_names) - set(definition.separately_versioned)
    if replaced & synonyms:
        replaced |= synonyms
    ours = [text for text in framework.conda if CondaSpec.parse(text).name not in replaced]
    return (*ours, *lines)


def _pip_with_files_lines(spec: FrameworkSpec, framework: Framework) -> tuple[str, ...]:
    replaced = {name_of(line) for line in spec.pip}
    ours = [text for text in framework.pip if name_of(text) not in replaced]
    return (*ours, *spec.pip)


def with_requirements(
    context: ResolveContext, env: EnvSpec, spec: FrameworkSpec, build: Build, python: str
) -> Framework:
    """Return the build's framework with all its requirements: its companions, its pins and the file's own lines."""
    companions = _companions(spec, build, python)
    pins = [*undeclared_pins(context, env, spec, build, python), *_companion_ranges(spec, companions)]
    framework = replace(build.framework, companions=tuple(companions.items()))
    if framework.source in (PIP, WHEEL):
        framework = replace(framework, pip=(*definition_of(spec.name).pip_requirements(framework), *pins))
    else:
        conda = (*framework.conda, *_conda_companions(framework))
        framework = replace(framework, conda=conda, conda_constraints=(*framework.conda_constraints, *pins))

    if (spec.pip or spec.conda) and _file_was_written_for(spec, build):
        conda = _conda_with_files_lines(spec, framework)
        return replace(framework, conda=conda, pip=_pip_with_files_lines(spec, framework))
    return framework
