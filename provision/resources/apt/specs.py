"""Packages as apt-get's command line names them: `name` or `name=version` to install one, and `name-` to remove it."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from provision.model.facts import Package
from provision.resources.apt.versions import is_at_least

_NATIVE_ARCHITECTURE = re.compile(r":(amd64|arm64)")
_VERSION_OR_REMOVAL_MARK = re.compile(r">?=.*|-$")


def package_in(spec: str) -> str:
    """Return the name in `name`, `name=version`, `name>=version` or `name-`."""
    return _VERSION_OR_REMOVAL_MARK.sub("", spec)


def literal_start(name: str) -> str:
    """Return `libyaml` for `libyaml*`."""
    return re.split(r"[*?\[]", name)[0]


def is_pattern(spec: str) -> bool:
    """Return whether the spec's name, as opposed to its version, is a pattern."""
    return literal_start(package_in(spec)) != package_in(spec)


def is_removal(spec: str) -> bool:
    return spec.endswith("-")


def without_removals(specs: Iterable[str]) -> list[str]:
    return [spec for spec in specs if not is_removal(spec)]


def as_specs(versions: Mapping[str, str]) -> tuple[str, ...]:
    """Return `name=version` for each package, in the order of the names."""
    return tuple(f"{name}={version}" for name, version in sorted(versions.items()))


def without_native_architecture(spec: str) -> str:
    """Drop `:amd64` or `:arm64`, since only the packages of a foreign architecture are known by such a name."""
    return _NATIVE_ARCHITECTURE.sub("", spec)


def without_epoch(version: str) -> str:
    """Return `2.3-1` for `1:2.3-1`."""
    return version.rpartition(":")[2]


def is_installed(spec: str, packages: Mapping[str, Package]) -> bool:
    """Return whether a package is fully installed at a version that fits, or another package provides it.

    The spec's version may be a pattern, or several with `|` between them. It may leave out the epoch.
    """
    spec = without_native_architecture(spec)
    name, patterns = package_in(spec), spec.partition("=")[2]
    package = packages.get(name)
    if package is None:
        if patterns:
            return False
        return any(other.installed and name in other.provides for other in packages.values())
    if not package.installed:
        return False
    if not patterns:
        return True
    if ">=" in spec:
        return is_at_least(package.version, patterns)
    for pattern in patterns.split("|"):
        if fnmatchcase(package.version, pattern) or fnmatchcase(without_epoch(package.version), pattern):
            return True
    return False
