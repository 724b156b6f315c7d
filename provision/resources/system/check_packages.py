"""Checks that an env has the packages that were asked for, with all that they need. Nothing here calls the host."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from packaging.utils import canonicalize_name

from provision.facts.envs import (
    installed_env,
    missing_conda_dependencies,
    python_packages,
    with_conda_records,
    with_needs,
)
from provision.model import pip_spec
from provision.model.change import Finding
from provision.model.conda_in_pip import limits_for_pip
from provision.model.conda_spec import CondaSpec
from provision.model.facts import InstalledEnv
from provision.resources.vanished import INCOMPLETE_LOCK_HINT
from provision.stack.frameworks.registry import framework_packages


class _Wanted(NamedTuple):
    """The `packages` argument of a check."""

    conda: Sequence[str]  # specs
    pip: Sequence[str]  # requirements
    frameworks: Sequence[str]  # requirements, of which only the dependencies are checked here
    without: Sequence[str]  # the names of dependencies that may be missing
    locked: Sequence[str] | None  # the names in the env's lock

    @property
    def requirements(self) -> list[str]:
        return [*self.frameworks, *self.pip]


class _Fault(NamedTuple):
    package: str
    text: str


def _unmet_conda_specs(wanted: _Wanted, env: InstalledEnv) -> list[_Fault]:
    faults = []
    for text in wanted.conda:
        spec = CondaSpec.parse(text)
        name = spec.name
        if name not in env.conda:
            faults.append(_Fault(name, f"{name} is not installed"))
        elif not spec.met_by(env.conda):
            version, build = env.conda[name]
            faults.append(_Fault(name, f"{name} is {version} {build}, and {text} is asked for"))
        elif channel := spec.other_channel_in(env, framework_packages()):
            faults.append(_Fault(name, f"{name} is from {channel}, and {text} is asked for"))
    return faults


def _unmet_pip_specs(wanted: _Wanted, env: InstalledEnv) -> list[_Fault]:
    faults = []
    for spec in wanted.pip:
        name = pip_spec.name_of(spec)
        if name is None or pip_spec.is_installed(spec, env):
            continue
        if name not in env.pip:
            faults.append(_Fault(name, f"{name} is not installed"))
        elif "://" not in spec:  # an old pip does not record where a package came from
            faults.append(_Fault(name, f"{name} is {env.pip[name]}, and {spec} is asked for"))
    return faults


def _replaced_by_pip(wanted: _Wanted, env: InstalledEnv, metadata_folders: Iterable[str]) -> list[_Fault]:
    """Return the packages of the `conda` list that pip has replaced with another version, or removed.

    conda's records go on naming the version that it installed, so this goes by the packages' metadata folders.
    """
    # A package has two folders where conda has installed it over pip's.
    versions_of = defaultdict(list)
    for folder in metadata_folders:
        for name, version in python_packages([folder]).items():
            versions_of[name].append(version)

    faults = []
    for limit in limits_for_pip(wanted.conda, wanted.requirements, env):
        name = limit.name
        envs_with_one_copy = [replace(env, pip={name: version}) for version in versions_of[name]]
        if any(pip_spec.is_installed(str(limit), candidate) for candidate in envs_with_one_copy):
            continue
        happened = f"replaced {name} with {env.pip[name]}" if name in env.pip else f"removed {name}"
        remedy = f"run `pip install '{limit}'` in the env, and then `provision lock`"
        faults.append(_Fault(name, f"pip has {happened}, and {limit.conda_spec} is asked for; {remedy}"))
    return faults


def _conda_packages_without_files(wanted: _Wanted, env: InstalledEnv, emptied: dict[str, str]) -> list[_Fault]:
    """Return the packages of the `conda` list that are among the `emptied`, whose records have outlived their files."""
    # Only those that were asked for count. A conda package's metadata lists the modules of the machine that built it,
    # and the package may have left them out.
    listed = {CondaSpec.parse(spec).name for spec in wanted.conda}
    faults = []
    for package, record in env.conda_records.items():
        if package not in listed:
            continue
        for name in sorted(emptied.keys() & record.python_packages.keys()):
            remedy = f"run `conda install --force-reinstall {package}` in the env"
            faults.append(_Fault(name, f"{name} has lost its files; {remedy}"))
    return faults


def _pip_packages_without_files(wanted: _Wanted, env: InstalledEnv, emptied: dict[str, str]) -> list[_Fault]:
    """Return those of the `emptied` packages that pip's requirements name or depend on."""
    # To learn which of them are needed, look at what would be missing if they were not installed.
    versions = {name: version for name, version in env.pip.items() if name not in emptied}
    requires = {name: lines for name, lines in (env.requires or {}).items() if name not in emptied}
    env_without_them = replace(env, pip=versions, requires=requires)
    needed = set()
    for spec in wanted.requirements:
        needed.add(pip_spec.name_of(spec))
        needed.update(dependency.name for dependency in pip_spec.missing_dependencies(spec, env_without_them))

    faults = []
    for name in sorted(emptied.keys() & needed):
        remedy = f"run `pip install --force-reinstall --no-deps {name}=={emptied[name]}` in the env"
        faults.append(_Fault(name, f"{name} has lost its files; {remedy}"))
    return faults


def _missing_dependencies(wanted: _Wanted, env: InstalledEnv, conda_needs: dict[str, Any]) -> list[_Fault]:
    missing = missing_conda_dependencies(conda_needs)
    for spec in wanted.requirements:
        missing += pip_spec.missing_dependencies(spec, env)
    faults = []
    for dependency in dict.fromkeys(missing):
        if dependency.name not in wanted.without:
            text = f"{dependency.needed_by} needs {dependency.requirement}, which is not installed"
            faults.append(_Fault(dependency.name, text))
    return faults


def _overruled_conda_specs(wanted: _Wanted, env: InstalledEnv) -> list[str]:
    """Return a note for each spec of the `conda` list that the `pip` list has overruled."""
    in_pip_list = {pip_spec.name_of(spec) for spec in wanted.pip}
    notes = []
    for limit in limits_for_pip(wanted.conda, [], env):
        name = limit.name
        if name in in_pip_list and name in env.pip and not pip_spec.is_installed(str(limit), env):
            notes.append(f"{limit.conda_spec} is overruled by the `pip` list, which gives {name} {env.pip[name]}")
    return notes


def _unknown_extras(wanted: _Wanted, env: InstalledEnv, python_needs: dict[str, Any]) -> list[str]:
    """Return a note for each extra that was asked for and that its package does not have."""
    extras_of = {}
    for folder, package in python_needs.items():
        for name in python_packages([folder]):
            extras_of[name] = package["extras"]

    notes = []
    for spec in wanted.pip:
        requirement = pip_spec.parse(spec)
        if requirement is None:
            continue
        name = canonicalize_name(requirement.name)
        if extras_of.get(name) is None:  # its metadata does not say
            continue
        known = {canonicalize_name(extra) for extra in extras_of[name]}
        for extra in sorted(requirement.extras):
            if canonicalize_name(extra) not in known:
                notes.append(f"{name} {env.pip.get(name)} has no extra `{extra}`, so nothing was installed for that")
    return notes


def _failure(fault: _Fault, wanted: _Wanted, env: InstalledEnv, title: str) -> Finding:
    is_installed = fault.package in env.pip or fault.package in env.conda
    if wanted.locked and fault.package not in wanted.locked and not is_installed:
        return Finding("failed", f"the lock is incomplete: {fault.text}; {INCOMPLETE_LOCK_HINT}", title)
    return Finding("failed", fault.text, title)


def package_findings(packages: Mapping[str, Any], found: dict[str, Any], title: str) -> list[Finding]:
    """Compare the `packages` argument of a check with what the agent's `env_with_needs` has found."""
    if found["listing"] is None:
        return [Finding("failed", f"there is no env at {packages['prefix']}", title)]
    wanted = _Wanted(
        conda=packages["conda"],
        pip=packages["pip"],
        frameworks=packages["frameworks"],
        without=packages["without"],
        locked=packages["locked"],
    )
    env = with_needs(installed_env(found["listing"]), found["python"])
    env = with_conda_records(env, found["conda"])
    emptied = python_packages(found["without_code"])

    faults = [
        *_unmet_conda_specs(wanted, env),
        *_unmet_pip_specs(wanted, env),
        *_replaced_by_pip(wanted, env, found["listing"]["pip"]),
        *_conda_packages_without_files(wanted, env, emptied),
        *_pip_packages_without_files(wanted, env, emptied),
        *_missing_dependencies(wanted, env, found["conda"]),
    ]
    if faults:
        return [_failure(fault, wanted, env, title) for fault in faults]

    # conda and pip themselves accept these, though what was written has no effect.
    notes = [*_overruled_conda_specs(wanted, env), *_unknown_extras(wanted, env, found["python"])]
    skipped = [Finding("skipped", note, title) for note in notes]
    subject = "its other packages" if notes else "its packages"
    return [*skipped, Finding("ok", f"{subject} have the versions asked for, and their dependencies", title)]
