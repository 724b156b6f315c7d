"""The packages that people have added to an env, and carrying them into the env that replaces it."""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from packaging.utils import canonicalize_name

from provision import remote
from provision.downloads.session import Session
from provision.facts.envs import installed_env, python_packages, read_env, requested_packages
from provision.model.facts import InstalledEnv
from provision.remote.wire import encode
from provision.resources.conda.run import Solver
from provision.resources.pip.run import QUIET_VARIABLES, SLOW_NETWORK_VARIABLES, PipRun, confined_to
from provision.stack.frameworks.registry import definitions, framework_packages, selects_a_build
from provision.transport.session import CommandFailed

Installer = Literal["conda", "pip"]

_PART_OF_EVERY_ENV = ("python", "pip", "setuptools", "wheel")
# These belong to one build of a framework, and the inventory alone decides which build the new env has.
_PART_OF_A_FRAMEWORK = re.compile(r"cudatoolkit|cudnn|cuda-?(\d+|version)|mkl|triton")
_UNKNOWN_VERSION = "0"  # for a package whose metadata's name has none, such as an editable install


@dataclass(frozen=True)
class AddedPackage:
    name: str
    version: str
    installer: Installer
    can_be_carried: bool

    def __str__(self) -> str:
        if self.version == _UNKNOWN_VERSION:
            return f"{self.name} ({self.installer})"
        return f"{self.name} {self.version} ({self.installer})"

    @property
    def pin(self) -> str:
        return f"{self.name}=={self.version}"

    def is_still_to_carry(self, new_env: InstalledEnv) -> bool:
        is_there = self.name in new_env.conda or self.name in new_env.pip
        return self.can_be_carried and not is_there


def _is_part_of_a_framework(name: str) -> bool:
    return bool(name in framework_packages() or selects_a_build(name) or _PART_OF_A_FRAMEWORK.fullmatch(name))


def added_packages(session: Session, folder: str, declared: Collection[str]) -> list[AddedPackage]:
    """Return the packages that someone asked for or that nothing needs, other than the declared ones."""
    listing = session.call(remote.envs.environment, prefix=folder)
    if not listing:
        return []
    env = installed_env(listing)
    requests = session.call(remote.envs.requested_packages, prefix=folder)
    pip_versions = python_packages(requests["pip"])

    names = list(requested_packages(requests, env))
    # An env that was made from a lock has no history of who asked for what.
    unneeded = session.call(remote.env_files.unneeded_conda_packages, prefix=folder)
    names += [name for name in unneeded if not _is_part_of_a_framework(name)]
    not_added = {canonicalize_name(name) for name in (*declared, *_PART_OF_EVERY_ENV)}

    packages = []
    for name in dict.fromkeys(names):
        if canonicalize_name(name) in not_added:
            continue
        can_be_carried = not _is_part_of_a_framework(name)
        if name in pip_versions:
            version = pip_versions[name]
            # By its name, a package from a folder or a URL would be replaced by whatever an index has under that name.
            is_from_an_index = name not in env.origins and version != _UNKNOWN_VERSION
            packages.append(AddedPackage(name, version, "pip", can_be_carried and is_from_an_index))
        elif name in env.conda:
            version, _ = env.conda[name]
            packages.append(AddedPackage(name, version, "conda", can_be_carried))
    return packages


def _still_to_carry(packages: Sequence[AddedPackage], env: InstalledEnv, installer: Installer) -> list[AddedPackage]:
    own_packages = [package for package in packages if package.installer == installer]
    return [package for package in own_packages if package.is_still_to_carry(env)]


def _bans(names: Iterable[str], installed: Collection[str]) -> list[str]:
    """Return a constraint that no version meets for each of these packages that is not installed."""
    return [f"{name}<0" for name in names if name not in installed]


def carry_conda_packages(session: Session, solver: Solver, prefix: str, packages: Sequence[AddedPackage]) -> None:
    """Install each at its old version, or else at any. None may move a package that is there, or bring a framework."""
    for at_old_version in (True, False):
        env = read_env(session, prefix)
        lacking = _still_to_carry(packages, env, "conda")
        if not lacking:
            return
        constraints = [f"{name}={version}={build}" for name, (version, build) in env.conda.items()]
        for framework in definitions():
            constraints += _bans(framework.conda_names, env.conda)
        specs = [package.pin if at_old_version else package.name for package in lacking]
        replace(solver, constraints=constraints).install(session, "install", prefix, specs=[], optional=specs)


def carry_pip_packages(session: Session, prefix: str, packages: Sequence[AddedPackage]) -> None:
    """Install each at its old version, if that has a wheel for the new env and moves no other package."""
    env = read_env(session, prefix)
    lacking = _still_to_carry(packages, env, "pip")
    if not lacking:
        return
    constraints = [f"{name}=={version}" for name, version in env.pip.items() if version != _UNKNOWN_VERSION]
    for framework in definitions():
        constraints += _bans(framework.pip_names, env.pip)

    with confined_to(session, prefix) as confinement:
        constraints_file = f"{confinement['TMPDIR']}/constraints.txt"
        session.call(remote.files.write, path=constraints_file, content=encode("\n".join(constraints).encode()))
        variables = QUIET_VARIABLES | SLOW_NETWORK_VARIABLES | confinement
        pip = PipRun(session, [f"{prefix}/bin/python", "-m", "pip"], variables)
        for package in lacking:
            with suppress(CommandFailed):  # the caller names what is still lacking
                pip("install", "--only-binary", ":all:", "--constraint", constraints_file, package.pin)
