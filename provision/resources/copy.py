import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from provision.artifacts.staging import local_digest, staged
from provision.model.change import DIFF_LIMIT, Change
from provision.model.errors import HostError
from provision.model.values import ControllerFile
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.file import File
from provision.resources.file_tools import WritesFile, Writing
from provision.resources.state import FileInfo, NotYet, State
from provision.transport.agent import Call
from provision.transport.session import Session


@dataclass(frozen=True, kw_only=True)
class Delivery(WritesFile):
    """A whole file put at `dest`, or inside `dest` if that is a folder."""

    dest: str = arg("path", "The path on the host. With a closing slash, a folder to put it in")
    force: bool = arg("bool", "Replace a file whose content differs", True)
    follow: bool = arg("bool", "Write through a link, not over it", False)

    @property
    def file_name(self) -> str | None:
        raise NotImplementedError

    def _read(self, path: str) -> Call:
        return self.describe(path, follow=self.follow, content=DIFF_LIMIT, checksum="sha256")

    def reads(self) -> list[Call]:
        inside = [self._read(posixpath.join(self.dest, self.file_name))] if self.file_name else []
        return [
            self.folder_of(self.dest),
            self.describe(self.dest, follow=True),
            self._read(self.dest),
            *inside,
        ]

    def destination(self, state: State) -> FileInfo:
        if not self.dest.endswith("/"):
            self.need_folder(state, self.dest)
        will_be_link = state.file(self._read(self.dest)).kind == "link" and state.files
        is_folder = not will_be_link and state.file(self.describe(self.dest, follow=True)).kind == "directory"
        if not is_folder and not self.dest.endswith("/"):
            return state.file(self._read(self.dest))
        if not self.file_name:
            raise HostError(f"{self.dest} is a folder", hint="name the file in `dest`")
        return state.file(self._read(posixpath.join(self.dest, self.file_name)))

    def deliver(self, state: State, content: bytes) -> Change | None:
        info = self.destination(state)
        return None if info.exists and not self.force else self.content_change(info, content, self.dest.endswith("/"))

    def with_mode_of(self, source: Path) -> str | None:
        return f"{source.stat().st_mode & 0o7777:04o}" if self.mode == "preserve" else self.mode


@dataclass(frozen=True, kw_only=True)
class Copy(Delivery):
    """A file or folder from the controller, a file on the host, or given text."""

    src: str | None = arg("text", "In the role's files/. A folder with a closing slash gives its contents", None)
    content: str | None = arg("content", "The text, in place of `src`", None)
    remote_src: bool = arg("bool", "`src` is a file on the host", False)
    directory_mode: str | None = arg("mode", "The mode of the folders that a copy makes", None)

    def _folder(self, path: str) -> File:
        return NewFolder(
            origin=self.origin,
            path=path,
            state="directory",
            mode=self.directory_mode,
            owner=self.owner,
            group=self.group,
        )

    def _copies(self, source: Path, folder: str) -> Iterator[Resource]:
        yield self._folder(folder)
        for entry in sorted(source.iterdir()):
            path = posixpath.join(folder, entry.name)
            if entry.is_dir():
                yield from self._copies(entry, path)
            else:
                yield replace(self, src=self.origin.find(str(entry), ""), dest=path, mode=self.with_mode_of(entry))

    def expand(self) -> Iterable[Resource]:
        self.exclusive("src", "content", required=True)
        self.check_validate()
        if self.src is None:
            return [self]
        if self.remote_src:
            return [replace(self, src=self.origin.expanded(self.src))]
        source = self.origin.find(self.src, "files")
        if source.path.is_dir():
            inside = "" if self.src.endswith("/") else source.path.name
            return list(self._copies(source.path, posixpath.join(self.dest, inside)))
        folder = [self._folder(self.dest)] if self.dest.endswith("/") else []
        return [*folder, replace(self, src=source, mode=self.with_mode_of(source.path))]

    @property
    def file_name(self) -> str | None:
        return posixpath.basename(self.src) if self.src else None

    @property
    def _on_host(self) -> Call:
        return self.describe(str(self.src), follow=True, content=DIFF_LIMIT, checksum="sha256")

    def reads(self) -> list[Call]:
        return [*super().reads(), *([self._on_host] if self.remote_src and self.src else [])]

    def _source(self, state: State) -> FileInfo:
        if isinstance(self.src, ControllerFile):
            small = self.src.path.stat().st_size <= DIFF_LIMIT
            content = self.src.path.read_bytes() if small else None
            return FileInfo(self.src, "file", content=content, checksum=local_digest(self.src))
        source = state.file(self._on_host)
        if source.kind != "file":
            raise NotYet(f"{source.path} is not a file on the host", hint="`remote_src` copies single files")
        return source

    def _as_source(self, state: State) -> "Copy":
        return replace(self, mode=f"{self._source(state).mode:04o}") if self.mode == "preserve" and self.src else self

    def change(self, state: State) -> Change | None:
        if self.content is not None:
            return self.deliver(state, self.content.encode())
        source, info = self._source(state), self.destination(state)
        if source.content is not None:
            change = self._as_source(state).deliver(state, source.content)
            return replace(change, copied_from=source.resolved or source.path) if change and self.remote_src else change
        if info.exists and (not self.force or info.checksum == source.checksum):
            return self._as_source(state).attribute_change(info) if self.force else None
        work = Writing(info, source=source.path, make_folder=self.dest.endswith("/"))
        return Change("~" if info.exists else "+", f"{info.path} from {source.path}", info.path, work=work)

    def apply(self, session: Session, state: State, change: Change) -> None:
        work: Writing = change.work
        exact = self._as_source(state)
        if work.source is None:
            WritesFile.apply(exact, session, state, change)
        elif isinstance(work.source, ControllerFile):
            with staged(session, [work.source]) as path:
                exact.write(session, work.found, source=path)
        else:
            session.do("make_directory", path=posixpath.dirname(work.found.path))
            exact.write(session, work.found, source=work.source)


@dataclass(frozen=True, kw_only=True)
class NewFolder(File):
    """A folder that a copy needs. One that exists keeps its attributes."""

    def change(self, state: State) -> Change | None:
        return None if state.file(self.reads()[0]).kind == "directory" else super().change(state)
