"""Copies a folder from the controller, for `copy`. Hundreds of files go in each round trip."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from provision import remote
from provision.downloads.session import Session
from provision.downloads.uploads import Upload, local_digest, send_files
from provision.facts.files import FUTURE, FileInfo
from provision.model.change import DIFF_LIMIT, Change
from provision.model.errors import HostError
from provision.model.values import ControllerFile
from provision.resources.base import Footprint
from provision.resources.files.attributes import FileWork, WithAttributes, WritesFile
from provision.resources.state import State, StoppedMidway
from provision.transport.calls import Call

# Old and new contents are read, for diffs and for later tasks, until they take this much. Other files go by checksum.
_MOST_BYTES_READ = 16 << 20
# Files are sent in groups, so that Ctrl-C can stop the copy after any group, and so that the host needs spare room for
# only one group at a time.
_MOST_FILES_IN_A_GROUP = 500
_MOST_BYTES_IN_A_GROUP = 16 << 20


class SourceFile(NamedTuple):
    path: str
    dest: str
    mode: str | None  # the task's, with `preserve` replaced


class _DifferingFile(NamedTuple):
    source: SourceFile
    found: FileInfo
    size: int
    checksum: str


@dataclass(frozen=True)
class _FolderWork:
    new_folders: list[FileInfo]
    file_changes: list[tuple[SourceFile, Change]]


def _place_in_tree(change: Change) -> list[str]:
    return str(change.path).split("/")


def _groups_of(uploads: list[Upload], most_files: int) -> Iterator[list[Upload]]:
    group: list[Upload] = []
    size = 0
    for upload in uploads:
        if group and (len(group) == most_files or size + upload.size > _MOST_BYTES_IN_A_GROUP):
            yield group
            group = []
            size = 0
        group.append(upload)
        size += upload.size
    if group:
        yield group


@lru_cache(maxsize=4096)
def _shared_content(path: str, checksum: str) -> bytes:
    """Return a file's contents. All hosts' plans then hold the same copy of them."""
    return Path(path).read_bytes()


@dataclass(frozen=True, kw_only=True)
class FolderCopy(WritesFile):
    """The folders and plain files of a tree. Its change has a part for each one that differs."""

    src: ControllerFile
    dest: str
    folders: tuple[str, ...]  # on the host, each after the one that it is in
    files: tuple[SourceFile, ...]
    directory_mode: str | None
    force: bool
    follow: bool

    @property
    def target_path(self) -> str | None:
        return self.dest

    @property
    def target_paths(self) -> list[str]:
        return [*self.folders, *(file.dest for file in self.files)]

    def _read_of(self, paths: list[str], **options: Any) -> Call[Any]:
        return Call(remote.files.describe_all, paths=paths, **options).as_account(self.account)

    @cached_property
    def _folders_read(self) -> Call[Any]:
        return self._read_of(list(self.folders), follow=True)

    @cached_property
    def _files_read(self) -> Call[Any]:
        return self._read_of([file.dest for file in self.files], follow=self.follow, checksum="sha256")

    def reads(self) -> list[Call[Any]]:
        return [self._folders_read, self._files_read]

    @cached_property
    def _writer_by_mode(self) -> dict[str | None, WritesFile]:
        """This task once for each mode that its files are to have. There are several with `mode: preserve`."""
        modes = {file.mode for file in self.files}
        return {mode: replace(self, mode=mode) for mode in modes}

    @property
    def _folder_maker(self) -> WithAttributes:
        return replace(self, mode=self.directory_mode)

    def _new_folders(self, state: State) -> list[FileInfo]:
        """Return the folders that are missing. One that exists keeps its attributes."""
        missing = []
        for info in state.all_files(self._folders_read):
            if not info.exists:
                missing.append(info)
            elif info.kind != "directory":
                raise HostError(f"{info.path} is a {info.kind}, not a directory", hint="move it away")
        return missing

    def _sources_and_files(self, state: State) -> list[tuple[SourceFile, FileInfo]]:
        """Pair each source with its file on the host.

        Through links on the host, two sources may have the same file as their destination. The later source wins.
        """
        by_real_path = {}
        for source, found in zip(self.files, state.all_files(self._files_read), strict=True):
            by_real_path[found.real_path or found.path] = (source, found)
        return list(by_real_path.values())

    def _file_changes(self, state: State) -> list[tuple[SourceFile, Change]]:
        changes = []
        differing_files = []
        for source, found in self._sources_and_files(state):
            if found.kind == "directory":
                raise HostError(f"{found.path} is a directory, and {source.path} is a file", hint="move it away")
            if found.exists and not self.force:
                continue
            checksum = local_digest(source.path)
            if found.checksum != checksum:
                differing_files.append(_DifferingFile(source, found, Path(source.path).stat().st_size, checksum))
            elif change := self._writer_by_mode[source.mode].attribute_change(found):
                changes.append((source, change))
        changes += self._content_changes(state, differing_files)
        return sorted(changes, key=lambda each: _place_in_tree(each[1]))

    def _content_changes(self, state: State, differing_files: list[_DifferingFile]) -> list[tuple[SourceFile, Change]]:
        changes = []
        shown = []
        bytes_read = 0
        for differing in differing_files:
            source, found, size, checksum = differing
            if size <= DIFF_LIMIT and bytes_read < _MOST_BYTES_READ:
                bytes_read += size + min(found.size, DIFF_LIMIT)
                shown.append(differing)
            else:
                changes.append((source, self.copy_change(found, ControllerFile(source.path), size, checksum)))

        old_files = self._with_contents(state, [each.source.dest for each in shown if each.found.exists])
        for source, found, _, checksum in shown:
            content = _shared_content(source.path, checksum)
            if change := self._writer_by_mode[source.mode].content_change(old_files.get(source.dest, found), content):
                changes.append((source, change))
        return changes

    def _with_contents(self, state: State, paths: list[str]) -> dict[str, FileInfo]:
        if not paths:
            return {}
        read = self._read_of(paths, follow=self.follow, content=DIFF_LIMIT, checksum="sha256")
        state.load([read])
        return dict(zip(paths, state.all_files(read), strict=True))

    def change(self, state: State) -> Change | None:
        work = _FolderWork(self._new_folders(state), self._file_changes(state))
        parts = [Change("+", f"{info.path}/", info.path, actions=("mkdir",)) for info in work.new_folders]
        parts += [change for _, change in work.file_changes]
        if not parts:
            return None
        parts.sort(key=_place_in_tree)
        top = state.all_files(self._folders_read)[0]
        summary = f"{top.path}/ from {self.src}/"
        return Change("~" if top.exists else "+", summary, top.path, parts=tuple(parts), work=work)

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint(paths=tuple(str(part.path) for part in change.parts))

    def predict(self, state: State, change: Change) -> None:
        folder_work = change.work_as(_FolderWork)
        folder_maker = self._folder_maker
        for info in folder_work.new_folders:
            state.will_exist(replace(folder_maker.predicted(info, "directory"), modified=FUTURE))
        for source, part in folder_work.file_changes:
            WritesFile.predict(self._writer_by_mode[source.mode], state, part)

    def returned(self, state: State) -> Mapping[str, Any]:
        return {"src": self.src, "dest": self.dest.rstrip("/") + "/"}

    def apply(self, session: Session, state: State, change: Change) -> None:
        calls: list[Call[Any]] = []
        folder_work = change.work_as(_FolderWork)
        folder_maker = self._folder_maker
        for info in folder_work.new_folders:
            attributes = folder_maker.attributes(info, is_directory=True)
            calls.append(Call(remote.files.make_directory, path=info.path, **attributes))

        uploads = []
        for source, part in folder_work.file_changes:
            writer = self._writer_by_mode[source.mode]
            work = part.work_as(FileWork)
            if work.content is None and work.source is None:
                calls.append(Call(remote.files.set_attributes, path=work.found.path, **writer.attributes(work.found)))
            else:
                uploads.append(writer.upload_of(source.path, work))

        session.ask_all(calls)
        # A command that validates may take long, so then the run can stop after each file.
        for group in _groups_of(uploads, most_files=1 if self.validate else _MOST_FILES_IN_A_GROUP):
            if state.is_asked_to_stop():
                raise StoppedMidway
            send_files(session, group, self.validate)
