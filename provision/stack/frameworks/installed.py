"""Which release and build of a framework an env has."""

from collections.abc import Container, Iterable
from typing import NamedTuple

from provision.model.facts import InstalledEnv
from provision.model.settings import PIP, WHEEL, FrameworkSpec
from provision.model.versions import Version
from provision.stack.frameworks.registry import definition_of


class InstalledBuild(NamedTuple):
    version: str
    build: str | None  # None where nothing in the env shows it

    def __str__(self) -> str:
        return f"{self.version}+{self.build}" if self.build else self.version


def first_installed(names: Iterable[str], packages: Container[str]) -> str | None:
    for name in names:
        if name in packages:
            return name
    return None


def installed_by_conda(name: str, env: InstalledEnv) -> InstalledBuild | None:
    definition = definition_of(name)
    package = first_installed(definition.conda_names, env.conda)
    if package is None:
        return None
    version, build_string = env.conda[package]
    return InstalledBuild(version, definition.installed_conda_build(env, build_string))


def installed_by_pip(name: str, env: InstalledEnv) -> InstalledBuild | None:
    definition = definition_of(name)
    package = first_installed(definition.pip_names, env.pip)
    if package is None:
        return None
    version, _, local_version = env.pip[package].partition("+")
    if local_version:
        return InstalledBuild(version, local_version)

    # pip also lists what conda installed.
    by_conda = installed_by_conda(name, env)
    if by_conda and Version(version).is_release_of(by_conda.version):
        return None
    return InstalledBuild(version, definition.installed_pip_build(env, package))


def installed_build(spec: FrameworkSpec, env: InstalledEnv | None) -> InstalledBuild | None:
    """Return what the env has of the framework from the spec's kind of source, which is pip or conda."""
    if env is None:
        return None
    if spec.source in (PIP, WHEEL):
        return installed_by_pip(spec.name, env)
    return installed_by_conda(spec.name, env)
