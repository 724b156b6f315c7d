"""Records an env on a host as an entry of a lock."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from provision import remote
from provision.downloads.session import Session
from provision.facts.envs import installed_env, missing_conda_dependencies, with_conda_records, with_needs
from provision.lockfile.pip_record import PipRecorder, PipSources
from provision.model.facts import Facts, InstalledEnv
from provision.model.lock import Entries, LockedEnv
from provision.model.pip_spec import missing_dependencies
from provision.resources.pip.index import IndexFile


@dataclass(frozen=True)
class EnvRecord:
    """An env's entry, with what was learnt on the way to it."""

    locked: LockedEnv
    installed: InstalledEnv
    left_out: dict[str, str]  # the packages that cannot be installed again, and why
    found: dict[str, Any]  # the answer of the agent's `env_record`
    looked_up: dict[str, IndexFile]  # the pip packages' files that were found on an index


def _conda_entry(session: Session, package: dict[str, str]) -> dict[str, str]:
    entry = {"url": session.network.official(package["url"])}
    for algorithm in ("sha256", "md5"):
        if package.get(algorithm):
            entry[algorithm] = package[algorithm]
    return entry


def _absent_after_rebuild(env: InstalledEnv, conda_needs: dict[str, Any], left_out: Collection[str]) -> tuple[str, ...]:
    """Return what a rebuild from the lock will lack through no fault of its own, as after `pip install --no-deps`."""
    missing = missing_conda_dependencies(conda_needs)
    for name in env.pip:
        missing += missing_dependencies(name, env)
    names = {dependency.name for dependency in missing}
    return tuple(sorted(names.union(left_out)))


def record_env(session: Session, facts: Facts, name: str, prefix: str, sources: PipSources) -> EnvRecord:
    """Read the env in this folder, as the session's account."""
    found = session.call(remote.envs.env_record, prefix=prefix)
    needs = session.call(remote.env_needs.env_with_needs, prefix=prefix)
    env = with_needs(installed_env(found["listing"]), needs["python"])
    env = with_conda_records(env, needs["conda"])

    pip = PipRecorder(session, facts, env, sources)
    pip.record(found["pip"], found["listing"]["urls"])
    left_out = dict(pip.left_out)

    conda: Entries = {}
    for package in sorted(found["conda"], key=lambda package: package["name"]):
        if package.get("url", "").startswith("http"):
            conda[package["name"]] = _conda_entry(session, package)
        else:
            left_out[package["name"]] = "conda installed it from a local file"

    locked = LockedEnv(
        name,
        users=(session.account,),
        conda=conda,
        pip=dict(sorted(pip.entries.items())),
        without=_absent_after_rebuild(env, needs["conda"], left_out),
        python=(env.python or "") if env.is_venv else "",
    )
    locked = replace(locked, recorded=locked.package_names)
    return EnvRecord(locked, env, left_out, found, pip.looked_up)
