"""Describes a live env as an entry of `envs`. The entry names what was asked for, and the lock has the versions."""

import re
from collections.abc import Iterable
from typing import Any

from provision import remote
from provision.downloads.routes import ANACONDA, CONDA_ORG
from provision.downloads.session import Session
from provision.facts.envs import requested_packages
from provision.lockfile.env_record import EnvRecord
from provision.model.conda_spec import is_gated
from provision.model.lock import Entries
from provision.model.secrets import without_credentials
from provision.model.settings import PIP, FrameworkSpec
from provision.model.versions import Version
from provision.resources.conda.locked import packages_under_tos
from provision.stack.frameworks.installed import installed_build
from provision.stack.frameworks.registry import FRAMEWORKS, definition_of, framework_of, selects_a_build

_NEVER_ASKED_FOR = ("python", "pip", "setuptools", "wheel", "cuda-version")
# A version that an inventory can give for a framework, such as 2.5.1 or 2.5.1+cu124.
_RELEASED_VERSION = re.compile(r"[\d.]+(\+(cpu|cu\d+))?")


def channel_url(package_url: str) -> str:
    """Return a conda package's address without its platform and file name."""
    return package_url.rsplit("/", 2)[0]


def channel_of(package_url: str) -> str:
    """Return the channel of a conda package with this official address."""
    channel = channel_url(package_url)
    if channel.startswith(ANACONDA):
        return "defaults"
    return channel.removeprefix(CONDA_ORG + "/")


def _python_series(record: EnvRecord) -> str:
    return Version(str(record.installed.python)).series(2)


def _first_entry(entries: Entries, names: Iterable[str]) -> dict[str, str] | None:
    for name in names:
        if name in entries:
            return entries[name]
    return None


def _framework_from_pip(entry: dict[str, str], takes_wheel: bool) -> str | None:
    """Return the wheel's address or the version that asks for this package, if an inventory can ask for it."""
    if "url" in entry:
        return entry["url"] if takes_wheel and entry["url"].endswith(".whl") else None
    return entry["version"] if _RELEASED_VERSION.fullmatch(entry["version"]) else None


def _framework_from_conda(record: EnvRecord, name: str, entry: dict[str, str]) -> dict[str, str | None] | None:
    """Return the version and channel that ask for this package, if an inventory can ask for it."""
    channel = channel_of(entry["url"])
    if is_gated(channel):
        return None
    build = installed_build(FrameworkSpec(name, source=channel), record.installed)
    if not build:
        return {"version": None, "source": channel}
    leading_numbers = re.split(r"[^\d.]", build.version)[0].strip(".")
    return {"version": leading_numbers, "source": channel}


def _describe_frameworks(record: EnvRecord, label: str, notes: list[str]) -> dict[str, Any]:
    frameworks = {}
    for name in FRAMEWORKS:
        definition = definition_of(name)
        in_pip = _first_entry(record.locked.pip, definition.pip_names)
        in_conda = _first_entry(record.locked.conda, definition.conda_names)
        value: Any = None
        if in_pip:
            value = _framework_from_pip(in_pip, definition.takes_wheel)
        if in_conda and not value:
            value = _framework_from_conda(record, name, in_conda)
        if value:
            frameworks[name] = value
        elif in_pip or in_conda:
            notes.append(f"{label}: {name} is in the lock alone, so `verify` does not run it")
    return frameworks


def implied_packages(frameworks: Iterable[str]) -> set[str]:
    """Return the packages that come with Python or with these frameworks."""
    implied = set(_NEVER_ASKED_FOR)
    for framework in frameworks:
        implied.update(definition_of(framework).companions)
    return implied


def _asked_for(record: EnvRecord, frameworks: Iterable[str]) -> list[str]:
    """Return the packages that someone asked for, except those that come with Python or a framework."""
    implied = implied_packages(frameworks)
    names = []
    for name in sorted(requested_packages(record.found, record.installed)):
        if name not in implied and not framework_of(name) and not selects_a_build(name):
            names.append(name)
    return names


def _requirement(record: EnvRecord, name: str) -> str:
    entry = record.locked.pip[name]
    if "index" in entry:
        # By its name alone, a private index's package could one day come from PyPI.
        return f"{name} @ {without_credentials(record.looked_up[name].url)}"
    if "url" in entry:
        return f"{name} @ {entry['url'].replace('#', '#subdirectory=')}"
    return name


def _pip_requirements(record: EnvRecord, asked_for: list[str]) -> list[str]:
    """Return requirements for the packages that were asked for, and for all that came from a private index."""
    requirements = []
    for name, entry in sorted(record.locked.pip.items()):
        if framework_of(name):
            continue
        if name in asked_for or "index" in entry:
            requirements.append(_requirement(record, name))
    return requirements


def _extra_channels(record: EnvRecord, frameworks: dict[str, Any]) -> list[str]:
    """Return the channels that the env's packages came from, and that its entry would not otherwise use."""
    implied = {"conda-forge"}
    for value in frameworks.values():
        if isinstance(value, dict) and value["source"] != PIP:
            implied.add(value["source"])
    channels = {channel_of(entry["url"]) for entry in record.locked.conda.values()}
    return [channel for channel in sorted(channels - implied) if not is_gated(channel)]


def describe_env(record: EnvRecord, label: str, notes: list[str]) -> dict[str, Any]:
    """Return the env's entry. What the user should know about it is added to `notes`, under its label."""
    locked = record.locked
    frameworks = _describe_frameworks(record, label, notes)
    for name, reason in record.left_out.items():
        notes.append(f"{label}: {name} is left out, since {reason}")
    if under_terms := packages_under_tos(locked.conda):
        terms = "Anaconda's Terms of Service; read those, then set `conda: {accept_tos: true}`"
        notes.append(f"{label}: a rebuild fetches {len(under_terms)} packages under {terms}")

    asked_for = _asked_for(record, frameworks)
    entry = {
        "python": _python_series(record),
        **frameworks,
        "channels": _extra_channels(record, frameworks),
        "conda": [name for name in asked_for if name in locked.conda and name not in locked.pip],
        "pip": _pip_requirements(record, asked_for),
        "adopt": not record.installed.ours,
    }
    return {key: value for key, value in entry.items() if value}


def _notes_on_altered_packages(session: Session, record: EnvRecord, prefix: str) -> list[str]:
    wheels = {name: file.url for name, file in record.looked_up.items() if file.wheel}
    if record.installed.is_venv:  # it is made with Ubuntu's own builds of these
        wheels = {name: url for name, url in wheels.items() if name not in ("pip", "setuptools")}
    differing_files = session.network.unlike_wheels(session, prefix, list(wheels.values()))
    notes = []
    for name, file in zip(wheels, differing_files, strict=True):
        if file:
            notes.append(f"{name} differs from its index's wheel, as in {file}; a rebuild gets the index's")
    return notes


def not_recorded(session: Session, record: EnvRecord, prefix: str) -> list[str]:
    """Return notes on what a rebuild would not bring back, besides the packages that are left out."""
    notes = _notes_on_altered_packages(session, record, prefix)

    user_folder = f"~/.local/lib/python{_python_series(record)}"
    if not record.installed.is_venv and session.call(
        remote.files.find, patterns=[f"{user_folder}/site-packages/*-info"]
    ):
        notes.append(f"it also imports from {user_folder}, which is not recorded")

    for origin in record.found["listing"]["urls"].values():
        url = origin.get("url", "")
        if url.startswith("http") and without_credentials(url) != url:
            notes.append(f"the credentials in {without_credentials(url)} are left out")
    return notes
