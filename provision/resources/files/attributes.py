"""The base classes of the file tasks: one sets owner, group and mode, and the other also writes a file's contents."""

import base64
import hashlib
import posixpath
import time
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

from provision import remote
from provision.downloads.session import Session
from provision.downloads.uploads import Upload
from provision.facts.files import FileInfo
from provision.model.change import Change, Outcome
from provision.model.errors import HostError
from provision.resources.arguments import arg
from provision.resources.base import Footprint, Resource
from provision.resources.modes import apply_mode
from provision.resources.state import NotYet, State
from provision.transport.calls import Call

EDIT_LIMIT_MIB = 16
EDIT_LIMIT = EDIT_LIMIT_MIB << 20
_FOR_SELINUX = "It has no effect, since Ubuntu has no SELinux"
_BACKUP_SUFFIX = ".%Y-%m-%d@%H:%M:%S~"


def _default_mode(is_directory: bool) -> int:
    return 0o755 if is_directory else 0o644


def _expected_checksum(found: FileInfo) -> str | None:
    """Return what tells the host that nobody has changed a file since it was read."""
    if not found.exists:
        return "absent"
    if found.content is None:
        return found.checksum
    return hashlib.sha256(found.content).hexdigest()


def require_folder(info: FileInfo) -> None:
    if info.kind != "directory":
        raise NotYet(f"the folder {info.path} does not exist", hint="make it with a `file` task first")


class AttributeDifference(NamedTuple):
    """A mode, owner or group that is not what the task asks for."""

    attribute: str
    current: str | None
    wanted: str

    def __str__(self) -> str:
        return f"{self.attribute} {self.current} -> {self.wanted}"

    @property
    def action(self) -> str:
        """The term for this in `Change.actions`."""
        return f"{self.attribute}={self.current}:{self.wanted}"


@dataclass(frozen=True, kw_only=True)
class WithAttributes(Resource):
    """A task that can set the mode, the owner and the group of what it makes."""

    predicts_exactly: ClassVar[bool] = True
    mode: str | None = arg("mode", 'The permissions, such as "0644" or "u=rw,go=r"', None)
    owner: str | None = arg("name", "The account that owns it", None)
    group: str | None = arg("name", "The group that owns it", None)

    def describe(self, path: str, **options: Any) -> Call[Any]:
        """Return the call that reads a path as the task's account."""
        return Call(remote.files.describe, path=path, **options).as_account(self.account)

    def _wanted_mode(self, info: FileInfo, is_directory: bool) -> int | None:
        if self.mode is None or self.mode == "preserve":
            return None
        is_directory = is_directory or info.kind == "directory"
        # A symbolic mode such as `g+w` starts from the current one.
        has_a_mode = info.kind in ("file", "directory", "special")
        current = info.mode if has_a_mode else _default_mode(is_directory)
        return apply_mode(self.mode, current, is_directory)

    def attributes(self, info: FileInfo, is_directory: bool = False) -> dict[str, Any]:
        """Return the attributes to set on what is, or will be, at this path. None leaves one as it is."""
        return {"mode": self._wanted_mode(info, is_directory), "owner": self.owner, "group": self.group}

    def differences(self, info: FileInfo) -> list[AttributeDifference]:
        differences = []
        mode = self.attributes(info)["mode"]
        if mode is not None and mode != info.mode and info.kind != "link":
            differences.append(AttributeDifference("mode", f"{info.mode:04o}", f"{mode:04o}"))
        # An owner or a group may be given by name or by number.
        if self.owner is not None and self.owner not in (info.owner, str(info.uid)):
            differences.append(AttributeDifference("owner", info.owner, self.owner))
        if self.group is not None and self.group not in (info.group, str(info.gid)):
            differences.append(AttributeDifference("group", info.group, self.group))
        return differences

    def predicted(self, info: FileInfo, kind: str) -> FileInfo:
        """Return the path as it will be once it is of this kind and has the task's attributes."""
        is_directory = kind == "directory"
        mode = self.attributes(info, is_directory)["mode"]
        if mode is None:
            mode = info.mode if info.kind == kind else _default_mode(is_directory)
        owner = self.owner or info.owner or self.account
        group = self.group or info.group or self.account
        return replace(info, kind=kind, mode=mode, owner=owner, group=group)


@dataclass(frozen=True, kw_only=True)
class IdleFileOptions:
    """The arguments of Ansible's file modules that have nothing to act on here."""

    seuser: str | None = arg("text", _FOR_SELINUX, None)
    serole: str | None = arg("text", _FOR_SELINUX, None)
    setype: str | None = arg("text", _FOR_SELINUX, None)
    selevel: str | None = arg("text", _FOR_SELINUX, None)
    unsafe_writes: bool = arg("bool", "It has no effect. A file that cannot be replaced in one step is an error", False)


@dataclass(frozen=True)
class FileWork:
    """The work of a change to a file. With neither `content` nor `source`, only its attributes change."""

    found: FileInfo  # the file as it is now
    content: bytes | None = None
    source: str | None = None  # a URL, or a path on the host or the controller, to take the contents from
    make_folder: bool = False
    # Of a `source` on the controller.
    size: int = 0
    checksum: str = ""


@dataclass(frozen=True, kw_only=True)
class WritesFile(WithAttributes):
    """A task that decides what one file contains."""

    backup: bool = arg("bool", "Keep a dated copy of the old file beside it", False)
    validate: tuple[str, ...] = arg("command", "A command that must accept the new file, with %s for its path", ())

    def check_validate(self) -> None:
        """Refuse a `validate` command that would never look at the new file."""
        if self.validate and "%s" not in " ".join(self.validate):
            raise self.origin.error("the `validate` command does not use the file", "put %s where the file's path goes")

    def folder_of(self, path: str) -> Call[Any]:
        """Return the call that reads the folder that this path is in."""
        folder = posixpath.dirname(path.rstrip("/")) or "~"
        return self.describe(folder, follow=True)

    def need_folder(self, state: State, path: str) -> None:
        """Raise `NotYet` unless the folder that this path is in exists."""
        require_folder(state.file(self.folder_of(path)))

    def editable(self, info: FileInfo) -> str:
        """Return the file's text, which is empty if it is missing. Raise an error if it cannot be edited."""
        if info.exists and info.kind != "file":
            raise HostError(f"{info.path} is not a regular file")
        if info.exists and info.content is None:
            raise NotYet(f"{info.path} is larger than the {EDIT_LIMIT_MIB} MiB that can be edited")
        return info.text

    def attribute_change(self, info: FileInfo) -> Change | None:
        """Return the change that gives an existing file the task's attributes, if it lacks them."""
        if not info.exists:
            return None
        differences = self.differences(info)
        if not differences:
            return None
        summary = f"{info.path}: {', '.join(map(str, differences))}"
        actions = ("set_attributes", *(difference.action for difference in differences))
        return Change("~", summary, info.path, actions=actions, work=FileWork(info))

    def content_change(self, info: FileInfo, content: bytes, make_folder: bool = False) -> Change | None:
        """Return the change that gives the file these contents and the task's attributes, if it lacks either."""
        has_content = content == info.content or hashlib.sha256(content).hexdigest() == info.checksum
        if has_content and info.kind == "file":
            return self.attribute_change(info)

        differences = self.differences(info) if info.exists else []
        # Without the old contents, a diff would show the file as new.
        was_too_large_to_read = info.kind == "file" and info.content is None
        return Change(
            "~" if info.exists else "+",
            ": ".join([info.path, *map(str, differences)]),
            info.path,
            before=info.content,
            after=None if was_too_large_to_read else content,
            actions=("write", *(difference.action for difference in differences)),
            work=FileWork(info, content, make_folder=make_folder),
        )

    def copy_change(self, info: FileInfo, source: str, size: int, checksum: str, make_folder: bool = False) -> Change:
        """Return the change that replaces the file with a source whose contents were not read."""
        return Change(
            "~" if info.exists else "+",
            f"{info.path} from {source}",
            info.path,
            actions=("copy", f"source={source}", f"sha256={checksum}"),
            work=FileWork(info, source=source, make_folder=make_folder, size=size, checksum=checksum),
        )

    def text_change(self, info: FileInfo, text: str, make_folder: bool = False) -> Change | None:
        return self.content_change(info, text.encode(errors="surrogateescape"), make_folder)

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint(paths=(str(change.path),))

    def predict(self, state: State, change: Change) -> None:
        work = change.work_as(FileWork)
        info = self.predicted(work.found, "file")
        if work.content is not None or work.source:
            info = info.holding(work.content)
        state.will_exist(info)
        if work.source is not None:  # the contents are not known until they have arrived
            state.opaque = True

    def _backup_path(self, found: FileInfo) -> str | None:
        return found.path + time.strftime(_BACKUP_SUFFIX) if self.backup else None

    def upload_of(self, source: str, work: FileWork) -> Upload:
        """Return how to do this work by sending a file from the controller, which must still be what it was."""
        size, checksum = work.size, work.checksum
        if work.content is not None:
            size, checksum = len(work.content), hashlib.sha256(work.content).hexdigest()
        found = work.found
        expect = _expected_checksum(found)
        return Upload(source, found.path, size, checksum, self.attributes(found), expect, self._backup_path(found))

    def write(
        self, session: Session, state: State, found: FileInfo, content: str | None = None, source: str | None = None
    ) -> None:
        """Write the file from base64 `content` or from a `source` on the host, unless it has changed since `found`."""
        backup = self._backup_path(found)
        session.call(
            remote.files.write,
            path=found.path,
            content=content,
            source=source,
            expect=_expected_checksum(found),
            validate=list(self.validate),
            backup=backup,
            attributes=self.attributes(found),
        )
        if backup and found.exists:
            state.backups[found.path] = backup

    def apply(self, session: Session, state: State, change: Change) -> Outcome | None:
        work = change.work_as(FileWork)
        if work.make_folder:
            session.call(remote.files.make_directory, path=posixpath.dirname(work.found.path))
        if work.content is None:
            session.call(remote.files.set_attributes, path=work.found.path, **self.attributes(work.found))
        else:
            self.write(session, state, work.found, content=base64.b64encode(work.content).decode())
        return None
