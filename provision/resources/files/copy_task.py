"""The `copy` task."""

import os
import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from provision import remote
from provision.downloads.session import Session
from provision.downloads.uploads import local_digest, send_files
from provision.facts.files import FileInfo
from provision.model import vault
from provision.model.change import DIFF_LIMIT, Change
from provision.model.errors import HostError
from provision.model.values import ControllerFile
from provision.resources.arguments import arg, path_on_host
from provision.resources.base import Footprint, Resource
from provision.resources.files.attributes import FileWork, WritesFile
from provision.resources.files.delivery import Delivery
from provision.resources.files.file_task import File
from provision.resources.files.folder_copy import FolderCopy, SourceFile
from provision.resources.files.registered import digest_of
from provision.resources.files.sources import content_of
from provision.resources.files.tree_copy import TreeCopy, TreeWork
from provision.resources.state import NotYet, State
from provision.transport.calls import Call


@dataclass
class _Tree:
    """What is in a folder on the controller."""

    folders: list[str] = field(default_factory=list)
    files: list[SourceFile] = field(default_factory=list)
    others: list[Resource] = field(default_factory=list)  # links, and files that need more than sending


@dataclass(frozen=True, kw_only=True)
class NewFolder(File):
    """A folder that a copy needs. One that exists keeps its attributes."""

    def change(self, state: State) -> Change | None:
        if state.file(self.path_read).kind == "directory":
            return None
        return super().change(state)


@dataclass(frozen=True, kw_only=True)
class Copy(Delivery):
    """Copies a file or a folder from the controller or within the host, or writes the given text."""

    is_in_ansible: ClassVar[bool] = True
    src: str | None = arg(
        "text",
        "A file or folder in the role's files/. With a closing slash, only the folder's contents are copied",
        None,
    )
    content: str | None = arg("content", "The text to write, in place of `src`", None)
    remote_src: bool = arg("bool", "`src` is on the host. The files in a folder there keep their modes", False)
    directory_mode: str | None = arg("mode", "The mode of the folders that the copy makes", None)
    decrypt: bool = arg("bool", "Decrypt files that ansible-vault has encrypted. Their diffs are never shown", True)
    local_follow: bool = arg("bool", "In a folder on the controller, copy what a link points to, not the link", True)
    checksum: str | None = arg("name", "The SHA-1 that the source must have", None)
    decrypted: bytes | None = field(default=None, repr=False)  # filled in by `expand`

    def _new_folder(self, path: str) -> NewFolder:
        return NewFolder(
            origin=self.origin,
            path=path,
            state="directory",
            mode=self.directory_mode,
            owner=self.owner,
            group=self.group,
        )

    def _copy_of(self, source: ControllerFile) -> "Copy":
        copy = replace(self, src=source, mode=self.mode_for(source.path))
        if self.decrypt and vault.is_encrypted_file(source.path):
            return replace(copy, decrypted=content_of(source.path, decrypt=True), is_secret=True)
        return copy

    def _copy_of_file_in_tree(self, path: str, dest: str) -> "Copy":
        return replace(self, dest=dest)._copy_of(ControllerFile(path))

    def _add_tree(self, source: str, folder: str, tree: _Tree) -> None:
        tree.folders.append(folder)
        with os.scandir(source) as entries:
            in_order = sorted(entries, key=lambda entry: entry.name)
        for entry in in_order:
            dest = posixpath.join(folder, entry.name)
            if entry.is_symlink() and not (self.local_follow and os.path.exists(entry)):
                tree.others.append(
                    File(origin=self.origin, path=dest, src=os.readlink(entry), state="link", force=True)
                )
            elif entry.is_dir():
                self._add_tree(entry.path, dest, tree)
            elif not entry.is_file():
                raise self.origin.error(f"{entry.path} is neither a file nor a folder", "move it out of the folder")
            elif self.checksum or (self.decrypt and vault.is_encrypted_file(entry.path)):
                tree.others.append(self._copy_of_file_in_tree(entry.path, dest))
            else:
                tree.files.append(SourceFile(entry.path, dest, self.mode_for(entry.path)))

    def _copies_of_tree(self, source: ControllerFile, folder: str) -> list[Resource]:
        """Return the resources that copy a tree from the controller.

        The first copies all the folders and plain files. Each link, and each file that has to be decrypted or checked
        against `checksum`, has a resource of its own.
        """
        tree = _Tree()
        self._add_tree(source, folder, tree)
        if len(tree.files) == 1:  # as in Ansible, the result then describes that file
            only = tree.files.pop()
            tree.others.append(self._copy_of_file_in_tree(only.path, only.dest))
        folder_copy = FolderCopy(
            origin=self.origin,
            src=source,
            dest=folder,
            folders=tuple(tree.folders),
            files=tuple(tree.files),
            owner=self.owner,
            group=self.group,
            directory_mode=self.directory_mode,
            force=self.force,
            follow=self.follow,
            backup=self.backup,
            validate=self.validate,
        )
        return [folder_copy, *tree.others]

    def expand(self) -> Iterable[Resource]:
        self.exclusive("src", "content", required=True)
        self.check_validate()
        if self.src is None:
            return [self]
        if self.remote_src:
            return [replace(self, src=path_on_host(self.origin, self.src))]

        source = self.origin.find(self.src, "files")
        if source.path.is_dir():
            subfolder = "" if self.src.endswith("/") else source.path.name
            return self._copies_of_tree(source, posixpath.join(self.dest, subfolder))
        copy = self._copy_of(source)
        if self.dest_has_closing_slash:
            return [self._new_folder(self.dest), copy]
        return [copy]

    @property
    def file_name(self) -> str | None:
        return posixpath.basename(self.src) if self.src else None

    @property
    def _remote_source_read(self) -> Call[Any]:
        return self.describe(str(self.src), follow=True, content=DIFF_LIMIT, checksum="sha256")

    def reads(self) -> list[Call[Any]]:
        reads = super().reads()
        if self.remote_src and self.src:
            reads.append(self._remote_source_read)
        return reads

    def _source(self, state: State) -> FileInfo:
        """Return the file that is copied. It has its contents only if it is small enough for a diff."""
        if self.content is not None:
            return FileInfo("", "file", content=self.content.encode())
        if self.decrypted is not None:
            return FileInfo(str(self.src), "file", content=self.decrypted)
        if isinstance(self.src, ControllerFile):
            size = self.src.path.stat().st_size
            content = self.src.path.read_bytes() if size <= DIFF_LIMIT else None
            return FileInfo(self.src, "file", size=size, content=content, checksum=local_digest(self.src))
        source = state.file(self._remote_source_read)
        if source.kind != "file":
            raise NotYet(f"{source.path} is not a file on the host", hint="correct `src`, or remove `remote_src`")
        return source

    def _with_mode_resolved(self, state: State) -> "Copy":
        """Return the task with `mode: preserve` replaced by the mode of its source on the host."""
        if self.mode == "preserve" and self.src:
            return replace(self, mode=f"{self._source(state).mode:04o}")
        return self

    def _large_file_change(self, state: State, source: FileInfo) -> Change | None:
        """Return the change for a source whose contents were not read, going by its checksum."""
        info = self.destination(state)
        if info.exists and not self.force:
            return None
        if info.exists and info.checksum == source.checksum:
            return self._with_mode_resolved(state).attribute_change(info)
        return self.copy_change(info, source.path, source.size, str(source.checksum), self.dest_has_closing_slash)

    def _tree_copy(self, state: State) -> TreeCopy | None:
        """Return the task that does the work, if the source is a folder on the host."""
        if not self.remote_src or not self.src:
            return None
        source = state.file(self._remote_source_read)
        if source.kind != "directory":
            return None
        dest = state.file(self._followed_dest_read).path
        if not self.src.endswith("/"):
            dest = posixpath.join(dest, posixpath.basename(self.src))
        attributes: dict[str, Any] = {"owner": self.owner, "group": self.group, "top_mode": self.mode}
        return TreeCopy(origin=self.origin, source=source.path, dest=dest, force=self.force, **attributes)

    def _check_source(self, state: State, source: FileInfo) -> None:
        if isinstance(source.path, ControllerFile):
            actual: str | None = local_digest(source.path, "sha1")
        else:
            actual = digest_of(state, source, self.account, "sha1")
        if actual != str(self.checksum).lower():
            raise HostError(f"the source's SHA-1 is {actual}, not {self.checksum}", hint="correct `checksum`")

    def change(self, state: State) -> Change | None:
        if tree_copy := self._tree_copy(state):
            return tree_copy.change(state)
        source = self._source(state)
        if self.checksum:
            self._check_source(state, source)
        if source.content is None:
            return self._large_file_change(state, source)
        change = self._with_mode_resolved(state).deliver(state, source.content)
        if change and self.remote_src:
            return replace(change, copied_from=source.resolved or source.path)
        return change

    def footprint(self, change: Change) -> Footprint | None:
        if isinstance(change.work, TreeWork):
            return Footprint(paths=change.work.paths)
        return super().footprint(change)

    def predict(self, state: State, change: Change) -> None:
        if isinstance(change.work, TreeWork):
            state.opaque = True
        else:
            super().predict(state, change)

    def returned(self, state: State) -> Mapping[str, Any]:
        if tree_copy := self._tree_copy(state):
            return {"src": self.src, "dest": tree_copy.dest}
        return super().returned(state)

    def apply(self, session: Session, state: State, change: Change) -> None:
        if tree_copy := self._tree_copy(state):
            tree_copy.apply(session, state, change)
            return
        work = change.work_as(FileWork)
        task = self._with_mode_resolved(state)
        if work.source is None:
            WritesFile.apply(task, session, state, change)
            return
        session.call(remote.files.make_directory, path=posixpath.dirname(work.found.path))
        if not isinstance(work.source, ControllerFile):
            task.write(session, state, work.found, source=work.source)
            return
        upload = task.upload_of(work.source, work)
        send_files(session, [upload], self.validate)
        if upload.backup and work.found.exists:
            state.backups[upload.path] = upload.backup


TASK = Copy
