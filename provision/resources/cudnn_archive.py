import glob
import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from provision.artifacts.staging import file_name, sha256, staged
from provision.artifacts.trust import trusted_source
from provision.facts.parsers import cudnn_version
from provision.model.change import Change
from provision.model.errors import HostError
from provision.model.versions import cut, major, matches
from provision.resources.arguments import arg
from provision.resources.base import Download, Footprint, Resource
from provision.resources.state import FileInfo, State
from provision.transport.agent import Call, call
from provision.transport.session import Session

_MEMBER = re.compile(r"(?:.*/)?(?:include/(cudnn[\w.]*\.h)|lib(?:64)?/(libcudnn[\w.]*))")
_VERSION_HEADERS = ("cudnn.h", "cudnn_version.h")


def _version_in(headers: Iterable[FileInfo]) -> str | None:
    return next(filter(None, (cudnn_version(header.text) for header in headers)), None)


def _in_order_of_arrival(paths: Iterable[str]) -> list[str]:
    """The header that tells the version comes last and goes first, so that a part of cuDNN never looks whole."""
    return sorted(paths, key=lambda path: (path.endswith("/cudnn_version.h"), path.endswith("/cudnn.h")))


def _removing(files: Iterable[FileInfo]) -> list[Call]:
    return [call("remove", path=path) for path in reversed(_in_order_of_arrival(info.path for info in files))]


def _copied_links(files: Iterable[FileInfo]) -> dict[str, str]:
    """`cp` without -P makes them, and then ldconfig complains. Each has the name that it should point at."""
    sizes = {info.path: info.size for info in files if info.kind == "file" and ".so" in info.path}
    longest = {path: max((x for x in sizes if f"{x}.".startswith(f"{path}.")), key=len) for path in sizes}
    return {path: posixpath.basename(x) for path, x in longest.items() if x != path and sizes[x] == sizes[path]}


@dataclass(frozen=True, kw_only=True)
class CudnnArchive(Resource):
    """cuDNN's headers and libraries in a toolkit, from an archive of either layout, with no other version's files."""

    fetches_ahead = True
    toolkit: str = arg("path", "The toolkit's folder")
    state: str = arg("name", "Whether it should be there", "present", choices=("present", "absent"))
    version: str = arg("name", "The version, which the archive's header must confirm", "0")
    src: str | None = arg("text", "The archive: a URL, or a file on the controller", None)
    sha256: str | None = arg("name", "Its digest", None)

    def expand(self) -> Iterable[Resource]:
        return [replace(self, src=self.origin.find(self.src, "files")) if self.src and "://" not in self.src else self]

    def _headers(self, folder: str) -> Call:
        patterns = [f"{glob.escape(folder)}/include/{name}" for name in _VERSION_HEADERS]
        return call("find", patterns=patterns, content=1 << 20, follow=True)

    @property
    def _files(self) -> Call:
        return call(
            "find",
            patterns=[f"{glob.escape(self.toolkit)}/{x}" for x in ("include/cudnn*.h", "lib64/libcudnn*")],
        )

    @property
    def _staging(self) -> str:
        return f"{self.toolkit}/.provision-cudnn"  # on the same disk, so that files move in at once

    @property
    def _leftover(self) -> Call:
        return call("find", patterns=[glob.escape(self._staging)])

    def reads(self) -> list[Call]:
        return [self._files, self._headers(self.toolkit), self._leftover]

    def _fault(self, files: list[FileInfo], version: str) -> str | None:
        names = {posixpath.basename(info.path): info for info in files}
        numbered = [name.partition(".so.")[2] for name in names if ".so." in name]
        if f"libcudnn.so.{major(version)}" not in names or any(info.broken for info in files):
            return "a library is missing"
        return None if all(matches(version, number) for number in numbered) else "another version's files are there"

    def change(self, state: State) -> Change | None:
        tidy = Change("-", f"{self._staging}, which an interrupted run left", self._staging, work=[])
        return self._change_to_files(state) or (tidy if state.matches(self._leftover) else None)

    def _change_to_files(self, state: State) -> Change | None:
        files, have = state.matches(self._files), _version_in(state.matches(self._headers(self.toolkit)))
        if self.state == "absent":
            return (
                Change("-", f"cuDNN {have or 'files'} in {self.toolkit}", self.toolkit, work=files) if files else None
            )
        wanted = cut(self.version, 3)
        right = have is not None and matches(have, wanted)
        fault = self._fault(files, have) if have and right else None
        if self.src and (fault or not right):
            what = f"{have} again ({fault})" if right else f"{have} -> {wanted}" if have else wanted
            return Change(
                "~" if files else "+",
                f"cuDNN {what} in {self.toolkit}",
                self.toolkit,
                fetch=(self.src,),
                disruptive=have is not None and major(have) != major(wanted),
                work=files,
            )
        if copies := _copied_links(files):
            return Change("~", f"make cuDNN's copied links in {self.toolkit} links again", self.toolkit, work=copies)
        closed = [info for info in files if info.kind == "file" and info.mode & 0o444 != 0o444]
        return (
            Change("~", f"make cuDNN in {self.toolkit} readable by all", self.toolkit, work=closed) if closed else None
        )

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        return replace(change, fetch=tuple(trusted_source(session, source, self.sha256) for source in change.fetch))

    def downloads(self, change: Change) -> list[Download]:
        return [Download(change.fetch, sha256(self.sha256))] if change.fetch else []

    def footprint(self, change: Change) -> Footprint | None:
        if change.path == self._staging:
            return Footprint()
        # A rollback works backwards, so it brings back last what is listed first.
        headers = reversed(self._headers(self.toolkit).args["patterns"])
        return Footprint(patterns=(*headers, *self._files.args["patterns"]))

    def lands_in(self, change: Change) -> tuple[str, float] | None:
        return self.toolkit, 1.5

    def predict(self, state: State, change: Change) -> None:
        state.packages_will_change = True

    def _unpack(self, session: Session, archive: str, folder: str) -> list[str]:
        found = [(m["name"], _MEMBER.fullmatch(m["name"])) for m in session.do("list_archive", path=archive)]
        names = {name: f"include/{match[1]}" if match[1] else f"lib64/{match[2]}" for name, match in found if match}
        members = session.do("unpack", path=archive, folder=folder, names=names)
        version = _version_in(map(FileInfo.of, session.agent.ask(self._headers(folder))))
        if not version or not matches(version, cut(self.version, 3)) or "lib64" not in " ".join(names.values()):
            holds = f"cuDNN {version}" if version else "no cuDNN for Linux"
            raise HostError(
                f"{file_name(str(self.src))} holds {holds}, not {self.version}",
                hint="check `archive` and `version`",
            )
        for member in members:
            if member["kind"] == "file":
                session.do(
                    "set_attributes",
                    path=f"{folder}/{names[member['name']]}",
                    mode=member["mode"] & 0o755 | 0o644,
                )
        return [names[member["name"]] for member in members]

    def _install(self, session: Session, state: State, sources: tuple[str, ...], old: list[FileInfo]) -> None:
        if session.do("describe", path=f"{self.toolkit}/lib64", follow=True)["kind"] != "directory":
            raise HostError(f"there is no CUDA toolkit in {self.toolkit}", hint="apply the `cuda` role first")
        folder = self._staging
        with staged(session, sources, sha256(self.sha256)) as archive:
            session.do("make_directory", path=folder)
            try:
                names = _in_order_of_arrival(self._unpack(session, archive, folder))
                state.announce_files([f"{self.toolkit}/{name}" for name in names])
                calls = _removing(old)
                calls.append(call("make_directory", path=f"{self.toolkit}/include"))  # only `-dev` components bring it
                calls += [call("move", source=f"{folder}/{name}", path=f"{self.toolkit}/{name}") for name in names]
                session.agent.ask_all(calls)
            finally:
                session.do("remove", path=folder)

    def apply(self, session: Session, state: State, change: Change) -> None:
        session.do("remove", path=self._staging)
        if change.fetch:
            self._install(session, state, change.fetch, change.work)
            return
        if self.state == "absent":
            session.agent.ask_all(_removing(change.work))
            return
        if isinstance(change.work, dict):
            session.agent.ask_all([call("link", path=path, target=target) for path, target in change.work.items()])
            closed = [x for x in state.matches(self._files) if x.path not in change.work and x.kind == "file"]
            change = replace(change, work=closed)
        for info in change.work:
            session.do("set_attributes", path=info.path, mode=info.mode | 0o444)
