"""Keeps what each change is about to replace, so that `rollback` can put it back."""

import glob
import posixpath
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import partial
from typing import Any

from provision import remote
from provision.engine.connection import this_person
from provision.engine.hooks.base import Hook
from provision.engine.host import Host
from provision.facts.parsers import dpkg_packages
from provision.model.change import Change, PackageMove
from provision.model.errors import HostError
from provision.model.facts import Facts, Package
from provision.model.secrets import mask
from provision.remote.env_places import KEPT_ENVS
from provision.remote.kept import copy_name
from provision.resources.apt.package_files import already_fetched, download
from provision.resources.base import Footprint
from provision.resources.state import PACKAGES, State, notes_on_saved
from provision.rollback.records import UNKNOWN, History, Kept, Record, copy_of_env
from provision.tasks.steps import Step
from provision.transport.calls import Call

Fingerprints = dict[str, Any]  # what is at each path, or None where there is nothing


def _starting_point(facts: Facts) -> dict[str, Any]:
    """Return the `start` of a new record."""
    from provision.rollback.installed_stack import default_cuda, default_cudnn, installed_driver  # slow to import

    return {
        "time": time.strftime("%Y-%m-%d %H:%M %Z"),
        "by": this_person(),
        "driver": installed_driver(facts),
        "cuda": default_cuda(facts),
        "cudnn": default_cudnn(facts),
    }


def _file_patterns(footprint: Footprint) -> list[str]:
    return [*map(glob.escape, footprint.paths), *footprint.patterns]


def _version_in(packages: dict[str, Package], name: str) -> str | None:
    return packages[name].version if name in packages else None


class Recorder(Hook):
    """Writes the record of one host's apply. A run that changes nothing opens no record."""

    def __init__(self, host: Host, began: float) -> None:
        """`began` is when the run began, which tells it from other runs."""
        self.host = host
        self.began = began
        self.journal = host.journal
        self.history = History(host.journal)
        self._record: Record | None = None

    # The points of a run, in their order.

    def after_lock(self, state: State) -> None:
        if self._record is not None:  # the host has rebooted
            self._record = self.history.read(str(self.journal.open_record))

    def before_change(self, step: Step, change: Change, state: State) -> bool:
        if change.takes_something_away:  # this may download, so it comes before a drain
            self._keep_outgoing_packages(step, change)
        return False

    @contextmanager
    def around_change(self, step: Step, change: Change, state: State) -> Iterator[None]:
        """Keep what the change replaces, and afterwards note what it left, even if it failed."""
        footprint = step.resource.footprint(change)
        self._note_change(step, change, footprint)
        footprint = footprint or Footprint()

        files_before = None
        if _file_patterns(footprint) and not self._is_in_kept_env(change):
            files_before = self._keep_files(step, change, footprint)
        state.announce_files = partial(self._note_new_files, step, files_before)

        packages_before = None
        if footprint.packages:
            packages_before = self._installed_packages()
            state.announce_packages = partial(self._note_package_moves, step, packages_before)
            self._note_package_moves(step, packages_before, change.packages)
            self._keep_outgoing_packages(step, change)

        if footprint.env:
            self._keep_env(step, footprint.env)

        try:
            yield
        finally:
            with suppress(HostError):  # what stays unknown is rolled back all the same
                if files_before is not None:
                    self._note_files_left(step, footprint, files_before)
                if packages_before is not None:
                    self._note_packages_left(change, packages_before)
                if footprint.env:
                    self._note_env_left(footprint.env)

    def after_changed_when(self, handlers: tuple[str, ...]) -> None:
        if handlers and self._record is not None:
            self._append(handlers=list(handlers))

    def after_envs_settled(self) -> None:
        if self._record is None:
            return
        envs = dict(self._record.envs)
        for prefix in envs:
            self._note_env_left(prefix)
        for prefix, kept in envs.items():
            self._settle_copy_of_env(prefix, kept)

    def after_verified(self) -> None:
        # A run that left nothing to undo, as by only running commands, keeps no record.
        if self._record and not self._record.has_effect:
            self._warn_of_saved(self.history.discard(self._record))
        self._warn_of_saved(self.history.trim())

    def notes_on_failure(self) -> list[str]:
        if self._record is None or not self._record.has_effect:
            return []
        from provision.rollback.way_back import way_back  # slow to import

        return [way_back(self.host, self._record)]

    # The record.

    @property
    def record(self) -> Record:
        """The run's record. The first use opens it: that of an unfinished run if there is one, or else a new one."""
        if self._record is None and self.journal.open_record in self.history.paths():
            self._reopen(self.history.read(str(self.journal.open_record)))
        if self._record is None:
            self._record = self.history.new()
            self._append(start=_starting_point(self.host.facts), runs=[self.began])
            self.journal.open_record = self._record.path
            self.journal.save()
        return self._record

    def _append(self, **entry: Any) -> None:
        self.history.append(self.record, entry)

    def _warn_of_saved(self, folders: Iterable[str]) -> None:
        self.host.report.warnings += notes_on_saved(folders)

    def _reopen(self, record: Record) -> None:
        """Go on with the record of a run that did not finish, unless there is nothing in it.

        People have gone on working since, or a rollback was cut off. So what is as it was before has its copy made
        again, and what somebody else has changed is noted.
        """
        if not record.has_effect and not record.lasting:
            self._warn_of_saved(self.history.discard(record))
            return
        self._record = record

        unchanged = record.unchanged()
        edited = []
        touched = [*record.files.items(), *record.envs.items()]
        for (path, kept), now in zip(touched, self._read_files_and_envs(record), strict=True):
            if now == kept.before:
                unchanged.append(path)
            elif now is not None and kept.after not in (UNKNOWN, now) and path not in unchanged:
                edited.append(path)

        # These are collected first, since the entry takes them out of the record.
        outdated_files = {path: kept for path, kept in record.files.items() if path in unchanged and kept.folder}
        outdated_envs = {path: kept for path, kept in record.envs.items() if path in unchanged and kept.folder}
        self._append(runs=[self.began], unchanged=unchanged, edited=edited)
        self._delete_copies(outdated_files, outdated_envs)

    def _read_files_and_envs(self, record: Record) -> list[Any]:
        """Return what is there now of each of the record's files, and then of each of its envs."""
        of_files = [
            Call(remote.kept.fingerprint, path=path).as_account(kept.account) for path, kept in record.files.items()
        ]
        of_envs = [
            Call(remote.kept.sound_env_contents, prefix=prefix).as_account(kept.account)
            for prefix, kept in record.envs.items()
        ]
        return [*self.host.agent.ask_all(of_files), *self.host.agent.ask_all(of_envs)]

    def _delete_copies(self, files: dict[str, Kept], envs: dict[str, Kept]) -> None:
        removals = []
        for path, kept in files.items():
            removals.append(Call(remote.files.remove, path=f"{kept.folder}/{copy_name(path)}").as_account(kept.account))
        self.host.agent.ask_all(removals)
        for prefix, kept in envs.items():
            forget = Call(remote.kept.forget_env, copy=copy_of_env(prefix, kept.folder)).as_account(kept.account)
            self._warn_of_saved(self.host.agent.ask(forget))

    def _note_change(self, step: Step, change: Change, footprint: Footprint | None) -> None:
        """Record the change's summary, and those of its effects that need no copy."""
        summary = mask(step.label(change).summary)
        is_lasting = footprint is None and not step.is_handler
        footprint = footprint or Footprint()
        self._append(
            summary=summary,
            lasting=[summary] if is_lasting else [],
            handlers=[] if step.has_changed_when else list(step.notify),
            links=[footprint.link] if footprint.link else [],
            commands=[list(footprint.again)] if footprint.again else [],
            reversals=[asdict(reversal) for reversal in footprint.reversals],
        )

    # Files.

    def _folder_of_copies(self, account: str) -> str:
        state_folder = self.journal.folder if account == "root" else "~/.local/state/provision"
        return f"{state_folder}/kept/{self.record.name}"

    def _keep_files(self, step: Step, change: Change, footprint: Footprint) -> Fingerprints:
        """Copy the files that the change may replace, and return what they are."""
        account = step.resource.account
        folder = self._folder_of_copies(account)
        found = self.host.session(step).call(
            remote.kept.keep_files, patterns=_file_patterns(footprint), folder=folder, whole_folders=change.kind == "-"
        )
        before: Fingerprints = dict.fromkeys(footprint.paths) | found
        is_secret = step.secret or footprint.is_secret
        self._append(account=account, folder=folder, files=before, hidden=list(before) if is_secret else [])
        return before

    def _note_new_files(self, step: Step, known: Fingerprints | None, paths: Sequence[str]) -> None:
        """Record files that the step is about to make, so that a rollback removes them.

        `known` is what `_keep_files` found. It is None inside a kept env, which a rollback restores as a whole.
        """
        if known is None:
            return
        account = step.resource.account
        new = {path: None for path in paths if path not in known}
        self._append(account=account, folder=self._folder_of_copies(account), files=new)
        known.update(new)

    def _note_files_left(self, step: Step, footprint: Footprint, before: Fingerprints) -> None:
        account = step.resource.account
        found = self.host.session(step).call(
            remote.kept.files_left, patterns=_file_patterns(footprint), folder=self._folder_of_copies(account)
        )
        self._append(account=account, files_after=dict.fromkeys(before) | found)

    # Debian packages.

    def _installed_packages(self) -> dict[str, Package]:
        return dpkg_packages(self.host.agent.ask(PACKAGES)["stdout"])

    def _keep_outgoing_packages(self, step: Step, change: Change) -> None:
        """Keep the files of the packages that are replaced, since a failed upgrade may leave no way to get them."""
        footprint = step.resource.footprint(change)
        if not footprint or not footprint.outgoing:
            return
        outgoing = footprint.outgoing
        session = self.host.session(step)
        folder = self.record.package_folder
        offered = {name: version for name, version in outgoing.items() if name not in footprint.only_installed}
        download(session, offered, folder)
        # What could not be downloaded is packed up again from its installed files.
        fetched = already_fetched(session, folder, outgoing)
        for name in sorted(outgoing.keys() - fetched.keys()):
            session.call(remote.packages.repack, package=name, folder=folder)

    def _note_package_moves(self, step: Step, installed: dict[str, Package], moves: Sequence[PackageMove]) -> None:
        """Record what apt is about to do, with the holds and marks of the packages that it will replace or remove."""
        outgoing = [move.name for move in moves if move.before and move.name in installed]
        automatic = []
        if outgoing:  # apt-mark would otherwise list every package
            automatic = self.host.session(step).run_readonly(["apt-mark", "showauto", *outgoing])["stdout"].split()
        self._append(
            packages={move.name: [move.before, move.after] for move in moves},
            held={name: installed[name].held for name in outgoing},
            automatic=automatic,
        )

    def _note_packages_left(self, change: Change, before: dict[str, Package]) -> None:
        after = self._installed_packages()
        names = {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}
        names |= {move.name for move in change.packages}
        self._append(
            packages={name: [_version_in(before, name), _version_in(after, name)] for name in names},
            held={name: before[name].held for name in names if name in before},
            moved_holds=any(before[name].held != after[name].held for name in before.keys() & after.keys()),
        )

    # Envs.

    def _is_in_kept_env(self, change: Change) -> bool:
        return any(f"{change.path}/".startswith(f"{prefix}/") for prefix in self.record.envs)

    def _keep_env(self, step: Step, prefix: str) -> None:
        account = step.resource.account
        if prefix in self.record.envs:
            # The first copy stays. This entry only says that the env is being changed again.
            self._append(account=account, folder=self.record.envs[prefix].folder, envs={prefix: None})
            return

        session = self.host.session(step)
        # The copy goes on the env's own disk, so that it can be made of hard links.
        place = session.call(remote.env_moves.env_status, prefix=prefix)["place"]
        folder = f"{posixpath.dirname(place)}/{KEPT_ENVS}/{self.record.name}"
        self._append(account=account, folder=folder)

        copy = copy_of_env(prefix, folder)
        self._warn_of_saved(session.call(remote.kept.forget_env, copy=copy))  # an interrupted run may have left one
        before = session.call(remote.kept.keep_env, prefix=prefix, copy=copy)
        self._append(account=account, folder=folder, envs={prefix: before})

    def _note_env_left(self, prefix: str) -> None:
        account = self.record.envs[prefix].account
        contents = self.host.session().as_account(account).call(remote.kept.env_contents, prefix=prefix)
        self._append(account=account, envs_after={prefix: contents})

    def _settle_copy_of_env(self, prefix: str, kept: Kept) -> None:
        """Leave no work only in the copy, which will be deleted. Of a new env, note the files that it came with."""
        session = self.host.session().as_account(kept.account)
        copy = copy_of_env(prefix, kept.folder)
        session.call(remote.env_moves.drop_peoples_files_from, copy=copy, prefix=prefix)
        self._warn_of_saved(session.call(remote.env_moves.save_replaced_edits, copy=copy, prefix=prefix))
        if kept.before is None and prefix not in self.record.unlisted:
            self._append(unlisted={prefix: session.call(remote.env_files.unlisted_files, prefix=prefix)})
