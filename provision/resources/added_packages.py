"""The packages that people have added to an env, and carrying them into the env that replaces it."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from packaging.utils import canonicalize_name

from provision.facts.parsers import installed_env, python_packages, requested_packages
from provision.model.facts import InstalledEnv
from provision.model.frameworks import COMPANIONS, CONDA_NAMES, PIP_NAMES, framework_of
from provision.remote.wire import encode
from provision.resources.conda_run import Solver
from provision.resources.pip_run import PATIENT, QUIET, PipRun, confined_to
from provision.transport.session import CommandFailed, Session

_PART_OF_EVERY_ENV = ("python", "pip", "setuptools", "wheel")
# These belong to one build of a framework, and the inventory alone decides which build the new env has.
_PART_OF_A_FRAMEWORK = re.compile(r"pytorch-(cuda|mutex)|cpuonly|cudatoolkit|cudnn|cuda-?(\d+|version)|mkl|triton")


@dataclass(frozen=True)
class AddedPackage:
    name: str
    version: str
    installer: str  # conda or pip
    can_be_carried: bool

    def __str__(self) -> str:
        version = "" if self.version == "0" else f" {self.version}"
        return f"{self.name}{version} ({self.installer})"

    def is_in(self, env: InstalledEnv) -> bool:
        return self.name in env.conda or self.name in env.pip


def _is_part_of_a_framework(name: str) -> bool:
    return bool(framework_of(name) or name in COMPANIONS or _PART_OF_A_FRAMEWORK.fullmatch(name))


def added_packages(session: Session, folder: str, declared: Collection[str]) -> list[AddedPackage]:
    """Return the packages that someone asked for or that nothing needs, other than the declared ones."""
    listing = session.do("environment", prefix=folder)
    if not listing:
        return []
    env = installed_env(listing)
    found = session.do("requested_packages", prefix=folder)
    from_pip = python_packages(found["pip"])
    # An env that was made from a lock has no history of who asked for what.
    unneeded = session.do("unneeded_conda_packages", prefix=folder)
    names = [*requested_packages(found, env), *(name for name in unneeded if not _is_part_of_a_framework(name))]
    passed_over = {canonicalize_name(name) for name in (*declared, *_PART_OF_EVERY_ENV)}

    packages = []
    for name in dict.fromkeys(names):
        if canonicalize_name(name) in passed_over:
            continue
        can_be_carried = not _is_part_of_a_framework(name)
        if name in from_pip:
            # By its name, a package from a folder or a URL would be replaced by whatever an index has under that name.
            is_from_an_index = name not in env.origins and from_pip[name] != "0"
            packages.append(AddedPackage(name, from_pip[name], "pip", can_be_carried and is_from_an_index))
        elif name in env.conda:
            packages.append(AddedPackage(name, env.conda[name][0], "conda", can_be_carried))
    return packages


def _read(session: Session, prefix: str) -> InstalledEnv:
    return installed_env(session.do("environment", prefix=prefix))


def _still_lacking(packages: Sequence[AddedPackage], env: InstalledEnv, installer: str) -> list[AddedPackage]:
    return [each for each in packages if each.installer == installer and each.can_be_carried and not each.is_in(env)]


def carry_conda_packages(session: Session, solver: Solver, prefix: str, packages: Sequence[AddedPackage]) -> None:
    """Install each at its old version, or else at any. None may move a package that is there, or bring a framework."""
    for keeps_version in (True, False):
        env = _read(session, prefix)
        lacking = _still_lacking(packages, env, "conda")
        if not lacking:
            return
        held = [f"{name}={version}={build}" for name, (version, build) in env.conda.items()]
        barred = [f"{name}<0" for names in CONDA_NAMES.values() for name in names if name not in env.conda]
        specs = [f"{each.name}=={each.version}" if keeps_version else each.name for each in lacking]
        replace(solver, constraints=[*held, *barred]).install(session, "install", prefix, [], specs)


def carry_pip_packages(session: Session, prefix: str, packages: Sequence[AddedPackage]) -> None:
    """Install each at its old version, if that has a wheel for the new env and moves no other package."""
    env = _read(session, prefix)
    specs = [f"{each.name}=={each.version}" for each in _still_lacking(packages, env, "pip")]
    if not specs:
        return
    held = [f"{name}=={version}" for name, version in env.pip.items() if version != "0"]
    barred = [f"{name}<0" for names in PIP_NAMES.values() for name in names if name not in env.pip]
    with confined_to(session, prefix) as confinement:
        constraints = f"{confinement['TMPDIR']}/constraints.txt"
        session.do("write", path=constraints, content=encode("\n".join([*held, *barred]).encode()))
        pip = PipRun(session, [f"{prefix}/bin/python", "-m", "pip"], QUIET | PATIENT | confinement, None, None, ())
        for spec in specs:
            with suppress(CommandFailed):  # the caller names what is still lacking
                pip("install", "--only-binary", ":all:", "--constraint", constraints, spec)
