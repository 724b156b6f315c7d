"""Turns a layout of data/driver_layouts.yaml into the packages of one driver release."""

from dataclasses import dataclass, replace
from string import Template
from typing import Any

from ..sources import data
from . import driver_files
from .debs import UBUNTU_DEVELOPERS, Package
from .driver_files import Build, branch_of

RELATIONS = ("depends", "recommends", "provides", "conflicts", "breaks", "replaces", "excludes")
OPEN_FROM = 515


@dataclass(frozen=True)
class Driver:
    """One packaging of one driver release."""

    release: str  # such as 580.178.04
    version: str  # such as 580.178.04-0ubuntu0.24.04.1
    server: bool = False
    dkms_name: str = "nvidia"
    maintainer: str = UBUNTU_DEVELOPERS

    @property
    def branch(self) -> int:
        return branch_of(self.release)

    @property
    def suffix(self) -> str:
        if self.server:
            return f"{self.branch}-server"
        return str(self.branch)

    @property
    def twin_suffix(self) -> str:
        return replace(self, server=not self.server).suffix

    @property
    def kinds(self) -> list[str]:
        """Return the endings of the names for each kind of kernel module that this branch has."""
        if self.branch >= OPEN_FROM:
            return ["", "-open"]
        return [""]


def any_packaging_of(name: str, release: str) -> list[str]:
    """Return the pair of dependencies with which Ubuntu ties a package to one driver release."""
    return [f"{name} (<= {release}-1)", f"{name} (>= {release})"]


def packages(layout: str, driver: Driver, kinds: list[str]) -> list[Package]:
    by_filename = {}
    for kind in kinds:
        for name, entries in _entries_by_name(layout, driver, kind).items():
            for architecture in _architectures(entries):
                package = _package(name, entries, driver, kind, architecture)
                by_filename[package.filename] = package
    return list(by_filename.values())


def _entries_by_name(layout: str, driver: Driver, kind: str) -> dict[str, list[dict[str, Any]]]:
    grouped: dict[str, list[dict[str, Any]]] = {}
    for entry in data("driver_layouts")[layout]:
        if _applies(entry, driver, kind):
            grouped.setdefault(_fill(entry["name"], driver, kind), []).append(entry)
    return grouped


def _applies(entry: dict[str, Any], driver: Driver, kind: str) -> bool:
    if not entry.get("from", 0) <= driver.branch <= entry.get("to", driver.branch):
        return False
    if "server" in entry and entry["server"] != driver.server:
        return False
    return "open" not in entry or entry["open"] == (kind == "-open")


def _fill(text: str, driver: Driver, kind: str) -> str:
    return Template(text).substitute(B=driver.suffix, OTHER=driver.twin_suffix, K=kind, V=driver.release)


def _setting(entries: list[dict[str, Any]], key: str, default: Any = None) -> Any:
    for entry in entries:
        if key in entry:
            return entry[key]
    return default


def _items(entries: list[dict[str, Any]], key: str) -> list[str]:
    """Return the comma-separated items that all the entries have under `key`, each once."""
    items = []
    for entry in entries:
        for text in entry.get(key, "").split(","):
            item = text.strip()
            if item and item not in items:
                items.append(item)
    return items


def _architectures(entries: list[dict[str, Any]]) -> list[str]:
    if _setting(entries, "i386"):
        return ["amd64", "i386"]
    return [_setting(entries, "architecture", "amd64")]


def _relations(entries: list[dict[str, Any]], key: str, driver: Driver, kind: str) -> list[str]:
    relations = []
    for item in _items(entries, key):
        relation = _fill(item, driver, kind)
        if relation.endswith(" ="):
            relations.append(f"{relation.removesuffix(' =')} (= {driver.version})")
        elif relation.endswith(" ~"):
            relations += any_packaging_of(relation.removesuffix(" ~"), driver.release)
        else:
            relations.append(relation)
    return relations


def _package(name: str, entries: list[dict[str, Any]], driver: Driver, kind: str, architecture: str) -> Package:
    package = Package(
        name,
        _setting(entries, "version", driver.version),
        architecture=architecture,
        maintainer=driver.maintainer,
        source=f"nvidia-graphics-drivers-{driver.suffix}",
    )
    if _setting(entries, "version"):
        package.source = ""
    if _setting(entries, "i386"):
        package.multi_arch = "same"
    package.multi_arch = _setting(entries, "multi_arch", package.multi_arch)

    for key in RELATIONS:
        setattr(package, key, _relations(entries, key, driver, kind))
    if architecture == "i386":
        # apt sees the i386 packages of a flat repository on every host. Only this keeps it from taking them.
        package.depends = ["libc6", *package.depends]
    else:
        package.depends = [*_relations(entries, "amd64_depends", driver, kind), *package.depends]

    build = Build(driver.release, kind, driver.dkms_name, architecture)
    for function in _items(entries, "files"):
        package.files.update(getattr(driver_files, function)(build))
    if _setting(entries, "builds_module"):
        package.scripts = driver_files.dkms_scripts(build)
    if package.scripts or driver_files.BLACKLIST_FILE in package.files:
        package.triggers = ["activate-noawait update-initramfs"]
    return package
