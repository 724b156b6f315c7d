"""Reads other tools' locks: uv.lock, which pins what its pyproject.toml asks for, and pylock.toml."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from provision.inventory.envfiles.listing import Line, Listing
from provision.inventory.envfiles.pyproject_file import read_toml
from provision.inventory.envfiles.requirements_file import RequirementsReader
from provision.inventory.text import read_text, shown
from provision.model import pip_spec
from provision.model.errors import InputError, Place, bad_input
from provision.model.projects import FileSpec
from provision.model.wheels import PYTHONS

# uv marks a choice between conflicting extras with a term such as `extra != 'extra-5-paper-cpu'`.
_EXTRA_TERM = re.compile(r"extra [!=]= '[^']*'")
# In pylock.toml, `'gui' in extras` or `"dev" in dependency_groups`.
_MEMBER_TERM = re.compile(r"""["']([\w.-]+)["'] (not )?in (extras|dependency_groups)""")
_TRUE = "os_name == 'posix'"
_FALSE = "os_name != 'posix'"
_NAME_LINE = re.compile(r"""name\s*=\s*["']([^"']+)""")


def is_pylock(path: Path) -> bool:
    return bool(re.fullmatch(r"pylock(\.[^.]+)?\.toml", path.name))


def _damaged(path: Path) -> InputError:
    return bad_input("this lock is damaged, or in a newer format", Place(shown(path)), "have its tool write it again")


def _pin(listing: Listing, package: dict[str, Any], digests: list[str]) -> None:
    name = canonicalize_name(package["name"])
    version, _, build = package["version"].partition("+")
    listing.locked_versions.setdefault(name, []).append(version)
    if not build:  # a host may get another build than the lock's, which is another file
        listing.locked_digests.setdefault(f"{name}=={version}", []).extend(digests)


def _is_for_linux(package: dict[str, Any]) -> bool:
    """Return whether an entry of uv.lock is used on Linux. The lock may have a package at several versions."""
    for marker in package.get("resolution-markers", [_TRUE]):
        requirement = pip_spec.parse(f"a ; {_EXTRA_TERM.sub(_TRUE, marker)}")
        if requirement is None or any(pip_spec.applies(requirement, python) for python in PYTHONS):
            return True
    return False


def _pin_commit(listing: Listing, name: str, locked_url: str) -> None:
    """Put the lock's commit in a git requirement. uv writes the source as `URL?branch=main#COMMIT`."""
    address, _, commit = locked_url.partition("#")
    for index, line in enumerate(listing.pip):
        requirement = pip_spec.parse(line.text)
        if requirement and requirement.url and pip_spec.name_of(line.text) == name:
            _, hash_sign, fragment = requirement.url.partition("#")
            url = f"git+{address.partition('?')[0]}@{commit}{hash_sign}{fragment}"
            listing.pip[index] = replace(line, text=line.text.replace(requirement.url, url))


def read_uv_lock(listing: Listing, path: Path) -> None:
    """Add the lock's versions to a listing that has the project's requirements."""
    lock = read_toml(path)
    try:
        if lock["version"] != 1:
            raise _damaged(path)
        for package in filter(_is_for_linux, lock.get("package", [])):
            if "git" in package["source"]:
                _pin_commit(listing, canonicalize_name(package["name"]), package["source"]["git"])
            elif "registry" in package["source"]:
                files = [*package.get("wheels", []), package.get("sdist", {})]
                _pin(listing, package, [file["hash"].removeprefix("sha256:") for file in files if "hash" in file])
    except (KeyError, TypeError, AttributeError):
        raise _damaged(path) from None


def _plain_marker(marker: str, chosen: dict[str, list[str]]) -> str:
    """Return a marker with its terms about extras and groups decided, since pip knows no such terms."""

    def decided(term: re.Match[str]) -> str:
        name, negation, kind = term.groups()
        is_chosen = canonicalize_name(name) in map(canonicalize_name, chosen[kind])
        return _TRUE if is_chosen != bool(negation) else _FALSE

    return _MEMBER_TERM.sub(decided, marker)


def _pylock_requirement(package: dict[str, Any]) -> str:
    name = package["name"]
    if vcs := package.get("vcs"):
        subfolder = f"#subdirectory={vcs['subdirectory']}" if "subdirectory" in vcs else ""
        return f"{name} @ {vcs['type']}+{vcs['url']}@{vcs['commit-id']}{subfolder}"
    if archive := package.get("archive"):
        digest = f"#sha256={archive['hashes']['sha256']}" if "sha256" in archive["hashes"] else ""
        return f"{name} @ {archive.get('url') or archive['path']}{digest}"
    return f"{name}=={package['version']}"


def _add_pylock_package(reader: RequirementsReader, package: dict[str, Any], marker: str, place: Place) -> None:
    if directory := package.get("directory"):
        replace(reader, is_editable=directory.get("editable", False)).read_line(Line(f"./{directory['path']}", place))
        return
    text = _pylock_requirement(package)
    reader.read_line(Line(f"{text} ; {marker}" if marker else text, place))
    files = [*package.get("wheels", []), *filter(None, [package.get("sdist")])]
    if files:
        _pin(reader.listing, package, [file["hashes"]["sha256"] for file in files if "sha256" in file["hashes"]])
    if package.get("index", "https://pypi.org/simple").rstrip("/") != "https://pypi.org/simple":
        reader.read_line(Line(f"--extra-index-url {package['index']}", place))


def read_pylock(reader: RequirementsReader, path: Path, choice: FileSpec) -> None:
    lock = read_toml(path)
    line_numbers = {}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if found := _NAME_LINE.match(line):
            line_numbers[found[1]] = number
    try:
        if not lock["lock-version"].startswith("1."):
            raise _damaged(path)
        chosen = {"extras": [*choice.extras], "dependency_groups": [*choice.groups, *lock.get("default-groups", [])]}
        if "requires-python" in lock:
            reader.listing.python_limits.append(Line(lock["requires-python"], Place(shown(path), 1)))
        for package in lock["packages"]:
            place = Place(shown(path), line_numbers.get(package["name"], 1))
            _add_pylock_package(reader, package, _plain_marker(package.get("marker", ""), chosen), place)
    except (KeyError, TypeError, AttributeError):
        raise _damaged(path) from None
