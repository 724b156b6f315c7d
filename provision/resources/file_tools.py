"""What the tasks that leave a file share: owner, group and mode, and writing contents."""

import base64
import hashlib
import posixpath
import time
from dataclasses import dataclass, replace
from typing import Any

from provision.model.change import Change
from provision.model.errors import HostError
from provision.resources.arguments import arg
from provision.resources.base import Footprint, Resource
from provision.resources.modes import apply_mode
from provision.resources.state import FileInfo, NotYet, State
from provision.transport.agent import Call, call
from provision.transport.session import Session

EDIT_LIMIT = 16 << 20


@dataclass(frozen=True, kw_only=True)
class WithAttributes(Resource):
    mode: str | None = arg("mode", 'Permissions, such as "0644" or "u=rw,go=r"', None)
    owner: str | None = arg("name", "The account that owns it", None)
    group: str | None = arg("name", "The group that owns it", None)

    def describe(self, path: str, **options: Any) -> Call:
        return call("describe", self.account, path=path, **options)

    def attributes(self, info: FileInfo, is_directory: bool = False) -> dict[str, Any]:
        """The attributes to set on what is, or will be, at this path."""
        is_directory = is_directory or info.kind == "directory"
        current = info.mode if info.kind in ("file", "directory", "special") else 0o755 if is_directory else 0o644
        mode = None if self.mode in (None, "preserve") else apply_mode(self.mode, current, is_directory)
        return {"mode": mode, "owner": self.owner, "group": self.group}

    def differences(self, info: FileInfo) -> list[str]:
        mode = self.attributes(info)["mode"]
        found = [f"mode {info.mode:04o} -> {mode:04o}"] if mode not in (None, info.mode) and info.kind != "link" else []
        if self.owner not in (None, info.owner, str(info.uid)):
            found.append(f"owner {info.owner} -> {self.owner}")
        if self.group not in (None, info.group, str(info.gid)):
            found.append(f"group {info.group} -> {self.group}")
        return found

    def settled(self, info: FileInfo, kind: str) -> FileInfo:
        """The file as it will be."""
        is_directory = kind == "directory"
        mode = self.attributes(info, is_directory)["mode"]
        if mode is None:
            mode = info.mode if info.kind == kind else 0o755 if is_directory else 0o644
        owner, group = self.owner or info.owner or self.account, self.group or info.group or self.account
        return replace(info, kind=kind, mode=mode, owner=owner, group=group)


@dataclass(frozen=True)
class Writing:
    """The work of a change to a file. With neither `content` nor `source`, only attributes change."""

    found: FileInfo
    content: bytes | None = None
    source: str | None = None
    make_folder: bool = False


@dataclass(frozen=True, kw_only=True)
class WritesFile(WithAttributes):
    backup: bool = arg("bool", "Keep a dated copy of the old file beside it", False)
    validate: tuple[str, ...] = arg("command", "A command that must accept the new file, with %s for its path", ())

    def check_validate(self) -> None:
        if self.validate and "%s" not in " ".join(self.validate):
            raise self.origin.error("`validate` does not use the file", "put %s where its path goes")

    def folder_of(self, path: str) -> Call:
        return self.describe(posixpath.dirname(path.rstrip("/")) or "~", follow=True)

    def need_folder(self, state: State, path: str) -> None:
        if (folder := state.file(self.folder_of(path))).kind != "directory":
            raise NotYet(f"the folder {folder.path} does not exist", hint="make it with a `file` task first")

    def editable(self, info: FileInfo) -> str:
        if info.exists and info.kind != "file":
            raise HostError(f"{info.path} is not a regular file")
        if info.exists and info.content is None:
            raise NotYet(f"{info.path} is larger than the {EDIT_LIMIT >> 20} MiB that can be edited")
        return info.text

    def attribute_change(self, info: FileInfo) -> Change | None:
        found = self.differences(info) if info.exists else []
        return Change("~", f"{info.path}: {', '.join(found)}", info.path, work=Writing(info)) if found else None

    def content_change(self, info: FileInfo, content: bytes, make_folder: bool = False) -> Change | None:
        same = content == info.content or hashlib.sha256(content).hexdigest() == info.checksum
        if same and info.kind == "file":
            return self.attribute_change(info)
        summary = ": ".join([info.path, *self.differences(info)]) if info.exists else info.path
        shown = content if info.content is not None or info.kind != "file" else None
        work = Writing(info, content, make_folder=make_folder)
        return Change("~" if info.exists else "+", summary, info.path, info.content, shown, work=work)

    def text_change(self, info: FileInfo, text: str, make_folder: bool = False) -> Change | None:
        return self.content_change(info, text.encode(errors="surrogateescape"), make_folder)

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint(paths=(str(change.path),))

    def predict(self, state: State, change: Change) -> None:
        work: Writing = change.work
        info = self.settled(work.found, "file")
        state.will_exist(info if work.content is None and not work.source else info.holding(work.content))
        state.opaque |= work.source is not None

    def write(self, session: Session, found: FileInfo, **what: Any) -> None:
        unchanged = found.checksum if found.content is None else hashlib.sha256(found.content).hexdigest()
        session.do(
            "write",
            path=found.path,
            expect=unchanged if found.exists else "absent",
            validate=list(self.validate),
            backup=found.path + time.strftime(".%Y-%m-%d@%H:%M:%S~") if self.backup else None,
            attributes=self.attributes(found),
            **what,
        )

    def apply(self, session: Session, state: State, change: Change) -> None:
        work: Writing = change.work
        if work.make_folder:
            session.do("make_directory", path=posixpath.dirname(work.found.path))
        if work.content is None:
            session.do("set_attributes", path=work.found.path, **self.attributes(work.found))
        else:
            self.write(session, work.found, content=base64.b64encode(work.content).decode())
