"""Copies a folder within the host, for `copy` with `remote_src`."""

import posixpath
from dataclasses import dataclass, replace
from typing import Any

from provision import remote
from provision.downloads.session import Session
from provision.facts.files import FileInfo
from provision.model.change import Change
from provision.model.errors import HostError
from provision.model.paths import is_within
from provision.resources.files.attributes import WithAttributes
from provision.resources.state import State
from provision.transport.calls import Call

_MOST_PATHS_SHOWN = 20


@dataclass(frozen=True)
class TreeWork:
    copies: tuple[tuple[FileInfo, FileInfo], ...]  # each source, with what is now where it goes; a folder comes first
    misowned: tuple[FileInfo, ...]
    top_mode: int | None  # the mode that `dest` itself is to get, if it lacks it
    paths: tuple[str, ...]  # all that change


@dataclass(frozen=True, kw_only=True)
class TreeCopy(WithAttributes):
    """What is copied keeps its mode. As in Ansible, `owner` and `group` are for all that is in `dest`."""

    source: str
    dest: str
    force: bool
    top_mode: str | None  # the task's `mode`, which Ansible gives only to the folder itself

    def _tree(self, state: State, top: str) -> dict[str, FileInfo]:
        """Return a folder and all that is in it, by their paths within it. The folder's own is empty."""
        top_read = self.describe(top, follow=True)
        tree_read = Call(remote.files.tree, path=top).as_account(self.account)
        state.load([top_read, tree_read])
        entries = {"": FileInfo.of(state.value(top_read))}
        for info in FileInfo.all_of(state.value(tree_read)):
            entries[posixpath.relpath(info.path, top)] = info
        return entries

    def _checksum_read(self, info: FileInfo) -> Call[Any]:
        return self.describe(info.path, checksum="sha256")

    def _differs(self, state: State, source: FileInfo, dest: FileInfo) -> bool:
        if not dest.exists:
            return True
        if (source.kind == "directory") != (dest.kind == "directory"):
            raise HostError(f"{dest.path} is a {dest.kind}, and {source.path} is a {source.kind}", hint="move it away")
        if source.kind == "directory" or not self.force:
            return False
        if source.kind != dest.kind or source.size != dest.size or source.target != dest.target:
            return True
        if source.kind == "link":
            return False
        checksums = [state.value(self._checksum_read(info))["checksum"] for info in (source, dest)]
        return bool(checksums[0] != checksums[1])

    def _new_top_mode(self, source: FileInfo, dest: FileInfo) -> int | None:
        current = dest.mode if dest.exists else source.mode
        wanted = replace(self, mode=self.top_mode).attributes(replace(source, mode=current))["mode"]
        if self.top_mode == "preserve":
            wanted = source.mode
        return None if wanted == current else wanted

    def change(self, state: State) -> Change | None:
        if is_within(self.dest, self.source) and self.dest != self.source:
            raise HostError(f"{self.dest} is inside {self.source}", hint="copy it somewhere else")
        sources = self._tree(state, self.source)
        existing = self._tree(state, self.dest)
        pairs = []
        for name, source in sorted(sources.items()):
            if source.kind != "special" and source.exists:
                pairs.append((source, existing.get(name) or FileInfo(posixpath.normpath(f"{self.dest}/{name}"))))
        alike = [pair for pair in pairs if pair[0].kind == pair[1].kind == "file" and pair[0].size == pair[1].size]
        state.load(self._checksum_read(info) for pair in alike for info in pair)

        copies = tuple((source, dest) for source, dest in pairs if self._differs(state, source, dest))
        misowned = tuple(info for info in existing.values() if info.exists and self.differences(info))
        top_mode = self._new_top_mode(sources[""], existing[""])
        parent_read = self.describe(posixpath.dirname(self.dest), follow=True)
        state.load([parent_read])
        parent = state.file(parent_read)
        paths = [] if parent.exists else [parent.path]
        if top_mode is not None:
            paths.append(self.dest)
        paths = list(dict.fromkeys([*paths, *(dest.path for _, dest in copies), *(info.path for info in misowned)]))
        # The folders were read as they are now, and not as the plan's earlier steps will leave them.
        is_stale = any(is_within(path, self.source) or is_within(path, self.dest) for path in state.files)
        if not paths and not is_stale:
            return None
        details = paths[:_MOST_PATHS_SHOWN]
        if len(paths) > len(details):
            details.append(f"and {len(paths) - len(details)} more")
        change = Change(
            "~" if existing[""].exists else "+",
            f"{self.dest}/ from {self.source}/",
            self.dest,
            details=tuple(details),
            actions=("copy", self.source, *paths),
            work=TreeWork(copies, misowned, top_mode, tuple(paths)),
        )
        return replace(change, provisional=is_stale, may_run=not paths)

    def apply(self, session: Session, state: State, change: Change) -> None:
        work = change.work_as(TreeWork)
        owners: dict[str, Any] = {"owner": self.owner, "group": self.group}
        calls: list[Call[Any]] = []
        # A folder gets its mode last, since that may shut this account out.
        closing = [Call(remote.files.set_attributes, path=self.dest, mode=work.top_mode)]
        for source, dest in work.copies:
            if source.kind == "directory":
                calls.append(Call(remote.files.make_directory, path=posixpath.dirname(dest.path)))
                calls.append(Call(remote.files.make_directory, path=dest.path, mode=0o700))
                closing.append(Call(remote.files.set_attributes, path=dest.path, mode=source.mode, **owners))
            elif source.kind == "link":
                calls.append(Call(remote.files.link, path=dest.path, target=str(source.target)))
                calls.append(Call(remote.files.set_attributes, path=dest.path, **owners))
            else:
                attributes = {"mode": source.mode, **owners}
                calls.append(Call(remote.files.write, path=dest.path, source=source.path, attributes=attributes))
        calls += [Call(remote.files.set_attributes, path=info.path, **owners) for info in work.misowned]
        session.agent.ask_all([call.as_account(self.account) for call in (*calls, *reversed(closing))])
