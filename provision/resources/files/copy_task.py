"""The `copy` task."""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from provision import remote
from provision.downloads.session import Session
from provision.downloads.staging import local_digest, staged
from provision.facts.files import FileInfo
from provision.model.change import DIFF_LIMIT, Change
from provision.model.values import ControllerFile
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.files.attributes import FileWork, WritesFile
from provision.resources.files.delivery import Delivery
from provision.resources.files.file_task import File
from provision.resources.state import NotYet, State
from provision.transport.calls import Call


@dataclass(frozen=True, kw_only=True)
class NewFolder(File):
    """A folder that a copy needs. One that exists keeps its attributes."""

    def change(self, state: State) -> Change | None:
        if state.file(self.path_read).kind == "directory":
            return None
        return super().change(state)


@dataclass(frozen=True, kw_only=True)
class Copy(Delivery):
    """Copies a file or a folder from the controller, copies a file within the host, or writes the given text."""

    is_in_ansible: ClassVar[bool] = True
    src: str | None = arg(
        "text",
        "A file or folder in the role's files/. With a closing slash, only the folder's contents are copied",
        None,
    )
    content: str | None = arg("content", "The text to write, in place of `src`", None)
    remote_src: bool = arg("bool", "`src` is a file on the host", False)
    directory_mode: str | None = arg("mode", "The mode of the folders that the copy makes", None)

    def _new_folder(self, path: str) -> NewFolder:
        return NewFolder(
            origin=self.origin,
            path=path,
            state="directory",
            mode=self.directory_mode,
            owner=self.owner,
            group=self.group,
        )

    def _copies_of_tree(self, source: Path, folder: str) -> list[Resource]:
        """Return a resource for each folder and each file of a tree on the controller."""
        resources: list[Resource] = [self._new_folder(folder)]
        for entry in sorted(source.iterdir()):
            dest = posixpath.join(folder, entry.name)
            if entry.is_dir():
                resources += self._copies_of_tree(entry, dest)
            else:
                file = self.origin.find(str(entry), "")
                resources.append(replace(self, src=file, dest=dest, mode=self.mode_for(entry)))
        return resources

    def expand(self) -> Iterable[Resource]:
        self.exclusive("src", "content", required=True)
        self.check_validate()
        if self.src is None:
            return [self]
        if self.remote_src:
            return [replace(self, src=self.origin.expanded(self.src))]

        source = self.origin.find(self.src, "files")
        if source.path.is_dir():
            subfolder = "" if self.src.endswith("/") else source.path.name
            return self._copies_of_tree(source.path, posixpath.join(self.dest, subfolder))
        copy = replace(self, src=source, mode=self.mode_for(source.path))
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
        if isinstance(self.src, ControllerFile):
            is_small = self.src.path.stat().st_size <= DIFF_LIMIT
            content = self.src.path.read_bytes() if is_small else None
            return FileInfo(self.src, "file", content=content, checksum=local_digest(self.src))
        source = state.file(self._remote_source_read)
        if source.kind != "file":
            raise NotYet(f"{source.path} is not a file on the host", hint="`remote_src` copies single files")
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
        return Change(
            "~" if info.exists else "+",
            f"{info.path} from {source.path}",
            info.path,
            actions=("copy", f"source={source.path}"),
            work=FileWork(info, source=source.path, make_folder=self.dest_has_closing_slash),
        )

    def change(self, state: State) -> Change | None:
        if self.content is not None:
            return self.deliver(state, self.content.encode())
        source = self._source(state)
        if source.content is None:
            return self._large_file_change(state, source)
        change = self._with_mode_resolved(state).deliver(state, source.content)
        if change and self.remote_src:
            return replace(change, copied_from=source.resolved or source.path)
        return change

    def apply(self, session: Session, state: State, change: Change) -> None:
        work = change.work_as(FileWork)
        task = self._with_mode_resolved(state)
        if work.source is None:
            WritesFile.apply(task, session, state, change)
        elif isinstance(work.source, ControllerFile):
            with staged(session, [work.source]) as uploaded:
                task.write(session, work.found, source=uploaded)
        else:
            session.call(remote.files.make_directory, path=posixpath.dirname(work.found.path))
            task.write(session, work.found, source=work.source)


TASK = Copy
