"""Keeps what each change is about to replace, so that `rollback` can put it back."""

import glob
import posixpath
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from provision.engine.host import Host
from provision.engine.steps import Step
from provision.facts.parsers import dpkg_packages
from provision.model.change import Change, PackageMove
from provision.model.errors import HostError
from provision.model.facts import Package
from provision.model.secrets import mask
from provision.records.history import UNKNOWN, History, Kept, Record
from provision.records.journal import Journal
from provision.remote.env_places import KEPT_ENVS
from provision.remote.kept import copy_name
from provision.resources.apt_files import already_fetched, download
from provision.resources.base import Footprint
from provision.resources.state import PACKAGES, State
from provision.stack.cudnn import installed_cudnn
from provision.transport.agent import call


def copy_of_env(prefix: str, kept: Kept) -> str:
    return f"{kept.folder}/{posixpath.basename(prefix)}"


class Recorder:
    def __init__(self, host: Host, journal: Journal, holder: str, began: float, state: State) -> None:
        self.began, self.state = began, state
        self.host, self.journal, self.holder = host, journal, holder
        self.history = History(host.agent, journal)
        self._record: Record | None = None

    def _start(self) -> dict[str, Any]:
        facts = self.host.facts
        default = facts.toolkits[0].version if facts.toolkits else None
        return {
            "time": time.strftime("%Y-%m-%d %H:%M %Z"),
            "by": self.holder,
            "driver": facts.driver and {"version": facts.driver.version, "modules": facts.driver.modules},
            "cuda": default,
            "cudnn": next(iter(installed_cudnn(facts, default).values()), None) if default else None,
        }

    def _reopen(self, record: Record) -> None:
        """Go on with the record of a run that did not finish.

        People have gone on working since, or a rollback was cut off. So what is as it was before has its copy made
        again, and what somebody else has changed is noted.
        """
        if not record.has_effect and not record.lasting:
            self.state.note_saved(self.history.discard(record))
            return
        self._record = record
        agent, unchanged, edited = self.host.agent, record.unchanged(), []
        found = agent.ask_all([call("fingerprint", kept.account, path=path) for path, kept in record.files.items()])
        found += agent.ask_all(
            [call("sound_env_contents", kept.account, prefix=path) for path, kept in record.envs.items()]
        )
        for (path, kept), now in zip([*record.files.items(), *record.envs.items()], found, strict=True):
            if now == kept.before:
                unchanged.append(path)
            elif kept.after not in (UNKNOWN, now) and path not in unchanged and now is not None:
                edited.append(path)

        outdated = [(path, kept) for path, kept in record.files.items() if path in unchanged and kept.folder]
        envs = [(path, kept) for path, kept in record.envs.items() if path in unchanged and kept.folder]
        self._append(runs=[self.began], unchanged=unchanged, edited=edited)
        agent.ask_all(
            [call("remove", kept.account, path=f"{kept.folder}/{copy_name(path)}") for path, kept in outdated]
        )
        for path, kept in envs:
            self.state.note_saved(agent.ask(call("forget_env", kept.account, copy=copy_of_env(path, kept))))

    def take_up_after_reboot(self) -> None:
        self._record = self.history.read(str(self.journal.open_record))

    @property
    def has_begun(self) -> bool:
        return self._record is not None

    @property
    def has_effect(self) -> bool:
        return bool(self._record and self._record.has_effect)

    @property
    def record(self) -> Record:
        if self._record is None and self.journal.open_record in self.history.paths():
            self._reopen(self.history.read(str(self.journal.open_record)))
        if self._record is None:
            self._record = self.history.new()
            self._append(start=self._start(), runs=[self.began])
            self.journal.open_record = self._record.path
            self.journal.save()
        return self._record

    def _append(self, **entry: Any) -> None:
        self.history.append(self.record, entry)

    def _packages(self) -> dict[str, Package]:
        return dpkg_packages(self.host.agent.ask(PACKAGES)["stdout"])

    def keep_packages(self, step: Step, change: Change) -> None:
        """Those that a failed upgrade may leave no way to download."""
        footprint = step.resource.footprint(change)
        if not footprint or not footprint.outgoing:
            return
        session, folder = self.host.session(step), self.record.package_folder
        offered = {
            name: version for name, version in footprint.outgoing.items() if name not in footprint.only_installed
        }
        download(session, offered, folder)
        for name in sorted(footprint.outgoing.keys() - already_fetched(session, folder, footprint.outgoing).keys()):
            session.do("repack", package=name, folder=folder)

    def _keep_env(self, step: Step, prefix: str) -> None:
        if prefix not in self.record.envs:
            # On the env's own disk, so that the copy can be hard links.
            place = self.host.session(step).do("env_situation", prefix=prefix)["place"]
            folder = f"{posixpath.dirname(place)}/{KEPT_ENVS}/{self.record.name}"
            self._append(account=step.resource.account, folder=folder)
            session, copy = self.host.session(step), f"{folder}/{posixpath.basename(prefix)}"
            self.state.note_saved(session.do("forget_env", copy=copy))  # an interrupted run may have left one
            before = session.do("keep_env", prefix=prefix, copy=copy)
        else:
            folder, before = self.record.envs[prefix].folder, None
        self._append(account=step.resource.account, folder=folder, envs={prefix: before})

    def _copies_of(self, account: str) -> str:
        return f"{self.journal.folder if account == 'root' else '~/.local/state/provision'}/kept/{self.record.name}"

    def _keep_files(self, step: Step, change: Change, footprint: Footprint) -> dict[str, Any]:
        account, folder = step.resource.account, self._copies_of(step.resource.account)
        patterns = [*map(glob.escape, footprint.paths), *footprint.patterns]
        found = self.host.session(step).do(
            "keep_files", patterns=patterns, folder=folder, whole_folders=change.kind == "-"
        )
        before: dict[str, Any] = dict.fromkeys(footprint.paths) | found
        self._append(account=account, folder=folder, files=before, hidden=list(before) * step.secret)
        return before

    def _note_new_files(self, step: Step, known: dict[str, Any] | None, paths: Sequence[str]) -> None:
        """Record files that the step is about to make, so that a rollback removes them.

        `known` is what `_keep_files` found. It is None inside a kept env, which a rollback restores as a whole.
        """
        if known is None:
            return
        new = {path: None for path in paths if path not in known}
        self._append(account=step.resource.account, folder=self._copies_of(step.resource.account), files=new)
        known.update(new)

    def _note_packages(self, before: dict[str, Package], change: Change) -> None:
        after = self._packages()
        names = {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}
        names |= {move.name for move in change.packages}
        self._append(
            packages={
                name: [side[name].version if name in side else None for side in (before, after)] for name in names
            },
            held={name: before[name].held for name in names if name in before},
            moved_holds=any(before[name].held != after[name].held for name in before.keys() & after.keys()),
        )

    def _note_intent(self, step: Step, packages: dict[str, Package], moves: Sequence[PackageMove]) -> None:
        going = [move.name for move in moves if move.before and move.name in packages]
        marked = self.host.session(step).look(["apt-mark", "showauto", *going])["stdout"].split() if going else []
        self._append(
            packages={move.name: [move.before, move.after] for move in moves},
            held={name: packages[name].held for name in going},
            automatic=marked,
        )

    def note_envs(self, *prefixes: str) -> None:
        """As they are now."""
        for prefix in prefixes or list(self._record.envs if self._record else ()):
            account = self.record.envs[prefix].account
            now = self.host.session().as_account(account).do("env_contents", prefix=prefix)
            self._append(account=account, envs_after={prefix: now})

    def note_settled_envs(self) -> None:
        """The run changes its envs no further."""
        self.note_envs()
        for prefix, kept in list(self._record.envs.items()) if self._record else ():
            session = self.host.session().as_account(kept.account)
            session.do("drop_peoples_files_from", copy=copy_of_env(prefix, kept), prefix=prefix)
            self.state.note_saved(session.do("save_replaced_edits", copy=copy_of_env(prefix, kept), prefix=prefix))
            if kept.before is None and prefix not in self.record.unlisted:
                self._append(unlisted={prefix: session.do("unlisted_files", prefix=prefix)})

    def close(self) -> None:
        """The host has verified. A run that left nothing to undo, as by only running commands, keeps no record."""
        if self._record and not self._record.has_effect:
            self.state.note_saved(self.history.discard(self._record))
        self.state.note_saved(self.history.trim())

    @contextmanager
    def around(self, step: Step, change: Change) -> Iterator[None]:
        footprint, summary = step.resource.footprint(change), mask(step.label(change).summary)
        lasting = [summary] * (footprint is None and step.handles is None)
        footprint = footprint or Footprint()
        in_kept_env = any(f"{change.path}/".startswith(f"{prefix}/") for prefix in self.record.envs)
        self._append(
            summary=summary,
            lasting=lasting,
            handlers=list(step.notify),
            links=[footprint.link] if footprint.link else [],
            commands=[list(footprint.again)] if footprint.again else [],
        )
        has_files = (footprint.paths or footprint.patterns) and not in_kept_env
        files = self._keep_files(step, change, footprint) if has_files else None
        self.state.announce_files = partial(self._note_new_files, step, files)
        packages = self._packages() if footprint.packages else None
        if packages is not None:
            self.state.announce_packages = partial(self._note_intent, step, packages)
            self._note_intent(step, packages, change.packages)
            self.keep_packages(step, change)
        if footprint.env:
            self._keep_env(step, footprint.env)
        try:
            yield
        finally:
            with suppress(HostError):  # what stays unknown is rolled back all the same
                if files is not None:
                    patterns = [*map(glob.escape, footprint.paths), *footprint.patterns]
                    folder = self._copies_of(step.resource.account)
                    after = dict.fromkeys(files) | self.host.session(step).do(
                        "files_left", patterns=patterns, folder=folder
                    )
                    self._append(account=step.resource.account, files_after=after)
                if packages is not None:
                    self._note_packages(packages, change)
                if footprint.env:
                    self.note_envs(footprint.env)
