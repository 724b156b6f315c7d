"""pip's requirements, far enough to tell from an env's metadata whether one is met."""

from functools import cache
from urllib.parse import parse_qs, unquote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from provision.model.facts import InstalledEnv
from provision.model.secrets import without_credentials
from provision.model.versions import cut

_LINUX = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix", "extra": ""}
_CPYTHON = {"implementation_name": "cpython", "platform_python_implementation": "CPython"}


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


def applies(requirement: Requirement, python: str | None, arch: str = "x86_64") -> bool:
    """Whether its marker holds on a host, whatever the controller is."""
    versions = {"python_version": cut(python, 2), "python_full_version": python} if python else {}
    return not requirement.marker or requirement.marker.evaluate(
        _LINUX | _CPYTHON | versions | {"platform_machine": arch}
    )


def origin(url: str) -> str:
    """A URL as pip records it in direct_url.json: with its revision and subfolder, without credentials."""
    address, _, fragment = url.partition("#")
    folder = parse_qs(fragment).get("subdirectory", [""])[0]
    return unquote(without_credentials(address)) + f"#{folder}" * bool(folder)


def is_met(spec: str, env: InstalledEnv) -> bool:
    requirement = parse(spec)
    if requirement is None:
        return origin(spec) in env.origins.values()
    if not applies(requirement, env.python, env.arch):
        return True
    name = canonicalize_name(requirement.name)
    version = env.pip.get(name)
    if version is not None and requirement.url:
        return env.origins.get(name) == origin(requirement.url)
    if version is None or not requirement.specifier:
        return version is not None
    try:
        return requirement.specifier.contains(version, prereleases=True)
    except ValueError:
        return False
