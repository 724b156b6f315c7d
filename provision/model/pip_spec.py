"""pip's requirements, far enough to tell from an env's metadata whether one is met."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from urllib.parse import parse_qs, unquote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from provision.model.facts import InstalledEnv, MissingDependency
from provision.model.secrets import without_credentials
from provision.model.versions import cut

_LINUX = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix", "extra": ""}
_CPYTHON = {"implementation_name": "cpython", "platform_python_implementation": "CPython"}

_UNKNOWN_OF_A_HOST = re.compile(r"platform_release|platform_version|implementation_version")


@cache
def parse(spec: str) -> Requirement | None:
    """None for a bare URL or path: only pip can tell what it holds."""
    try:
        return None if spec.endswith((".whl", ".tar.gz", ".zip")) and "@" not in spec else Requirement(spec)
    except InvalidRequirement:
        return None


def name_of(spec: str) -> str | None:
    requirement = parse(spec)
    return canonicalize_name(requirement.name) if requirement else None


def key_of(spec: str) -> str:
    """Return the package's name, or the URL of a requirement that gives no name."""
    return name_of(spec) or spec


def is_pinned(spec: str) -> bool:
    """Whether it names one version, or one file."""
    requirement = parse(spec)
    if requirement is None or requirement.url:
        return True
    return any(clause.operator in ("==", "===") and "*" not in clause.version for clause in requirement.specifier)


def applies(requirement: Requirement, python: str | None, arch: str = "x86_64", extra: str = "") -> bool:
    """Whether its marker holds on a host, whatever the controller is."""
    versions = {"python_version": cut(python, 2), "python_full_version": python} if python else {}
    return not requirement.marker or requirement.marker.evaluate(
        _LINUX | _CPYTHON | versions | {"platform_machine": arch, "extra": extra}
    )


def can_both_hold(one: SpecifierSet, other: SpecifierSet) -> bool:
    """Whether any version meets both. Two ranges that meet do so at, or just above, one of their bounds."""
    both, candidates = one & other, ["0"]
    for clause in both:
        bound = clause.version.removesuffix(".*")
        release = re.match(r"[\d!.]*", bound)
        candidates += [bound, f"{release[0].rstrip('.') if release else 0}.0.0.1"]
    for candidate in candidates:
        with suppress(ValueError):
            if both.contains(candidate, prereleases=True):
                return True
    return False


def origin(url: str) -> str:
    """A URL as pip records it in direct_url.json: with its revision and subfolder, without credentials."""
    address, _, fragment = url.partition("#")
    folder = parse_qs(fragment).get("subdirectory", [""])[0]
    return unquote(without_credentials(address)) + f"#{folder}" * bool(folder)


def _admits(requirement: Requirement, version: str) -> bool:
    try:
        return not requirement.specifier or requirement.specifier.contains(version, prereleases=True)
    except ValueError:
        return False


def is_installed(spec: str, env: InstalledEnv) -> bool:
    """Whether the env has the package itself, as it is asked for."""
    requirement = parse(spec)
    if requirement is None:
        return origin(spec) in env.origins.values()
    if not applies(requirement, env.python, env.arch):
        return True
    name = canonicalize_name(requirement.name)
    if name not in env.pip:
        return False
    if requirement.url:
        return env.origins.get(name) == origin(requirement.url)
    return _admits(requirement, env.pip[name])


def is_for_an_extra(requirement: str) -> bool:
    return "extra" in requirement.partition(";")[2]


def _dependencies(name: str, extra: str, env: InstalledEnv) -> Iterator[Requirement]:
    """Yield what one extra of a package adds for certain; the extra "" stands for the package alone."""
    pythons = [env.python]
    if env.python and env.python.count(".") < 2:  # a virtualenv shows no more than its minor version
        pythons = [f"{env.python}.0", f"{env.python}.99"]
    for line in (env.requires or {}).get(name, ()):
        if is_for_an_extra(line) != bool(extra) or _UNKNOWN_OF_A_HOST.search(line):
            continue
        requirement = parse(line)
        if requirement and all(applies(requirement, python, env.arch, extra) for python in pythons):
            yield requirement


def missing_dependencies(spec: str, env: InstalledEnv) -> list[MissingDependency]:
    """Return what pip would add for a requirement whose own package is installed.

    Versions count for what its own extras name. Further down, a version that someone moved by hand may stay.
    """
    root = parse(spec)
    if root is None or env.requires is None or not applies(root, env.python, env.arch):
        return []
    root_name, missing = canonicalize_name(root.name), []
    waiting = [(str(root_name), extra) for extra in ("", *sorted(root.extras))]
    seen = set(waiting)
    while waiting:
        parent, extra = waiting.pop()
        for requirement in _dependencies(parent, extra, env):
            name = str(canonicalize_name(requirement.name))
            is_there = name in env.pip or name in env.requires
            if extra and parent == root_name and name in env.pip:
                is_there = _admits(requirement, env.pip[name])
            if not is_there:
                needed_by = f"{parent}[{extra}]" if extra else parent
                missing.append(MissingDependency(name, f"{name}{requirement.specifier}", needed_by))
                continue
            further = {(name, each) for each in ("", *requirement.extras)} - seen
            seen |= further
            waiting += sorted(further)
    return missing


def is_met(spec: str, env: InstalledEnv) -> bool:
    """Whether pip would have nothing to add, as far as the env has been read."""
    return is_installed(spec, env) and not missing_dependencies(spec, env)
