"""Whether an env has the packages that were asked for, with all that they need. Pure."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from packaging.utils import canonicalize_name

from provision.facts.parsers import (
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

INCOMPLETE_LOCK_HINT = (
    "restore the lock from version control, or name what it lacks in the env's `conda` or `pip` list. "
    "If a host is right as it is, `provision lock` records that"
)


def _unmet_conda(specs: Sequence[str], env: InstalledEnv) -> Iterator[tuple[str, str]]:
    for text in specs:
        spec = CondaSpec.parse(text)
        if spec.name not in env.conda:
            yield spec.name, f"{spec.name} is not installed"
        elif not spec.met_by(env.conda):
            yield spec.name, f"{spec.name} is {' '.join(env.conda[spec.name])}, and {text} is asked for"
        elif channel := spec.other_channel_in(env):
            yield spec.name, f"{spec.name} is from {channel}, and {text} is asked for"


def _replaced_by_pip(asked: Mapping[str, Any], env: InstalledEnv, folders: Iterable[str]) -> Iterator[tuple[str, str]]:
    """conda's records go on naming the version that it installed, so the packages' metadata folders are asked."""
    # A package has two folders where conda has installed it over pip's.
    copies = defaultdict(list)
    for folder in folders:
        for name, version in python_packages([folder]).items():
            copies[name].append(replace(env, pip={name: version}))

    for limit in limits_for_pip(asked["conda"], [*asked["frameworks"], *asked["pip"]], env):
        if any(pip_spec.is_installed(str(limit), copy) for copy in copies[limit.name]):
            continue
        if limit.name in env.pip:
            fault = f"pip has replaced {limit.name} with {env.pip[limit.name]}, and {limit.conda_spec} is asked for"
        else:
            fault = f"pip has removed {limit.name}, and {limit.conda_spec} is asked for"
        yield limit.name, f"{fault}; run `pip install '{limit}'` in the env, and then `provision lock`"


def _unmet_pip(specs: Sequence[str], env: InstalledEnv) -> Iterator[tuple[str, str]]:
    for text in specs:
        name = pip_spec.name_of(text)
        if name is None or pip_spec.is_installed(text, env):
            continue
        if name not in env.pip:
            yield name, f"{name} is not installed"
        elif "://" not in text:  # an old pip does not record where a package came from
            yield name, f"{name} is {env.pip[name]}, and {text} is asked for"


def _emptied(asked: Mapping[str, Any], env: InstalledEnv, folders: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield the packages that are needed, and whose records have outlived their files."""
    emptied = python_packages(folders)
    for package, record in env.conda_records.items():
        # A conda package's metadata lists the modules of the machine that built it, which it may have left out.
        if package in (CondaSpec.parse(spec).name for spec in asked["conda"]):
            for name in emptied.keys() & record.python_packages.keys():
                yield name, f"{name} has lost its files; run `conda install --force-reinstall {package}` in the env"

    rest = {name: version for name, version in env.pip.items() if name not in emptied}
    requires = {name: lines for name, lines in (env.requires or {}).items() if name not in emptied}
    needed = set()
    for spec in (*asked["frameworks"], *asked["pip"]):
        missing = pip_spec.missing_dependencies(spec, replace(env, pip=rest, requires=requires))
        needed |= {pip_spec.name_of(spec), *(each.name for each in missing)}
    for name in sorted(emptied.keys() & needed):
        remedy = f"run `pip install --force-reinstall --no-deps {name}=={emptied[name]}` in the env"
        yield name, f"{name} has lost its files; {remedy}"


def _without_effect(asked: Mapping[str, Any], env: InstalledEnv, needs: dict[str, Any]) -> Iterator[str]:
    """Yield what was written and could not take effect, where conda and pip themselves accept that."""
    for limit in limits_for_pip(asked["conda"], [], env):
        is_listed = limit.name in map(pip_spec.name_of, asked["pip"])
        if is_listed and limit.name in env.pip and not pip_spec.is_installed(str(limit), env):
            yield f"{limit.conda_spec} is overruled by the `pip` list, which gives {limit.name} {env.pip[limit.name]}"
    extras = {name: package["extras"] for folder, package in needs.items() for name in python_packages([folder])}
    for requirement in filter(None, map(pip_spec.parse, asked["pip"])):
        name = canonicalize_name(requirement.name)
        if (known := extras.get(name)) is None:
            continue
        for extra in sorted(requirement.extras):
            if canonicalize_name(extra) not in map(canonicalize_name, known):
                yield f"{name} {env.pip.get(name)} has no extra `{extra}`, so nothing was installed for that"


def package_findings(asked: Mapping[str, Any], found: dict[str, Any], title: str) -> list[Finding]:
    """`asked` is the `packages` argument of a check, and `found` is what `env_with_needs` gave."""
    if found["listing"] is None:
        return [Finding("failed", f"there is no env at {asked['prefix']}", title)]
    env = with_needs(installed_env(found["listing"]), found["python"])
    env = with_conda_records(env, found["conda"])
    faults = [*_unmet_conda(asked["conda"], env), *_unmet_pip(asked["pip"], env)]
    faults += _replaced_by_pip(asked, env, found["listing"]["pip"])
    faults += _emptied(asked, env, found["without_code"])
    lacking = missing_conda_dependencies(found["conda"])
    for spec in (*asked["frameworks"], *asked["pip"]):
        lacking += pip_spec.missing_dependencies(spec, env)
    for each in dict.fromkeys(lacking):
        if each.name not in asked["without"]:
            faults.append((each.name, f"{each.needed_by} needs {each.requirement}, which is not installed"))

    findings = []
    for name, fault in faults:
        if asked["locked"] and name not in (*asked["locked"], *env.pip, *env.conda):
            fault = f"the lock is incomplete: {fault}; {INCOMPLETE_LOCK_HINT}"
        findings.append(Finding("failed", fault, title))
    if findings:
        return findings
    exceptions = [Finding("skipped", text, title) for text in _without_effect(asked, env, found["python"])]
    subject = "its other packages" if exceptions else "its packages"
    return [*exceptions, Finding("ok", f"{subject} have the versions asked for, and their dependencies", title)]
