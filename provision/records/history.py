"""The records of what applies replaced: one file of JSON lines each, written ahead.

A record stays open until an apply verifies, so that one rollback undoes a failed apply with all its retries.
"""

import base64
import glob
import json
import time
import uuid
from dataclasses import dataclass, field
from typing import Any

from provision.model.errors import HostError
from provision.records.journal import Journal
from provision.transport.agent import Agent, call

FORMAT = 2
KEPT_RECORDS = 5
EXPIRED = ".expired"
UNKNOWN = "unknown"  # the run was cut off before it could say what it left


@dataclass
class Kept:
    """A file or an env: what it was, what the run left, and where its copy is."""

    account: str
    before: Any
    folder: str
    after: Any = UNKNOWN


@dataclass
class Record:
    path: str
    start: dict[str, Any] = field(default_factory=dict)
    packages: dict[str, list[str | None]] = field(default_factory=dict)  # name -> before, after
    held: dict[str, bool] = field(default_factory=dict)
    automatic: set[str] = field(default_factory=set)
    files: dict[str, Kept] = field(default_factory=dict)
    hidden: set[str] = field(default_factory=set)  # files of `no_log` tasks
    envs: dict[str, Kept] = field(default_factory=dict)
    links: dict[str, dict[str, str]] = field(default_factory=dict)
    commands: list[list[str]] = field(default_factory=list)  # to run again once the files are back
    handlers: list[str] = field(default_factory=list)
    lasting: list[str] = field(default_factory=list)  # what cannot be undone
    runs: list[float] = field(default_factory=list)  # when each run that added to it began, on its controller
    edited: set[str] = field(default_factory=set)  # by someone, between two of those runs
    folders: set[tuple[str, str]] = field(default_factory=set)  # account, folder of copies
    summaries: list[str] = field(default_factory=list)
    moved_holds: bool = False
    rollback_began: bool = False
    unlisted: dict[str, list[str]] = field(default_factory=dict)  # by env: files in no package when the run ended

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2].partition(".jsonl")[0]

    @property
    def package_folder(self) -> str:
        return f"{self.path.rpartition('/runs/')[0]}/kept/{self.name}/packages"

    def unchanged(self) -> list[str]:
        """What its runs touched and left as it was."""
        kept = [path for path, each in (self.files | self.envs).items() if each.before == each.after]
        return kept + [name for name, (before, after) in self.packages.items() if before == after]

    @property
    def has_effect(self) -> bool:
        """Whether a rollback would have anything to undo."""
        touched = len(self.files) + len(self.envs) + len(self.packages)
        return len(self.unchanged()) < touched or bool(self.links) or self.moved_holds

    @property
    def own_folder(self) -> str:
        return self.package_folder.rpartition("/")[0]

    def take_in(self, entry: dict[str, Any]) -> None:
        """The first word on what something was stands, and the last on what it became."""
        self.start = self.start or entry.get("start", {})
        self.moved_holds |= entry.get("moved_holds", False)
        self.rollback_began |= entry.get("rollback_began", False)
        self.unlisted |= entry.get("unlisted", {})
        if "summary" in entry:
            self.summaries.append(entry["summary"])
        for name in entry.get("unchanged", ()):
            self.edited.discard(name)
            self.files.pop(name, None)
            self.envs.pop(name, None)
        self.edited.update(entry.get("edited", ()))
        for name, (before, after) in entry.get("packages", {}).items():
            self.packages.setdefault(name, [before, after])[1] = after
        for name, held in entry.get("held", {}).items():
            self.held.setdefault(name, held)
        self.hidden.update(entry.get("hidden", ()))
        self.automatic.update(entry.get("automatic", ()))
        for kind, kept in (("files", self.files), ("envs", self.envs)):
            for path, before in entry.get(kind, {}).items():
                kept.setdefault(path, Kept(entry["account"], before, entry["folder"])).after = UNKNOWN
            for path, after in entry.get(f"{kind}_after", {}).items():
                kept.setdefault(path, Kept(entry["account"], None, "")).after = after
        if "folder" in entry:
            self.folders.add((entry["account"], entry["folder"]))
        for link in entry.get("links", ()):
            self.links.setdefault(link["link"], dict(link))["after"] = link["after"]
        for key in ("commands", "handlers", "lasting", "runs"):
            known = getattr(self, key)
            known += [item for item in entry.get(key, ()) if item not in known]


class History:
    def __init__(self, agent: Agent, journal: Journal) -> None:
        self.agent = agent
        self.folder = f"{journal.folder}/runs"
        self._searched = [f"{folder}/runs" for folder in reversed(journal.folders)]

    def _find(self, ending: str) -> list[str]:
        patterns = [f"{glob.escape(folder)}/*{ending}" for folder in self._searched]
        return [found["path"] for found in self.agent.ask(call("find", patterns=patterns))]

    def paths(self) -> list[str]:
        """Oldest first."""
        return self._find(".jsonl")

    def read(self, path: str) -> Record:
        found, record = self.agent.ask(call("describe", path=path, content=64 << 20)), Record(path)
        # A last line with no end is one that a crash cut short, ahead of its change.
        for line in base64.b64decode(found.get("content", "")).split(b"\n")[:-1]:
            try:
                entry = json.loads(line)
                if entry["format"] > FORMAT:
                    raise HostError(f"{path} is from a newer provision", hint="upgrade provision")
                record.take_in(entry)
            except (ValueError, KeyError, TypeError):
                raise HostError(
                    f"{path} is damaged", hint="remove it; that apply can then not be rolled back"
                ) from None
        return record

    def new(self) -> Record:
        paths = self.paths()
        # Counted, since clocks are wrong and two applies may share a second.
        last = max((int(path.rpartition("/n")[2][:6]) for path in paths if "/runs/n" in path), default=0)
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        return Record(f"{self.folder}/n{last + 1:06}-{stamp}-{uuid.uuid4().hex[:6]}.jsonl")

    def append(self, record: Record, entry: dict[str, Any]) -> None:
        entry = {"format": FORMAT, **entry}
        content = base64.b64encode(json.dumps(entry).encode() + b"\n").decode()
        self.agent.ask_all(
            [call("make_directory", path=self.folder), call("append", path=record.path, content=content, is_line=True)]
        )
        record.take_in(entry)

    def discard(self, record: Record) -> list[str]:
        """Delete a record with its copies. Returns the folders to which people's files in those were saved."""
        # Renamed first, so that no rollback starts on half of its copies, and an interruption loses track of none.
        expired = record.path.removesuffix(EXPIRED) + EXPIRED
        self.agent.ask(call("move", source=record.path, path=expired))
        forgetting = [call("forget", account, folder=folder) for account, folder in sorted(record.folders)]
        results = self.agent.batch(
            [*forgetting, call("forget", folder=record.own_folder), call("remove", path=expired)]
        )
        return [folder for result in results for folder in result.get("value") or ()]

    def trim(self, keep: int = KEPT_RECORDS) -> list[str]:
        """Keep the last records that have something to undo, and discard the older ones."""
        saved = []
        for path in self._find(EXPIRED):
            saved += self.discard(self.read(path))
        paths = self.paths()
        if len(paths) <= keep:
            return saved
        for path in reversed(paths):
            record = self.read(path)
            if keep == 0:
                saved += self.discard(record)
            elif record.has_effect:
                keep -= 1
        return saved
