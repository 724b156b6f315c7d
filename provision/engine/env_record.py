"""An env on a host as an entry of a lock."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from provision.artifacts.network import Network
from provision.facts.parsers import (
    direct_url,
    installed_env,
    missing_conda_dependencies,
    python_packages,
    with_conda_records,
    with_needs,
)
from provision.model.facts import Facts, InstalledEnv
from provision.model.lock import Entries, LockedEnv
from provision.model.pip_spec import missing_dependencies
from provision.model.versions import at_least, numbers
from provision.resources.pip_index import Download, offers, same_version
from provision.transport.session import Session


@dataclass(frozen=True)
class EnvRecord:
    locked: LockedEnv
    installed: InstalledEnv
    left_out: dict[str, str]  # what cannot be installed again, and why
    found: dict[str, Any]  # as `env_record` gave it
    looked_up: dict[str, Download]


def _installed_from(files: Sequence[Download], tags: Sequence[str], env: InstalledEnv, facts: Facts) -> Download | None:
    """Some wheels' own tags are not those in their names; of the wheels that fit, pip takes the most particular."""

    def fit(each: Download) -> tuple[bool, bool, tuple[int, ...]]:
        own = set(map(str, each.wheel.tags)) if each.wheel else set()
        return own == set(tags), bool(own & set(tags)), numbers((each.wheel and each.wheel.glibc(env.arch)) or "0")

    usable = [each for each in files if each.suits(env.python or "3")]
    wheels = [x for x in usable if x.wheel and at_least(facts.glibc or "99", x.wheel.glibc(env.arch) or "999")]
    return max(wheels, key=fit) if wheels else next((each for each in usable if not each.wheel), None)


def _from_url(record: dict[str, Any]) -> dict[str, str]:
    archive = record.get("archive_info", {})
    digest = archive.get("hashes", {}).get("sha256") or archive.get("hash", "").partition("sha256=")[2]
    found = {"sha256": digest, "url": direct_url(record), "commit": record.get("vcs_info", {}).get("commit_id")}
    return {key: value for key, value in found.items() if value}


def _just_fetched(session: Session) -> dict[tuple[str, str], list[dict[str, str]]]:
    found: dict[tuple[str, str], list[dict[str, str]]] = {}
    for url, digest in Network.of(session).fetched.items():
        with suppress(ValueError):
            each = Download.at(url)
            found.setdefault((each.name, each.version), []).append({"file": each.file, "sha256": digest})
    return found


def _conda_entries(session: Session, records: list[dict[str, str]], left_out: dict[str, str]) -> Entries:
    entries = {}
    for record in sorted(records, key=lambda record: record["name"]):
        if record.get("url", "").startswith("http"):
            hashes = {kind: record[kind] for kind in ("sha256", "md5") if record.get(kind)}
            entries[record["name"]] = {
                "url": Network.of(session).official(record["url"]),
                **hashes,
            }
        else:
            left_out[record["name"]] = "conda installed it from a local file"
    return entries


def _done_without(env: InstalledEnv, conda_needs: dict[str, Any], left_out: Collection[str]) -> tuple[str, ...]:
    """Name what a rebuild from the lock will lack, as after `pip install --no-deps`, and is then no fault of it."""
    missing = missing_conda_dependencies(conda_needs)
    for name in env.pip:
        missing += missing_dependencies(name, env)
    return tuple(sorted({*(each.name for each in missing), *left_out}))


def record_env(
    session: Session,
    facts: Facts,
    name: str,
    prefix: str,
    options: Sequence[str],
    declared: Collection[str],
    known: Entries,
    hashes: Mapping[str, Sequence[str]] | None = None,
) -> EnvRecord:
    """`declared` are the pip packages that the inventory can find again. `known` saves looking up their files.

    `hashes` are the user's own, which tell the file that pip took from others of its version.
    """
    found, left_out, fetched = session.do("env_record", prefix=prefix), dict[str, str](), _just_fetched(session)
    needs = session.do("env_with_needs", prefix=prefix)
    env = with_needs(installed_env(found["listing"]), needs["python"])
    env = with_conda_records(env, needs["conda"])
    pip, tags = dict[str, dict[str, str]](), dict[str, list[str]]()

    def is_allowed(project: str, sha256: str | None) -> bool:
        return project not in (hashes or {}) or f"sha256:{sha256}" in (hashes or {})[project]

    for folder, package in found["pip"].items():
        ((project, version),) = python_packages([folder]).items()
        record, old = found["listing"]["urls"].get(folder), known.get(project, {})
        if folder.endswith(".egg-link") or (record and record.get("dir_info", {}).get("editable")):
            left_out[project] = "it is an editable install"
        elif record and record.get("url", "").removeprefix("git+").startswith("file:"):
            if project in declared and "archive_info" in record:
                pip[project] = {"version": version}
            else:
                left_out[project] = f"it came from {record['url'].removeprefix('file://')}"
        elif record:
            entry = {"version": version, **_from_url(record)}
            pip[project] = old if "commit" in old and old["commit"] == entry.get("commit") else entry
        elif "file" in old and same_version(old["version"], version) and is_allowed(project, old.get("sha256")):
            pip[project] = old
        else:
            seen = [x for x in fetched.get((project, version), []) if Download.at(x["file"]).suits(env.python or "3")]
            seen = [] if Network.of(session).own(session).pip_extra_indexes else seen  # it may be from one of those
            pip[project] = {"version": version, **(seen[0] if len(seen) == 1 else {})}
            tags |= {} if len(seen) == 1 else {project: package["tags"]}
    looked_up = {}
    for project, offer in offers(session, options, {project: pip[project]["version"] for project in tags}).items():
        files = [each for each in offer.files if is_allowed(project, each.sha256)] or offer.files
        if file := _installed_from(files, tags[project], env, facts):
            pip[project] |= {"file": file.file} | ({"sha256": file.sha256} if file.sha256 else {})
            pip[project] |= {"index": file.own_index} if file.own_index else {}
            looked_up[project] = file
        elif offer.errors:
            session.say("output", f"{project} is locked without a hash: {offer.errors[0]}")
        elif project not in declared:
            left_out[project] = f"no index has its version {pip.pop(project)['version']}"
    conda = _conda_entries(session, found["conda"], left_out)
    locked = LockedEnv(name, (session.account,), (), conda, dict(sorted(pip.items())))
    locked = replace(locked, recorded=locked.package_names, without=_done_without(env, needs["conda"], left_out))
    return EnvRecord(locked, env, left_out, found, looked_up)
