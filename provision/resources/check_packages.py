"""Whether an env has the packages that were asked for, with all that they need. Pure."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from provision.facts.parsers import installed_env, missing_conda_dependencies, with_needs
from provision.model import pip_spec
from provision.model.change import Finding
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


def _unmet_pip(specs: Sequence[str], env: InstalledEnv) -> Iterator[tuple[str, str]]:
    for text in specs:
        name = pip_spec.name_of(text)
        if name is None or pip_spec.is_installed(text, env):
            continue
        if name not in env.pip:
            yield name, f"{name} is not installed"
        elif "://" not in text:  # an old pip does not record where a package came from
            yield name, f"{name} is {env.pip[name]}, and {text} is asked for"


def package_findings(asked: Mapping[str, Any], found: dict[str, Any], title: str) -> list[Finding]:
    """`asked` is the `packages` argument of a check, and `found` is what `env_with_needs` gave."""
    if found["listing"] is None:
        return [Finding("failed", f"there is no env at {asked['prefix']}", title)]
    env = with_needs(installed_env(found["listing"]), found["python"])
    faults = [*_unmet_conda(asked["conda"], env), *_unmet_pip(asked["pip"], env)]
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
    return findings or [Finding("ok", "its packages have the versions asked for, and their dependencies", title)]
