"""The records of what applies replaced. Each is one file of JSON lines, and each line is written ahead of its change.

A record stays open until an apply verifies, so that one rollback undoes a failed apply with all its retries.
"""

import base64
import glob
import json
import posixpath
import re
import time
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from provision import remote
from provision.engine.journal import Journal
from provision.facts.files import FileInfo
from provision.model.errors import HostError
from provision.transport.calls import Call
from provision.transport.client import Agent

FORMAT = 2
KEPT_RECORDS = 5
EXPIRED = ".expired"  # is added to the name of a record that is being deleted
UNKNOWN = "unknown"  # the run was cut off before it could say what it left

_LARGEST_RECORD = 64 << 20
# Such as 000012 in n000012-20250301T101500Z-3fa9c1.jsonl.
_SERIAL_NUMBER = re.compile(r"n(\d{6})")

T = TypeVar("T")
Entry = dict[str, Any]  # one line of a record


class PackageVersions(NamedTuple):
    """A Debian package's version before and after an apply. None means that it was not installed."""

    before: str | None
    after: str | None


@dataclass
class Kept:
    """A file or an env: what it was, what the run left, and the folder that holds its copy."""

    account: str
    before: Any
    folder: str
    after: Any = UNKNOWN


def copy_of_env(prefix: str, folder: str) -> str:
    """Return the path of an env's copy in a folder of copies."""
    return f"{folder}/{posixpath.basename(prefix)}"


def _add_new(known: list[T], items: Iterable[T]) -> None:
    for item in items:
        if item not in known:
            known.append(item)


def _take_in_kept(kept: dict[str, Kept], entry: Entry, before_key: str, after_key: str) -> None:
    """Add what an entry says of files, or of envs."""
    for path, before in entry.get(before_key, {}).items():
        if path not in kept:
            kept[path] = Kept(entry["account"], before, entry["folder"])
        kept[path].after = UNKNOWN  # it is about to be changed
    for path, after in entry.get(after_key, {}).items():
        if path not in kept:  # the change made it
            kept[path] = Kept(entry["account"], None, "")
        kept[path].after = after


@dataclass
class Record:
    """The sum of a record's entries."""

    path: str
    start: dict[str, Any] = field(default_factory=dict)  # time, by, and the driver, cuda and cudnn that the host had
    packages: dict[str, PackageVersions] = field(default_factory=dict)
    held: dict[str, bool] = field(default_factory=dict)  # whether apt held each package
    automatic: set[str] = field(default_factory=set)  # packages that were marked as automatically installed
    files: dict[str, Kept] = field(default_factory=dict)
    hidden: set[str] = field(default_factory=set)  # files of `no_log` tasks
    envs: dict[str, Kept] = field(default_factory=dict)
    links: dict[str, dict[str, str]] = field(default_factory=dict)  # alternatives: name, link, before and after
    commands: list[list[str]] = field(default_factory=list)  # to run again once the files are back
    reversals: list[dict[str, Any]] = field(default_factory=list)  # the fields of each `Reversal`, oldest first
    handlers: list[str] = field(default_factory=list)
    lasting: list[str] = field(default_factory=list)  # the summaries of changes that cannot be undone
    runs: list[float] = field(default_factory=list)  # when each run that added to it began, on its controller
    edited: set[str] = field(default_factory=set)  # files and envs that someone changed between two of those runs
    folders: set[tuple[str, str]] = field(default_factory=set)  # each folder of copies, after its account
    summaries: list[str] = field(default_factory=list)
    moved_holds: bool = False
    rollback_began: bool = False
    unlisted: dict[str, list[str]] = field(default_factory=dict)  # by env: files in no package when the run ended

    @property
    def name(self) -> str:
        return posixpath.basename(self.path).partition(".jsonl")[0]

    @property
    def own_folder(self) -> str:
        """The folder for this record's copies that lies beside the records."""
        state_folder = self.path.rpartition("/runs/")[0]
        return f"{state_folder}/kept/{self.name}"

    @property
    def package_folder(self) -> str:
        return f"{self.own_folder}/packages"

    @property
    def has_effect(self) -> bool:
        """Whether a rollback would have anything to undo."""
        touched = len(self.files) + len(self.envs) + len(self.packages)
        return len(self.unchanged()) < touched or bool(self.links or self.reversals) or self.moved_holds

    def unchanged(self) -> list[str]:
        """Return the files, envs and packages that its runs touched, but left as they were."""
        paths = [path for path, kept in (self.files | self.envs).items() if kept.before == kept.after]
        packages = [name for name, versions in self.packages.items() if versions.before == versions.after]
        return paths + packages

    def take_in(self, entry: Entry) -> None:
        """Add one entry. The first entry that says what something was counts, and the last that says what it became."""
        self._take_in_progress(entry)
        self._take_in_packages(entry)
        self._take_in_files_and_envs(entry)
        self._take_in_side_effects(entry)

    def _take_in_progress(self, entry: Entry) -> None:
        if not self.start:
            self.start = entry.get("start", {})
        _add_new(self.runs, entry.get("runs", ()))
        if "summary" in entry:
            self.summaries.append(entry["summary"])
        if entry.get("rollback_began"):
            self.rollback_began = True

    def _take_in_packages(self, entry: Entry) -> None:
        for name, (before, after) in entry.get("packages", {}).items():
            if name in self.packages:
                before = self.packages[name].before
            self.packages[name] = PackageVersions(before, after)
        for name, was_held in entry.get("held", {}).items():
            self.held.setdefault(name, was_held)
        self.automatic.update(entry.get("automatic", ()))
        if entry.get("moved_holds"):
            self.moved_holds = True

    def _take_in_files_and_envs(self, entry: Entry) -> None:
        # A later run found these as they were at first, and starts afresh with them.
        for path in entry.get("unchanged", ()):
            self.edited.discard(path)
            self.files.pop(path, None)
            self.envs.pop(path, None)
        self.edited.update(entry.get("edited", ()))
        self.hidden.update(entry.get("hidden", ()))
        self.unlisted.update(entry.get("unlisted", {}))
        _take_in_kept(self.files, entry, "files", "files_after")
        _take_in_kept(self.envs, entry, "envs", "envs_after")
        if "folder" in entry:
            self.folders.add((entry["account"], entry["folder"]))

    def _take_in_side_effects(self, entry: Entry) -> None:
        for link in entry.get("links", ()):
            known = self.links.setdefault(link["link"], dict(link))
            known["after"] = link["after"]
        _add_new(self.commands, entry.get("commands", ()))
        _add_new(self.reversals, entry.get("reversals", ()))
        _add_new(self.handlers, entry.get("handlers", ()))
        _add_new(self.lasting, entry.get("lasting", ()))


class History:
    """The records on one host."""

    def __init__(self, journal: Journal) -> None:
        self._connection = journal.connection
        self.folder = f"{journal.folder}/runs"
        self._searched_folders = [f"{folder}/runs" for folder in reversed(journal.folders)]

    @property
    def agent(self) -> Agent:
        return self._connection.agent

    def _find(self, ending: str) -> list[str]:
        patterns = [f"{glob.escape(folder)}/*{ending}" for folder in self._searched_folders]
        found = self.agent.ask(Call(remote.files.find, patterns=patterns))
        return [file.path for file in FileInfo.all_of(found)]

    def paths(self) -> list[str]:
        """Return the records' paths, oldest first."""
        return self._find(".jsonl")

    def read(self, path: str) -> Record:
        file = FileInfo.of(self.agent.ask(Call(remote.files.describe, path=path, content=_LARGEST_RECORD)))
        # A last line with no end is one that a crash cut short, ahead of its change.
        whole_lines = (file.content or b"").split(b"\n")[:-1]
        record = Record(path)
        for line in whole_lines:
            try:
                entry = json.loads(line)
                if entry["format"] > FORMAT:
                    raise HostError(f"{path} is from a newer provision", hint="upgrade provision")
                record.take_in(entry)
            except (ValueError, KeyError, TypeError, AttributeError):
                hint = "remove it; that apply can then not be rolled back"
                raise HostError(f"{path} is damaged", hint=hint) from None
        return record

    def new(self) -> Record:
        """Return an empty record that sorts after all the others. It has no file until something is appended."""
        # Records are numbered, since clocks may be wrong and two applies may share a second.
        last_number = 0
        for path in self.paths():
            if numbered := _SERIAL_NUMBER.match(posixpath.basename(path)):
                last_number = max(last_number, int(numbered[1]))
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        return Record(f"{self.folder}/n{last_number + 1:06}-{stamp}-{uuid.uuid4().hex[:6]}.jsonl")

    def append(self, record: Record, entry: Entry) -> None:
        """Add an entry to the record's file, and then to the record."""
        entry = {"format": FORMAT, **entry}
        content = base64.b64encode(json.dumps(entry).encode() + b"\n").decode()
        self.agent.ask_all(
            [
                Call(remote.files.make_directory, path=self.folder),
                Call(remote.files.append, path=record.path, content=content, is_line=True),
            ]
        )
        record.take_in(entry)

    def discard(self, record: Record) -> list[str]:
        """Delete a record with its copies. Return the folders to which people's files in those copies were saved."""
        # It is renamed first, so that no rollback starts on half of its copies, and an interruption loses none.
        expired = record.path.removesuffix(EXPIRED) + EXPIRED
        self.agent.ask(Call(remote.files.move, source=record.path, path=expired))

        calls: list[Call[Any]] = []
        for account, folder in sorted(record.folders):
            calls.append(Call(remote.kept.forget, folder=folder).as_account(account))
        calls.append(Call(remote.kept.forget, folder=record.own_folder))
        calls.append(Call(remote.files.remove, path=expired))

        saved: list[str] = []
        for result in self.agent.batch(calls):
            saved += result.get("value") or []
        return saved

    def trim(self, keep: int = KEPT_RECORDS) -> list[str]:
        """Keep the last records that have something to undo, and discard the older ones, as `discard` does."""
        saved = []
        for path in self._find(EXPIRED):  # their deletion was interrupted
            saved += self.discard(self.read(path))
        paths = self.paths()
        if len(paths) <= keep:
            return saved

        kept_so_far = 0
        for path in reversed(paths):
            record = self.read(path)
            if kept_so_far == keep:
                saved += self.discard(record)
            elif record.has_effect:
                kept_so_far += 1
        return saved
