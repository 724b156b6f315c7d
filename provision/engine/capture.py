"""A live host as inventory variables and a lock. It only reads."""

import json
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from provision.engine.capture_envs import channel_of, describe_env, not_recorded
from provision.engine.discovery import survey
from provision.engine.env_record import EnvRecord, record_env
from provision.engine.fleet import Fleet
from provision.engine.host import Host
from provision.engine.lock_record import record_host
from provision.engine.prepare import Target, prepare
from provision.engine.steps import Selection
from provision.inventory.load import named_hosts
from provision.model.errors import InputError
from provision.model.facts import SHARED_CONDA, Conda, Facts
from provision.model.lock import HostLock
from provision.model.secrets import without_credentials
from provision.stack.conda_homes import candidate_prefixes, conda_of
from provision.stack.description import describe_conda, describe_driver, describe_mirror, describe_toolkits
from provision.stack.locking import honour

STARTER = {"envs": {"work": {"torch": "latest"}}}


@dataclass
class Captured:
    variables: dict[str, Any]
    lock: HostLock | None = None
    notes: list[str] = field(default_factory=list)


def _accounts(host: Host, notes: list[str]) -> list[str]:
    login = host.agent.login
    if not host.agent.is_root:
        notes.append(f"only {login}'s envs were read, since sudo is needed for the others'")
        return [login]
    rows = [row.split(":") for row in host.session().look(["getent", "-s", "files", "passwd"])["stdout"].splitlines()]
    people = [row[0] for row in rows if 1000 <= int(row[2]) < 60000 and not row[6].endswith(("nologin", "false"))]
    return list(dict.fromkeys([login, *(host.target.settings.gpu_users or people)]))


def _mirrored_channels(host: Host, record: EnvRecord) -> Iterator[tuple[str, str]]:
    for package in (package for package in record.found["conda"] if package["name"] in record.locked.conda):
        url, official = without_credentials(package["url"]), record.locked.conda[package["name"]]["url"]
        name = channel_of(official)
        if url.rsplit("/", 2)[0] != official.rsplit("/", 2)[0] and (name != "defaults" or "/pkgs/main/" in url):
            yield name, url.rsplit("/", 2)[0]


class _Envs:
    def __init__(self, host: Host, facts: Facts, notes: list[str]) -> None:
        self.host, self.facts, self.notes = host, facts, notes
        self.entries: dict[str, dict[str, Any]] = {}
        self.users: dict[str, list[str]] = {}
        self.channels: dict[str, str] = {}
        self.records: list[EnvRecord] = []

    def add(self, account: str, conda: Conda, name: str) -> None:
        is_shared = conda.prefix == SHARED_CONDA.prefix
        label = f"the shared env {name}" if is_shared else f"{account}'s env {name}"
        if "python" not in conda.envs[name].conda or not re.fullmatch(r"\w[\w.+-]*", name):
            self.notes.append(f"{label} is left out, since it has no Python, or a name that an inventory cannot give")
            return
        self.host.announce(f"reading {label}")
        session = self.host.session().as_account(account)
        record = record_env(session, self.facts, name, f"{conda.envs_folder}/{name}", (), (), {})
        entry = describe_env(record, label, self.notes) | ({"shared": True} if is_shared else {})
        if self.entries.setdefault(name, entry) != entry:
            self.notes.append(f"{label} is left out, since it differs from {self.users[name][0]}'s of that name")
            return
        self.notes += [f"{label}: {text}" for text in not_recorded(session, record, f"{conda.envs_folder}/{name}")]
        self.users.setdefault(name, []).append(account)
        self.channels |= dict(_mirrored_channels(self.host, record))
        self.records.append(record)


def _conda_and_envs(
    host: Host, facts: Facts, registered: dict[str, list[str]], notes: list[str]
) -> tuple[dict[str, Any], _Envs]:
    envs, owned = _Envs(host, facts, notes), [(a, conda) for a in facts.accounts.values() for conda in a.condas]
    if not owned and not facts.shared_conda.envs:
        return {"conda": "unmanaged"}, envs
    variables: dict[str, Any] = {}
    if owned:
        owner, main = max(owned, key=lambda pair: len(pair[1].envs))
        variables = describe_conda(main, owner.home, len({account.name for account, _ in owned}) == 1)
        if isinstance(variables.get("conda"), dict) and variables["conda"]["distribution"] == "unmanaged":
            notes.append(f"the conda in {main.prefix} is not one account's own; put it back before a rebuild")
    wish, users = _target(host, variables).settings.conda, list[str]()
    for account in facts.accounts.values():
        allowed = [prefix.replace("~", account.home) for prefix in candidate_prefixes(wish, account.name)]
        usable = sorted((c for c in account.condas if c.prefix in allowed), key=lambda c: allowed.index(c.prefix))
        conda = conda_of(wish, replace(account, condas=tuple(usable)))
        conda = conda if conda in usable else None
        users += [account.name] * bool(conda and (conda.envs or conda.envs_folder.startswith(conda.prefix)))
        for name in conda.envs if conda else ():
            envs.add(account.name, conda or SHARED_CONDA, name)
        others = {f"{each.envs_folder}/{name}" for each in account.condas for name in each.envs} | {
            *registered[account.name]
        }
        others -= {each.prefix for each in (*account.condas, SHARED_CONDA)}
        reachable = (SHARED_CONDA.envs_folder, conda and conda.envs_folder)
        notes += [
            f"the env in {path} is left out, since an inventory has only the `envs` folder of one conda prefix for all"
            for path in sorted(others)
            if posixpath.dirname(path) not in reachable
        ]
    for name in facts.shared_conda.envs if host.agent.is_root else ():
        envs.add("root", facts.shared_conda, name)
    users = users or [facts.login]
    entries = {
        name: entry | ({} if entry.get("shared") or envs.users[name] == users else {"users": envs.users[name]})
        for name, entry in envs.entries.items()
    }
    return variables | ({"gpu_users": users} if users != [facts.login] else {}) | (
        {"envs": entries} if entries else {}
    ), envs


def _target(host: Host, variables: dict[str, Any]) -> Target:
    name = host.target.name
    inventory = named_hosts([name], [json.dumps(variables)], with_roles=True)
    return replace(prepare(inventory, [name], Selection())[0], login=host.target.login)


def _lock(host: Host, variables: dict[str, Any], envs: _Envs) -> HostLock:
    host.target = _target(host, variables)
    host.read_facts()
    host.expand(quietly=True)
    known = HostLock("", envs=tuple(record.locked for record in envs.records))
    found = record_host(host, known)
    return honour(host.target.settings, host.facts, host.target.tables, found).in_force


def _lock_despite_conflicts(host: Host, variables: dict[str, Any], envs: _Envs, notes: list[str]) -> HostLock:
    """Waive, in `variables`, each conflict that the host already lives with, and no other."""
    waived: list[str] = []
    while True:
        try:
            lock = _lock(host, variables, envs)
        except InputError as error:
            message = error.problems[0].message
            if message in waived:  # it is not one that can be waived
                waived.remove(message)
                if not waived:
                    del variables["compatibility"]
                raise
            waived.append(message)
            variables["compatibility"] = {"waive": waived}
        else:
            notes += [f"this conflict is waived in `compatibility`: {message}" for message in waived]
            return lock


def capture(host: Host) -> Captured:
    notes: list[str] = []
    facts, registered = survey(host, _accounts(host, notes))
    has_conda = facts.shared_conda.envs or any(account.condas for account in facts.accounts.values())
    by_hand = host.session().look(["apt-mark", "showmanual"])["stdout"].split()
    pip_index = host.network.own(host.session().as_account(facts.login)).pip_index
    if not (facts.driver or facts.toolkit_versions or has_conda):
        notes.append("it has no driver, toolkit or conda, so it gets a starter: the newest PyTorch that fits")
        return Captured(describe_mirror(facts, pip_index, {}, notes) | STARTER, None, notes)
    of_conda, envs = _conda_and_envs(host, facts, registered, notes)
    variables = describe_driver(facts, notes) | describe_toolkits(facts, host.target.tables, by_hand, notes)
    variables |= describe_mirror(facts, pip_index, envs.channels, notes) | of_conda
    try:
        lock = _lock_despite_conflicts(host, variables, envs, notes)
    except InputError as error:
        notes.append(f"it has no lock, and its entry needs editing: {error.problems[0].message}")
        return Captured(variables, None, notes)
    unlocked = [name for name in variables.get("envs", ()) if not lock.env(name)]
    notes += [f"the env {name} is not in the lock, since its framework does not suit this host" for name in unlocked]
    parts = [part for part in (lock.driver, *lock.toolkits, *(toolkit.cudnn for toolkit in lock.toolkits)) if part]
    unlisted = [name for part in parts for name, entry in part.packages.items() if "sha256" not in entry]
    unlisted += [
        name for env in lock.envs for name, entry in env.pip.items() if not entry.keys() & {"sha256", "commit"}
    ]
    notes += [f"these are locked with no hash, since no source gave one: {', '.join(unlisted)}"] * bool(unlisted)
    return Captured(variables, lock, notes)


def capture_all(fleet: Fleet) -> dict[str, Captured]:
    """Those that could be read, in the order given."""

    def work(name: str) -> None:
        host = fleet.open(name)
        host.expand()
        found[name] = capture(host)
        host.report.warnings = found[name].notes

    found: dict[str, Captured] = {}
    fleet.each(fleet.targets, work)
    return {name: found[name] for name in fleet.targets if name in found}
