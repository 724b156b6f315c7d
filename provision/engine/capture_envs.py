"""A live env as an inventory's entry. That names what was asked for, and the lock has the versions."""

import glob
import re
from collections.abc import Iterator
from typing import Any

from provision.artifacts.network import Network
from provision.engine.env_record import EnvRecord
from provision.facts.parsers import requested_packages
from provision.model.change import abridged
from provision.model.conda_spec import is_gated
from provision.model.frameworks import COMPANIONS, CONDA_NAMES, FRAMEWORKS, PIP_NAMES, framework_of
from provision.model.secrets import without_credentials
from provision.model.settings import PIP, FrameworkWish
from provision.model.versions import cut
from provision.resources.conda_locked import gated
from provision.stack.candidates import installed_build
from provision.stack.routes import ANACONDA, CONDA_ORG
from provision.transport.session import Session

_PART_OF_A_FRAMEWORK = re.compile(
    r"python|pip|setuptools|wheel|pytorch-(cuda|mutex)|cpuonly|cuda-version|jax(lib|-cuda.*)"
)


def channel_of(url: str) -> str:
    """Of a package, by its official address."""
    channel = url.rsplit("/", 2)[0]
    return "defaults" if channel.startswith(ANACONDA) else channel.removeprefix(CONDA_ORG + "/")


def _frameworks(record: EnvRecord, label: str, notes: list[str]) -> Iterator[tuple[str, Any]]:
    locked = record.locked
    for name in FRAMEWORKS:
        in_conda = next((locked.conda[each] for each in CONDA_NAMES[name] if each in locked.conda), None)
        in_pip = next((locked.pip[each] for each in PIP_NAMES[name] if each in locked.pip), None)
        if in_pip and in_pip.get("url", "").endswith(".whl") and name != "jax":
            yield name, in_pip["url"]
        elif in_pip and re.fullmatch(r"[\d.]+(\+(cpu|cu\d+))?", in_pip["version"]) and "url" not in in_pip:
            yield name, in_pip["version"]
        elif in_conda and not is_gated(channel := channel_of(in_conda["url"])):
            build = installed_build(FrameworkWish(name, source=channel), record.installed)
            yield name, {"version": build and re.split(r"[^\d.]", build[0])[0].strip("."), "source": channel}
        elif in_pip or in_conda:
            notes.append(f"{label}: {name} is in the lock alone, so `verify` does not run it")


def _requirement(record: EnvRecord, name: str) -> str:
    """By its name alone, a private index's package could one day come from PyPI."""
    entry = record.locked.pip[name]
    if "index" in entry:
        return f"{name} @ {without_credentials(record.looked_up[name].url)}"
    return f"{name} @ {entry['url'].replace('#', '#subdirectory=')}" if "url" in entry else name


def not_recorded(session: Session, record: EnvRecord, prefix: str) -> Iterator[str]:
    """What a rebuild would not bring back, besides the packages that are left out."""
    wheels = {name: each.url for name, each in record.looked_up.items() if each.wheel}
    for name, file in zip(
        wheels, Network.of(session).unlike_wheels(session, prefix, list(wheels.values())), strict=True
    ):
        if file:
            yield f"{name} differs from its index's wheel, as in {file}; a rebuild gets the index's"
    if own := [name for name in session.do("peoples_files", prefix=prefix)["foreign"] if name.startswith("etc/")]:
        yield f"{abridged(own)} is not recorded"
    python = cut(str(record.installed.python), 2)
    patterns = [f"{glob.escape(prefix)}/conda-meta/{name}" for name in ("pinned", "state")]
    settings = [
        each["path"]
        for each in session.do("find", patterns=patterns)
        if each["size"] > len('{"env_vars": {}}') or each["path"].endswith("pinned")
    ]
    yield from (f"the settings in {path} are not recorded" for path in settings)
    if session.do("find", patterns=[f"~/.local/lib/python{python}/site-packages/*-info"]):
        yield f"it also imports from ~/.local/lib/python{python}, which is not recorded"
    for url in (each.get("url", "") for each in record.found["listing"]["urls"].values()):
        if url.startswith("http") and without_credentials(url) != url:
            yield f"the credentials in {without_credentials(url)} are left out"


def describe_env(record: EnvRecord, label: str, notes: list[str]) -> dict[str, Any]:
    locked, asked = record.locked, requested_packages(record.found, record.installed)
    frameworks = dict(_frameworks(record, label, notes))
    names = [
        name
        for name in sorted(asked)
        if not (
            framework_of(name) or _PART_OF_A_FRAMEWORK.fullmatch(name) or (name in COMPANIONS and "torch" in frameworks)
        )
    ]
    conda = [name for name in names if name in locked.conda and name not in locked.pip]
    pip = [_requirement(record, name) for name in sorted(locked.pip) if name in names or "index" in locked.pip[name]]
    pip = [spec for spec in pip if not framework_of(spec.split()[0])]
    channels = sorted({channel_of(entry["url"]) for entry in locked.conda.values()} - {"conda-forge"})
    notes += [f"{label}: {name} is left out, since {why}" for name, why in record.left_out.items()]
    if names := gated(locked.conda):
        terms = "Anaconda's Terms of Service; read those, then set `conda: {accept_tos: true}`"
        notes.append(f"{label}: a rebuild fetches {len(names)} packages under {terms}")
    sources = [each["source"] for each in frameworks.values() if isinstance(each, dict) and each["source"] != PIP]
    entry = {
        "python": cut(str(record.installed.python), 2),
        **frameworks,
        "channels": [channel for channel in channels if not is_gated(channel) and channel not in sources],
        "conda": conda,
        "pip": pip,
        "adopt": not record.installed.ours,
    }
    return {key: value for key, value in entry.items() if value}
