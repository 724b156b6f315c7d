"""Makes up the facts of a host from the card and the system that `provision resolve` is given."""

import re
from dataclasses import replace

from provision.model.errors import Place, bad_input
from provision.model.facts import Facts, InstalledDriver
from provision.model.settings import AUTO, UNMANAGED, Settings
from provision.model.versions import Version
from provision.stack.nvidia.card_names import find_gpu
from provision.stack.nvidia.cards import identify
from provision.stack.own_rows import FILE_NAME
from provision.stack.resolve import on_release
from provision.stack.tables import Tables

_CODENAMES = {
    "xenial": "16.04",
    "bionic": "18.04",
    "focal": "20.04",
    "jammy": "22.04",
    "noble": "24.04",
    "resolute": "26.04",
}
# What is dropped from a system's name, so that `Ubuntu 22.04 LTS` becomes `ubuntu22.04`.
_IGNORED_IN_NAME = re.compile(r"[\s_:-]|lts")
_WINDOWS = re.compile(r"win(dows)?(\d+|server\d*)?")
# Matches `ubuntu22.04`, `22.04.3`, `2204`, `22` and `jammy`.
_UBUNTU = re.compile(r"(?:ubuntu)?(?:(?P<year>\d\d)(?:\.?(?P<month>\d\d)(?:\.\d+)?)?|(?P<codename>[a-z]+))")
_FIRST_BRANCH_OPEN_BY_DEFAULT = 560


def _ubuntu_release(name: str) -> str | None:
    match = _UBUNTU.fullmatch(name)
    if not match:
        return None
    if match["codename"]:
        return _CODENAMES.get(match["codename"])
    return f"{match['year']}.{match['month'] or '04'}"


def _on_system(facts: Facts, system: str, tables: Tables) -> Facts:
    name = _IGNORED_IN_NAME.sub("", system.lower())
    if _WINDOWS.fullmatch(name):
        return replace(facts, distribution="windows")
    release = _ubuntu_release(name)
    if not release or not tables.row("ubuntu", "releases", release=release):
        known = ", ".join(f"ubuntu{row['release']}" for row in tables.get("ubuntu", "releases"))
        hint = f"use one of: {known}, windows; or add the release in {FILE_NAME}"
        raise bad_input(f"the tables do not know the system `{system}`", Place("--os"), hint)
    return on_release(facts, tables, release)


def _releases_with_driver(version: str, tables: Tables) -> list[str]:
    """Return the Ubuntu releases that can install the driver's branch, from NVIDIA or from Ubuntu."""
    branch = Version(version).series(1)
    releases = []
    for row in tables.get("ubuntu", "releases"):
        if branch in row["nvidia"] or branch in row["distro"]:
            releases.append(row["release"])
    return releases


def _has_open_modules(facts: Facts, version: str, tables: Tables) -> bool:
    """Return whether this driver, on these cards, would have been installed with the open kernel modules."""
    support = {identify(tables, gpu).open_modules for gpu in facts.gpus}
    if "required" in support:
        return True
    if "impossible" in support:
        return False
    return Version(version).major >= _FIRST_BRANCH_OPEN_BY_DEFAULT


def _with_given_driver(facts: Facts, version: str, tables: Tables) -> Facts:
    """Take a driver to be installed already if its branch exists, but this Ubuntu cannot install it."""
    if version in (AUTO, UNMANAGED) or facts.release is None:
        return facts
    releases = _releases_with_driver(version, tables)
    if not releases or facts.release in releases:
        return facts
    if _has_open_modules(facts, version, tables):
        return replace(facts, driver=InstalledDriver(version, "open", "nvidia"))
    return replace(facts, driver=InstalledDriver(version, "proprietary", "nvidia"))


def imagined_host(cards: list[str], system: str, settings: Settings, tables: Tables) -> Facts:
    """Return the facts of a bare host with these cards and this system."""
    facts = Facts()
    if settings.gpu == AUTO:
        facts = Facts(gpus=tuple(find_gpu(tables, card, Place("--gpu")) for card in cards))
    facts = _on_system(facts, system, tables)
    return _with_given_driver(facts, settings.driver.version, tables)
