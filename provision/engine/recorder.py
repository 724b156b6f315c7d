"""Keeps what each change is about to replace, so that `rollback` can put it back."""

import glob
import posixpath
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from provision.engine.host import Host
from provision.engine.steps import Step
from provision.facts.parsers import dpkg_packages
from provision.model.change import Change
from provision.model.errors import HostError
from provision.model.facts import Package
from provision.model.secrets import redact
from provision.records.history import UNKNOWN, History, Record
from provision.records.journal import Journal
from provision.remote.kept import copy_name
from provision.resources.apt_files import already_fetched, download
from provision.resources.base import Footprint
from provision.resources.state import PACKAGES
from provision.stack.cudnn import installed_cudnn
from provision.transport.agent import call


class Recorder:
    def __init__(self, host: Host, journal: Journal, holder: str, began: float) -> None:
        self.began = began
        self.host, self.journal, self.holder = host, journal, holder
        self.history = History(host.agent, journal.folder)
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
        """People go on working after a failed apply, so its old copies may no longer be what this one replaces."""
        if not record.has_effect and not record.lasting:
            self.history.discard(record)
            return
        self._record, unchanged = record, record.unchanged()
        kept = [(path, each, "fingerprint", "path") for path, each in record.files.items()]
        kept += [(path, each, "env_contents", "prefix") for path, each in record.envs.items()]
        now = self.host.agent.ask_all([call(op, each.account, **{key: path}) for path, each, op, key in kept])
        edited = [path for (path, each, *_), found in zip(kept, now, strict=True) if each.after not in (UNKNOWN, found)]
        copies = [
            call(
                "remove",
                each.account,
                path=f"{each.folder}/{posixpath.basename(path) if path in record.envs else copy_name(path)}",
            )
            for path, each, *_ in kept
            if path in unchanged and each.folder
        ]
        self.host.agent.ask_all(copies)
        self._append(runs=[self.began], unchanged=unchanged, edited=[path for path in edited if path not in unchanged])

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
            folder = f"{posixpath.dirname(prefix)}/.provision-kept/{self.record.name}"
            self._append(account=step.resource.account, folder=folder)
            before = self.host.session(step).do(
                "keep_env", prefix=prefix, copy=f"{folder}/{posixpath.basename(prefix)}"
            )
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

    def _note_packages(self, before: dict[str, Package], change: Change) -> None:
        after = self._packages()
        names = {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}
        names |= {move.name for move in change.packages}
        self._append(
            packages={
                name: [side[name].version if name in side else None for side in (before, after)] for name in names
            },
            held={name: before[name].held for name in names if name in before},
        )

    def _note_intent(self, step: Step, change: Change, packages: dict[str, Package]) -> None:
        going = [move.name for move in change.packages if move.before and move.name in packages]
        marked = self.host.session(step).look(["apt-mark", "showauto", *going])["stdout"].split() if going else []
        self._append(
            packages={move.name: [move.before, move.after] for move in change.packages},
            held={name: packages[name].held for name in going},
            automatic=marked,
        )

    def note_envs(self, *prefixes: str) -> None:
        """As they are now."""
        for prefix in prefixes or list(self._record.envs if self._record else ()):
            account = self.record.envs[prefix].account
            now = self.host.session().as_account(account).do("env_contents", prefix=prefix)
            self._append(account=account, envs_after={prefix: now})

    @contextmanager
    def around(self, step: Step, change: Change) -> Iterator[None]:
        footprint, summary = step.resource.footprint(change), redact(step.label(change).summary)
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
        packages = self._packages() if footprint.packages else None
        if packages is not None:
            self._note_intent(step, change, packages)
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
