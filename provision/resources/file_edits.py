"""The base class of the tasks that may write or remove several files of the system's in one step."""

import base64
import hashlib
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any, Literal

from provision import remote
from provision.downloads.session import Session
from provision.facts.files import FileInfo
from provision.model.change import Change, Outcome
from provision.resources.base import Footprint, Resource
from provision.resources.state import NotYet, State
from provision.transport.calls import Call

_MAX_BYTES = 4 << 20
_VERBS = {"+": "writes", "~": "edits", "-": "removes"}


def read_file(path: str) -> Call[Any]:
    return Call(remote.files.describe, path=path, content=_MAX_BYTES, follow=True)


def read_files(*patterns: str) -> Call[Any]:
    return Call(remote.files.find, patterns=list(patterns), content=_MAX_BYTES, follow=True)


def with_content(file: FileInfo) -> FileInfo:
    """Return the file, unless editing it would lose contents that have not been read."""
    if file.exists and file.content is None:
        raise NotYet(f"{file.path} cannot be edited, since it is too large or is not a regular file")
    return file


def files_found(state: State, read: Call[Any]) -> list[FileInfo]:
    """Return the files of a `read_files` call as they will be after the earlier steps, with those that are new."""
    files = {file.path: file for file in state.matches(read)}
    for path, file in state.files.items():
        if any(fnmatchcase(path, pattern) for pattern in read.args["patterns"]):
            files[path] = file
    return [file for file in files.values() if file.kind == "file"]


@dataclass(frozen=True)
class FileEdit:
    found: FileInfo
    content: bytes | None  # None removes the file
    mode: int | None = None  # by default that of the old file, or 0644

    @classmethod
    def to_text(cls, found: FileInfo, text: str, mode: int | None = None) -> "FileEdit":
        return cls(found, text.encode(errors="surrogateescape"), mode)

    @property
    def has_effect(self) -> bool:
        if self.content is None:
            return self.found.exists
        return self.content != self.found.content or self.mode not in (None, self.found.mode)

    @property
    def mark(self) -> Literal["+", "~", "-"]:
        if self.content is None:
            return "-"
        return "~" if self.found.exists else "+"

    @property
    def outcome(self) -> FileInfo:
        """The file as it will be."""
        if self.content is None:
            return FileInfo(self.found.path)
        file = self.found if self.found.exists else replace(self.found, mode=0o644, owner="root", group="root")
        return replace(file.holding(self.content), mode=file.mode if self.mode is None else self.mode)

    def carry_out(self, session: Session) -> None:
        path = self.found.path
        if self.content is None:
            session.call(remote.files.remove, path=path)
            return
        session.call(remote.files.make_directory, path=posixpath.dirname(path))
        session.call(
            remote.files.write,
            path=path,
            content=base64.b64encode(self.content).decode(),
            expect=hashlib.sha256(self.found.content or b"").hexdigest() if self.found.exists else "absent",
            attributes={"mode": self.mode},
        )


@dataclass(frozen=True)
class FileEdits:
    edits: tuple[FileEdit, ...]


def change_of(edits: Sequence[FileEdit], what: str = "") -> Change | None:
    """Return the change that makes those edits that have an effect. The first file's diff is shown."""
    edits = [edit for edit in edits if edit.has_effect]
    if not edits:
        return None
    first, *others = edits
    actions = []
    for edit in edits:
        digest = hashlib.sha256(edit.content or b"").hexdigest()
        actions += [edit.mark, edit.found.path, digest, str(edit.mode)]
    return Change(
        first.mark,
        f"{first.found.path}: {what}" if what else first.found.path,
        first.found.path,
        before=first.found.content,
        after=first.content,
        details=tuple(f"> also {_VERBS[edit.mark]} {edit.found.path}" for edit in others),
        actions=tuple(actions),
        work=FileEdits(tuple(edits)),
    )


def edits_in(change: Change) -> tuple[FileEdit, ...]:
    """Return a change's edits. One that a plan could not examine has none."""
    return change.work_as(FileEdits).edits if change.work else ()


@dataclass(frozen=True, kw_only=True)
class EditsFiles(Resource):
    """A task whose change comes from `change_of`."""

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        """A link stays a link, so an edit goes to the file that it leads to."""
        edits = []
        for edit in edits_in(change):
            if edit.found.exists and edit.content is not None:
                real_path = session.call(remote.files.describe, path=edit.found.path, follow=True)["path"]
                edit = replace(edit, found=replace(edit.found, path=real_path))
            edits.append(edit)
        return replace(change, work=FileEdits(tuple(edits)))

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint(paths=tuple(edit.found.path for edit in edits_in(change)))

    def predict(self, state: State, change: Change) -> None:
        for edit in edits_in(change):
            state.will_exist(edit.outcome)

    def apply(self, session: Session, state: State, change: Change) -> Outcome | None:
        for edit in edits_in(change):
            edit.carry_out(session)
        return None

    def take_back(self, session: Session, change: Change) -> None:
        """Undo the edits that `apply` has just made."""
        for edit in edits_in(change):
            former_mode = edit.found.mode if edit.found.exists else None
            FileEdit(edit.outcome, edit.found.content, former_mode).carry_out(session)
