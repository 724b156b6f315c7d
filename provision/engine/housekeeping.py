"""`history` and `prune`: what is kept on hosts, and freeing it."""

import glob
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from provision.artifacts.network import cache_folder
from provision.engine.fleet import Fleet
from provision.engine.host import Host
from provision.model.change import Change
from provision.model.errors import HostError
from provision.model.facts import Conda
from provision.model.outlook import KeptItem
from provision.model.sizes import size
from provision.records.history import History, Record
from provision.resources.apt_files import ARCHIVES
from provision.resources.apt_run import run_waiting_for_locks
from provision.resources.state import notes_on_saved
from provision.transport.agent import call


@dataclass(frozen=True)
class Pruning:
    keep: int  # records
    includes_saved: bool


@dataclass(frozen=True)
class _Holder:
    item: KeptItem
    patterns: dict[str, list[str]]  # by account
    free: Callable[[], object]
    frees_whole_folders_only: bool = False  # conda keeps a package while any of its files is in an env


def _accounts(host: Host, records: list[Record]) -> list[str]:
    if not host.agent.is_root:
        return [host.agent.login]
    managed = [account.name for account in host.facts.accounts.values() if account.home_exists]
    earlier = sorted({account for record in records for account, _ in record.folders} - {*managed, "root"})
    still_there = [name for name in earlier if host.agent.ask(call("account", name=name))]
    return list(dict.fromkeys(["root", *managed, *still_there]))


def _discard(host: Host, record: Record) -> None:
    history = History(host.agent, host.journal)
    if record.path not in history.paths() or history.read(record.path) != record:
        raise HostError("an apply or a rollback has run since the list was made", hint="run this again")
    host.report.warnings += notes_on_saved(history.discard(record))


def _of_record(host: Host, record: Record) -> _Holder:
    patterns = {host.session().account: [glob.escape(record.own_folder)]}
    for account, folder in sorted(record.folders):
        if folder != record.own_folder:
            patterns.setdefault(account, []).append(glob.escape(folder))
    name = f"{record.start.get('time', record.name)} by {record.start.get('by', 'someone')}"
    changes = tuple(dict.fromkeys(record.summaries))
    item = KeptItem("record", name, 0, changes, is_unfinished=record.path == host.journal.open_record)
    return _Holder(item, patterns, partial(_discard, host, record))


def _remove_all(host: Host, account: str, patterns: list[str]) -> None:
    found = host.agent.ask(call("find", account, patterns=patterns))
    host.agent.ask_all([call("remove", account, path=each["path"]) for each in found])


def _clean_conda(host: Host, account: str, conda: Conda, archives: list[str]) -> None:
    host.agent.ask_all([call("remove", account, path=path) for path in archives])
    session, program = host.session().as_account(account), f"{conda.prefix}/bin/conda"
    # An env whose files are symbolic links needs the unpacked packages, and conda does not check that.
    has_links = "True" in session.output([program, "config", "--show", "allow_softlinks", "always_softlink"])
    if not has_links:
        session.change([program, "clean", "-y", "--packages"])


def _cache_of_conda(host: Host, account: str, conda: Conda) -> _Holder:
    cache = f"{conda.prefix}/pkgs"
    archives = host.agent.ask(call("downloaded_conda_archives", account, cache=cache))
    unpacked = f"{glob.escape(cache)}/*-*-*/"
    item = KeptItem("cache", f"conda's unused packages in {conda.prefix}", 0)
    patterns = {account: [unpacked, *map(glob.escape, archives)]}
    return _Holder(item, patterns, partial(_clean_conda, host, account, conda, archives), frees_whole_folders_only=True)


def _caches_of(host: Host, account: str) -> list[_Holder]:
    def folders(name: str, *patterns: str) -> _Holder:
        item = KeptItem("cache", f"{name} ({account})", 0)
        return _Holder(item, {account: list(patterns)}, partial(_remove_all, host, account, list(patterns)))

    # pip's `wheels` folder stays: those were built here, some of them for hours.
    caches = [
        folders("provision's downloads", cache_folder(host.facts, account)),
        folders("pip's downloads", "~/.cache/pip/http*"),
    ]
    condas = list(host.facts.accounts[account].condas) if account in host.facts.accounts else []
    if account == "root":
        free = partial(run_waiting_for_locks, host.session(), ["apt-get", "clean"])
        caches.append(_Holder(KeptItem("cache", "apt's downloads", 0), {account: [f"{ARCHIVES}/*.deb"]}, free))
        condas.append(host.facts.shared_conda)
    for conda in condas:
        if conda.envs_folder == f"{conda.prefix}/envs":  # otherwise the installation is somebody else's
            caches.append(_cache_of_conda(host, account, conda))
    return caches


def _saved_by(host: Host, account: str) -> list[_Holder]:
    session, holders = host.session().as_account(account), []
    for folder in session.do("saved_folders"):
        free = partial(session.do, "remove_saved", saved=folder)
        holders.append(_Holder(KeptItem("saved", folder, 0), {account: [glob.escape(folder)]}, free))
    return holders


def _sizes(host: Host, holders: list[_Holder], accounts: list[str]) -> list[int]:
    whole = [index for index, holder in enumerate(holders) if holder.frees_whole_folders_only]
    questions = []
    for account in accounts:
        groups = [holder.patterns.get(account, []) for holder in holders]
        questions.append(call("space_held", account, groups=groups, all_or_nothing=whole))
    return [sum(by_account) for by_account in zip(*host.agent.ask_all(questions), strict=True)]


def _to_prune(holders: list[_Holder], pruning: Pruning) -> list[_Holder]:
    """The record of an unfinished apply stays, since that is the way back from it."""
    records = [holder for holder in holders if holder.item.kind == "record"]
    staying = records[: pruning.keep] + [holder for holder in records if holder.item.is_unfinished]
    if not pruning.includes_saved:
        staying += [holder for holder in holders if holder.item.kind == "saved"]
    return [holder for holder in holders if not any(holder is each for each in staying)]


class Housekeeping:
    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        self._found: dict[str, tuple[list[_Holder], list[str]]] = {}

    def _survey(self, pruning: Pruning | None, name: str) -> None:
        host = self.fleet.open(name)
        host.announce("measuring what is kept")
        host.journal.refresh()
        history = History(host.agent, host.journal)
        records = [history.read(path) for path in reversed(history.paths())]
        accounts = _accounts(host, records)
        holders = [_of_record(host, record) for record in records]
        holders += [holder for account in accounts for holder in _caches_of(host, account)]
        holders += [holder for account in accounts for holder in _saved_by(host, account)]
        if pruning:
            holders = _to_prune(holders, pruning)
        sizes = _sizes(host, holders, accounts)
        holders = [
            replace(holder, item=replace(holder.item, bytes=amount))
            for holder, amount in zip(holders, sizes, strict=True)
            if amount or holder.item.kind != "cache"
        ]
        self._found[name] = holders, accounts
        host.report.kept = [holder.item for holder in holders]

    def survey(self, pruning: Pruning | None) -> None:
        """List in each report what is kept, newest first; or only what this pruning would delete."""
        self.fleet.each(self.fleet.targets, partial(self._survey, pruning))

    def _prune(self, name: str) -> None:
        host, (holders, accounts) = self.fleet.hosts[name], self._found[name]
        host.lock_for_changes()
        # Oldest first, so that an interruption leaves no gap; and conda counts a package as used while a copy has it.
        records = [holder for holder in holders if holder.item.kind == "record"]
        for holder in (*reversed(records), *holders[len(records) :]):
            host.announce(f"deleting {holder.item.name}")
            holder.free()
        freed = sum(holder.item.bytes for holder in holders) - sum(_sizes(host, holders, accounts))
        host.report.changes.append(Change("-", f"freed {size(max(freed, 0))}", role="prune", task="prune"))

    def prune(self) -> None:
        """Delete just what the survey listed."""
        self.fleet.each([name for name, (holders, _) in self._found.items() if holders], self._prune)
