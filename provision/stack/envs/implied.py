"""The frameworks that an env has and does not name."""

from collections.abc import Collection
from dataclasses import replace

from provision.model import pip_spec
from provision.model.facts import InstalledEnv
from provision.model.settings import EnvSpec, FrameworkSpec
from provision.stack.frameworks.installed import first_installed, installed_by_conda, installed_by_pip
from provision.stack.frameworks.registry import definition_of, definitions, is_cpu_package


def unnamed_frameworks(spec: EnvSpec, env: InstalledEnv) -> list[str]:
    """Return the frameworks that the env has, by pip or by conda, and that its spec does not name."""
    names = []
    for definition in definitions():
        is_installed = installed_by_pip(definition.name, env) or installed_by_conda(definition.name, env)
        if is_installed and not spec.framework(definition.name):
            names.append(definition.name)
    return names


def needed_frameworks(spec: EnvSpec, env: InstalledEnv) -> list[str]:
    """Return those of them that pip brought for the spec's packages. `env` must have its `requires` read."""
    requirements = [*spec.pip, *(project.name for project in spec.projects)]
    requirements += [name for name, url in env.origins.items() if url in map(pip_spec.origin, spec.pip)]
    for project in spec.projects:
        requirements += project.metadata.requires
    needed = []
    for name in unnamed_frameworks(spec, env):
        package = first_installed(definition_of(name).pip_names, env.pip)
        if not package or not installed_by_pip(name, env) or package in env.origins or is_cpu_package(package):
            continue
        # It is needed if it would be missed.
        pip = {other: version for other, version in env.pip.items() if other != package}
        requires = {other: lines for other, lines in (env.requires or {}).items() if other != package}
        without_it = replace(env, pip=pip, requires=requires)
        missed = [pip_spec.name_of(line) for line in requirements if not pip_spec.is_installed(line, without_it)]
        for line in requirements:
            missed += [dependency.name for dependency in pip_spec.missing_dependencies(line, without_it)]
        is_built_against = any(
            build["entry"].get("against", "").startswith(f"{package} ") for build in env.builds.values()
        )
        if package in missed or is_built_against:
            needed.append(name)
    return needed


def with_implied(spec: EnvSpec, names: Collection[str], env: InstalledEnv) -> EnvSpec:
    """Return the spec with these frameworks, each with the companions that the env has of it."""
    implied = []
    for name in names:
        if not spec.framework(name):
            companions = {companion: "" for companion in definition_of(name).companions if companion in env.pip}
            implied.append(FrameworkSpec(name, companions=companions, is_implied=True))
    return replace(spec, frameworks=(*spec.frameworks, *implied))


def is_only_for_the_cpu(name: str, env: InstalledEnv, has_another_framework: bool) -> bool:
    """Return whether a framework stands beside another as a helper, without the CUDA libraries that pip could add."""
    definition = definition_of(name)
    package = first_installed(definition.pip_names, env.pip)
    if package is None or package in env.builds or definition.has_build_in_version:
        return False
    if is_cpu_package(package):
        return True
    return has_another_framework and definition.lacks_cuda_libraries(env)
