"""A live env as an inventory's entry. That names what was asked for, and the lock has the versions."""

import re
from collections.abc import Iterator
from typing import Any

from provision.engine.env_record import EnvRecord
from provision.facts.parsers import requested_packages
from provision.model.conda_spec import is_gated
from provision.model.frameworks import COMPANIONS, CONDA_NAMES, FRAMEWORKS, PIP_NAMES, framework_of
from provision.model.settings import PIP, FrameworkWish
from provision.model.versions import cut
from provision.resources.conda_locked import gated
from provision.stack.candidates import installed_build
from provision.stack.routes import ANACONDA, CONDA_ORG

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
    pip = [
        f"{x} @ {url.replace('#', '#subdirectory=')}" if (url := locked.pip[x].get("url")) else x
        for x in names
        if x in locked.pip
    ]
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
