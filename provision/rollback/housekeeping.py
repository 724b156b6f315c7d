"""`history` and `prune`: lists what is kept on hosts, and frees it."""

import glob
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from provision import remote
from provision.downloads.network import cache_folder
from provision.engine.fleet import Fleet
from provision.engine.host import Host
from provision.facts.files import FileInfo
from provision.model.change import Change
from provision.model.errors import HostError
from provision.model.facts import Conda
from provision.model.sizes import size
from provision.model.summary import KeptItem
from provision.resources.apt.package_files import ARCHIVES
from provision.resources.apt.run import run_waiting_for_locks
from provision.resources.state import notes_on_saved
from provision.rollback.records import History, Record
from provision.transport.calls import Call


@dataclass(frozen=True)
class Pruning:
    """What `prune` was asked to delete, besides the caches."""

    keep: int  # how many of the newest records stay
    includes_saved: bool  # whether people's saved files go too


@dataclass(frozen=True)
class _Store:
    """Something that takes up space on a host: a record with its copies, a cache, or a folder of saved files."""

    item: KeptItem  # how it is listed
    patterns: dict[str, list[str]]  # match its files, by the account that can read them
    free: Callable[[], object]
    frees_whole_folders_only: bool = False  # conda keeps a package while any of its files is in an env


@dataclass(frozen=True)
class _Survey:
    stores: list[_Store]  # records come first, from the newest to the oldest
    accounts: list[str]


def _accounts(host: Host, records: list[Record]) -> list[str]:
    """Return the accounts to look in: the managed ones, and earlier ones that records have copies for."""
    if not host.agent.is_root:
        return [host.agent.login]
    managed = [account.name for account in host.facts.accounts.values() if account.home_exists]
    in_records: set[str] = set()
    for record in records:
        in_records.update(account for account, _ in record.folders)
    earlier = sorted(in_records - {*managed, "root"})
    still_there = [name for name in earlier if host.agent.ask(Call(remote.probes.account, name=name))]
    return list(dict.fromkeys(["root", *managed, *still_there]))


def _discard_record(host: Host, record: Record) -> None:
    history = History(host.journal)
    if record.path not in history.paths() or history.read(record.path) != record:
        raise HostError("an apply or a rollback has run since the list was made", hint="run this again")
    host.report.warnings += notes_on_saved(history.discard(record))


def _record_store(host: Host, record: Record) -> _Store:
    patterns = {host.session().account: [glob.escape(record.own_folder)]}
    for account, folder in sorted(record.folders):
        if folder != record.own_folder:
            patterns.setdefault(account, []).append(glob.escape(folder))
    name = f"{record.start.get('time', record.name)} by {record.start.get('by', 'someone')}"
    changes = tuple(dict.fromkeys(record.summaries))
    item = KeptItem("record", name, 0, changes, is_unfinished=record.path == host.journal.open_record)
    return _Store(item, patterns, partial(_discard_record, host, record))


def _remove_paths(host: Host, account: str, paths: list[str]) -> None:
    host.agent.ask_all([Call(remote.files.remove, path=path).as_account(account) for path in paths])


def _remove_matching(host: Host, account: str, pattern: str) -> None:
    found = host.agent.ask(Call(remote.files.find, patterns=[pattern]).as_account(account))
    _remove_paths(host, account, [file.path for file in FileInfo.all_of(found)])


def _folder_cache(host: Host, account: str, name: str, pattern: str) -> _Store:
    item = KeptItem("cache", f"{name} ({account})", 0)
    return _Store(item, {account: [pattern]}, partial(_remove_matching, host, account, pattern))


def _apt_cache(host: Host) -> _Store:
    free = partial(run_waiting_for_locks, host.session(), ["apt-get", "clean"])
    return _Store(KeptItem("cache", "apt's downloads", 0), {"root": [f"{ARCHIVES}/*.deb"]}, free)


def _clean_conda(host: Host, account: str, conda: Conda, archives: list[str]) -> None:
    _remove_paths(host, account, archives)
    session = host.session().as_account(account)
    program = f"{conda.prefix}/bin/conda"
    # An env whose files are symbolic links needs the unpacked packages, and conda does not check that.
    may_have_links = "True" in session.output([program, "config", "--show", "allow_softlinks", "always_softlink"])
    if not may_have_links:
        session.run_job([program, "clean", "-y", "--packages"])


def _conda_cache(host: Host, account: str, conda: Conda) -> _Store:
    cache = f"{conda.prefix}/pkgs"
    archives = host.agent.ask(Call(remote.space.downloaded_conda_archives, cache=cache).as_account(account))
    unpacked_packages = f"{glob.escape(cache)}/*-*-*/"
    return _Store(
        KeptItem("cache", f"conda's unused packages in {conda.prefix}", 0),
        {account: [unpacked_packages, *map(glob.escape, archives)]},
        partial(_clean_conda, host, account, conda, archives),
        frees_whole_folders_only=True,
    )


def _caches_of(host: Host, account: str) -> list[_Store]:
    caches = [
        _folder_cache(host, account, "provision's downloads", cache_folder(host.facts, account)),
        # pip's `wheels` folder stays: those were built here, some of them for hours.
        _folder_cache(host, account, "pip's downloads", "~/.cache/pip/http*"),
    ]
    condas: list[Conda] = []
    if account in host.facts.accounts:
        condas += host.facts.accounts[account].condas
    if account == "root":
        caches.append(_apt_cache(host))
        condas.append(host.facts.shared_conda)
    for conda in condas:
        if conda.envs_folder == f"{conda.prefix}/envs":  # otherwise the installation is somebody else's
            caches.append(_conda_cache(host, account, conda))
    return caches


def _saved_files_of(host: Host, account: str) -> list[_Store]:
    session = host.session().as_account(account)
    stores = []
    for folder in session.call(remote.saved.saved_folders):
        free = partial(session.call, remote.saved.remove_saved, saved=folder)
        stores.append(_Store(KeptItem("saved", folder, 0), {account: [glob.escape(folder)]}, free))
    return stores


def _sizes(host: Host, stores: list[_Store], accounts: list[str]) -> list[int]:
    """Return the bytes that each store holds, over all accounts."""
    all_or_nothing = [index for index, store in enumerate(stores) if store.frees_whole_folders_only]
    calls = []
    for account in accounts:
        groups = [store.patterns.get(account, []) for store in stores]
        calls.append(Call(remote.space.space_held, groups=groups, all_or_nothing=all_or_nothing).as_account(account))
    sizes_by_account = host.agent.ask_all(calls)
    return [sum(sizes_of_store) for sizes_of_store in zip(*sizes_by_account, strict=True)]


def _measured(host: Host, stores: list[_Store], accounts: list[str]) -> list[_Store]:
    """Return the stores with their sizes filled in, leaving out empty caches."""
    measured = []
    for store, amount in zip(stores, _sizes(host, stores, accounts), strict=True):
        if amount or store.item.kind != "cache":
            measured.append(replace(store, item=replace(store.item, bytes=amount)))
    return measured


def _survey_host(host: Host, pruning: Pruning | None) -> _Survey:
    host.announce("measuring what is kept")
    host.journal.refresh()
    history = History(host.journal)
    records = [history.read(path) for path in reversed(history.paths())]
    accounts = _accounts(host, records)

    stores = [_record_store(host, record) for record in records]
    if pruning:
        # The record of an unfinished apply stays, since that is the way back from it.
        stores = [store for store in stores[pruning.keep :] if not store.item.is_unfinished]
    for account in accounts:
        stores += _caches_of(host, account)
    if pruning is None or pruning.includes_saved:
        for account in accounts:
            stores += _saved_files_of(host, account)
    return _Survey(_measured(host, stores, accounts), accounts)


def _prune_host(host: Host, survey: _Survey) -> None:
    host.lock_for_changes()
    records = [store for store in survey.stores if store.item.kind == "record"]
    others = [store for store in survey.stores if store.item.kind != "record"]
    # The oldest record goes first, so that an interruption leaves no gap.
    # The caches go after the records, since conda counts a package as used while a copy of an env has it.
    for store in (*reversed(records), *others):
        host.announce(f"deleting {store.item.name}")
        store.free()

    held_before = sum(store.item.bytes for store in survey.stores)
    held_now = sum(_sizes(host, survey.stores, survey.accounts))
    freed = max(held_before - held_now, 0)
    change = Change("-", f"freed {size(freed)}", actions=("free", str(freed)), role="prune", task="prune")
    host.report.changes.append(change)


class Housekeeping:
    """Lists what the hosts of a fleet keep, and then, for `prune`, deletes what was listed."""

    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        self._surveys: dict[str, _Survey] = {}

    def survey(self, pruning: Pruning | None) -> None:
        """List in each report what is kept, newest first. With a pruning, list only what that would delete."""

        def survey_one(name: str) -> None:
            host = self.fleet.open(name, wants_root=True)
            self._surveys[name] = _survey_host(host, pruning)
            host.report.kept = [store.item for store in self._surveys[name].stores]

        self.fleet.each(self.fleet.targets, survey_one)

    def prune(self) -> None:
        """Delete just what the survey listed."""

        def prune_one(name: str) -> None:
            _prune_host(self.fleet.hosts[name], self._surveys[name])

        names = [name for name, survey in self._surveys.items() if survey.stores]
        self.fleet.each(names, prune_one)
