"""The `cudnn_archive` task: puts cuDNN's files from one of NVIDIA's archives into a CUDA toolkit, or removes them."""

import glob
import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

from provision import remote
from provision.downloads.session import Session
from provision.downloads.staging import file_name, sha256, staged
from provision.downloads.trust import trusted_source
from provision.facts.files import FileInfo
from provision.facts.parsers import cudnn_version
from provision.model.change import Change
from provision.model.errors import HostError
from provision.model.versions import Version
from provision.resources.arguments import arg
from provision.resources.base import Download, Footprint, Resource
from provision.resources.state import State
from provision.transport.calls import Call

# Old archives have cuda/include and cuda/lib64. New ones have NAME/include and NAME/lib.
_ARCHIVED_HEADER = re.compile(r"(?:.*/)?include/(?P<name>cudnn[\w.]*\.h)")
_ARCHIVED_LIBRARY = re.compile(r"(?:.*/)?lib(?:64)?/(?P<name>libcudnn[\w.]*)")
# The version is in the first of these up to cuDNN 7, and in the second since.
_VERSION_HEADERS = ("cudnn.h", "cudnn_version.h")
_READABLE_BY_ALL = 0o444
# About how many times the size of the archive its files take.
_UNPACKED_SIZE_FACTOR = 1.5


class _Damage(Enum):
    """What can be wrong with the files of the right version."""

    MISSING_LIBRARY = "a library is missing"
    MIXED_VERSIONS = "another version's files are there"


@dataclass(frozen=True)
class _FileWork:
    """What a change does to the files that are there. If it has a download, that then brings the new ones."""

    remove: Sequence[FileInfo] = ()
    links: Mapping[str, str] = field(default_factory=dict)  # targets by path
    make_readable: Sequence[FileInfo] = ()


def _header_patterns(folder: str) -> list[str]:
    return [f"{glob.escape(folder)}/include/{name}" for name in _VERSION_HEADERS]


def _read_headers(folder: str) -> Call[Any]:
    return Call(remote.files.find, patterns=_header_patterns(folder), content=1 << 20, follow=True)


def _version_in(headers: Iterable[FileInfo]) -> str | None:
    for header in headers:
        if version := cudnn_version(header.text):
            return version
    return None


def _find_damage(files: Sequence[FileInfo], version: Version) -> _Damage | None:
    names = [posixpath.basename(file.path) for file in files]
    if f"libcudnn.so.{version.major}" not in names or any(file.broken for file in files):
        return _Damage.MISSING_LIBRARY
    for name in names:
        _, is_numbered, number = name.partition(".so.")
        if is_numbered and not version.is_release_of(number):
            return _Damage.MIXED_VERSIONS
    return None


def _copied_links(files: Iterable[FileInfo]) -> dict[str, str]:
    """Return the libraries that are copies where they should be links, each with the name that it should point at.

    `cp` without -P makes such copies, and then ldconfig complains.
    """
    sizes = {file.path: file.size for file in files if file.kind == "file" and ".so" in file.path}
    links = {}
    for path, size in sizes.items():
        # For libcudnn.so these would be libcudnn.so.8 and libcudnn.so.8.9.7. The longest is the real library.
        longer_paths = [other for other in sizes if other.startswith(f"{path}.")]
        if not longer_paths:
            continue
        library = max(longer_paths, key=len)
        if sizes[library] == size:
            links[path] = posixpath.basename(library)
    return links


def _version_headers_last(paths: Iterable[str]) -> list[str]:
    """Sort paths into the order in which to install them.

    The header that tells the version is installed last and removed first, so that a part of cuDNN never looks whole.
    """
    return sorted(paths, key=lambda path: (path.endswith("/cudnn_version.h"), path.endswith("/cudnn.h")))


def _calls_to_remove(files: Iterable[FileInfo]) -> list[Call[Any]]:
    paths = _version_headers_last(file.path for file in files)
    return [Call(remote.files.remove, path=path) for path in reversed(paths)]


def _wanted_members(session: Session, archive: str) -> dict[str, str]:
    """Return the archive's headers and libraries, each with its path inside a toolkit."""
    paths = {}
    for member in session.call(remote.archives.list_archive, path=archive):
        name = member["name"]
        if header := _ARCHIVED_HEADER.fullmatch(name):
            paths[name] = f"include/{header['name']}"
        elif library := _ARCHIVED_LIBRARY.fullmatch(name):
            paths[name] = f"lib64/{library['name']}"
    return paths


@dataclass(frozen=True, kw_only=True)
class CudnnArchive(Resource):
    """Puts cuDNN's headers and libraries from an archive into a toolkit, and removes any other version's files."""

    fetches_ahead = True
    toolkit: str = arg("path", "The toolkit's folder")
    state: str = arg("name", "Whether cuDNN should be there", "present", choices=("present", "absent"))
    version: str = arg("name", "cuDNN's version, which the header in the archive must confirm", "0")
    src: str | None = arg(
        "text", "The archive, in NVIDIA's old or new layout: a URL, or a file on the controller", None
    )
    sha256: str | None = arg("name", "The archive's digest", None)

    def source_urls(self) -> list[str]:
        return [str(self.src)] if self.src else []

    def expand(self) -> Iterable[Resource]:
        if self.src and "://" not in self.src:
            return [replace(self, src=self.origin.find(self.src, "files"))]
        return [self]

    @property
    def _wanted_version(self) -> str:
        """The version without its build number, which no header has."""
        return Version(self.version).series(3)

    def _is_wanted(self, version: str) -> bool:
        return Version(version).is_release_of(self._wanted_version)

    @property
    def _staging_folder(self) -> str:
        return f"{self.toolkit}/.provision-cudnn"  # on the same disk, so that files move in at once

    @property
    def _file_patterns(self) -> list[str]:
        toolkit = glob.escape(self.toolkit)
        return [f"{toolkit}/include/cudnn*.h", f"{toolkit}/lib64/libcudnn*"]

    @property
    def _installed_files(self) -> Call[Any]:
        return Call(remote.files.find, patterns=self._file_patterns)

    @property
    def _installed_headers(self) -> Call[Any]:
        return _read_headers(self.toolkit)

    @property
    def _leftover_staging_folder(self) -> Call[Any]:
        return Call(remote.files.find, patterns=[glob.escape(self._staging_folder)])

    def reads(self) -> list[Call[Any]]:
        return [self._installed_files, self._installed_headers, self._leftover_staging_folder]

    def change(self, state: State) -> Change | None:
        files = state.matches(self._installed_files)
        installed_version = _version_in(state.matches(self._installed_headers))
        if self.state == "absent":
            change = self._change_to_remove(files, installed_version)
        else:
            change = self._change_to_install(files, installed_version) or self._change_to_repair(files)
        if change is None and state.matches(self._leftover_staging_folder):
            # Every apply begins by removing that folder, so there is no other work.
            summary = f"{self._staging_folder}, which an interrupted run left"
            return Change("-", summary, self._staging_folder, actions=("remove",), work=_FileWork())
        return change

    def _change_to_remove(self, files: list[FileInfo], installed_version: str | None) -> Change | None:
        if not files:
            return None
        summary = f"cuDNN {installed_version or 'files'} in {self.toolkit}"
        actions = ("remove", f"installed={installed_version}")
        return Change("-", summary, self.toolkit, actions=actions, work=_FileWork(remove=files))

    def _change_to_install(self, files: list[FileInfo], installed_version: str | None) -> Change | None:
        if not self.src:
            return None
        wanted = self._wanted_version
        actions = ["install", wanted, f"installed={installed_version}"]
        if installed_version is None:
            what = wanted
        elif not self._is_wanted(installed_version):
            what = f"{installed_version} -> {wanted}"
        else:
            damage = _find_damage(files, Version(installed_version))
            if damage is None:
                return None
            what = f"{installed_version} again ({damage.value})"
            actions.append(damage.name)

        changes_major = installed_version is not None and Version(installed_version).major != Version(wanted).major
        return Change(
            "~" if files else "+",
            f"cuDNN {what} in {self.toolkit}",
            self.toolkit,
            actions=tuple(actions),
            fetch=(self.src,),
            disruptive=changes_major,
            work=_FileWork(remove=files),
        )

    def _change_to_repair(self, files: list[FileInfo]) -> Change | None:
        """Return the change that mends what copying the files by hand often gets wrong: links and permissions."""
        regular_files = [file for file in files if file.kind == "file"]
        links = _copied_links(files)
        if links:
            summary = f"make cuDNN's copied links in {self.toolkit} links again"
            staying = [file for file in regular_files if file.path not in links]
            work = _FileWork(links=links, make_readable=staying)
            return Change("~", summary, self.toolkit, actions=("link",), work=work)

        unreadable = [file for file in regular_files if file.mode & _READABLE_BY_ALL != _READABLE_BY_ALL]
        if unreadable:
            summary = f"make cuDNN in {self.toolkit} readable by all"
            return Change("~", summary, self.toolkit, actions=("mode=a+r",), work=_FileWork(make_readable=unreadable))
        return None

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        sources = tuple(trusted_source(session, source, self.sha256) for source in change.fetch)
        return replace(change, fetch=sources)

    def downloads(self, change: Change) -> list[Download]:
        if not change.fetch:
            return []
        return [Download(change.fetch, sha256(self.sha256))]

    def footprint(self, change: Change) -> Footprint | None:
        if change.path == self._staging_folder:
            return Footprint()
        # A rollback works backwards, so it brings back last what is listed first.
        headers = reversed(_header_patterns(self.toolkit))
        return Footprint(patterns=(*headers, *self._file_patterns))

    def lands_in(self, change: Change) -> tuple[str, float] | None:
        return self.toolkit, _UNPACKED_SIZE_FACTOR

    def predict(self, state: State, change: Change) -> None:
        state.packages_will_change = True

    def apply(self, session: Session, state: State, change: Change) -> None:
        work = change.work_as(_FileWork)
        session.call(remote.files.remove, path=self._staging_folder)
        if change.fetch:
            self._install(session, state, change.fetch, old_files=work.remove)
            return
        calls = _calls_to_remove(work.remove)
        for path, target in work.links.items():
            calls.append(Call(remote.files.link, path=path, target=target))
        if calls:
            session.agent.ask_all(calls)
        for file in work.make_readable:
            session.call(remote.files.set_attributes, path=file.path, mode=file.mode | _READABLE_BY_ALL)

    def _install(self, session: Session, state: State, sources: Sequence[str], old_files: Sequence[FileInfo]) -> None:
        if session.call(remote.files.describe, path=f"{self.toolkit}/lib64", follow=True)["kind"] != "directory":
            raise HostError(f"there is no CUDA toolkit in {self.toolkit}", hint="apply the `cuda` role first")
        with staged(session, sources, sha256(self.sha256)) as archive:
            session.call(remote.files.make_directory, path=self._staging_folder)
            try:
                new_paths = self._unpack(session, archive)
                self._swap_files(session, state, old_files, new_paths)
            finally:
                session.call(remote.files.remove, path=self._staging_folder)

    def _unpack(self, session: Session, archive: str) -> list[str]:
        """Unpack cuDNN into the staging folder and check it. Return the files' paths inside that folder."""
        paths = _wanted_members(session, archive)
        members = session.call(remote.archives.unpack, path=archive, folder=self._staging_folder, names=paths)
        self._check_unpacked(session, paths.values())
        unpacked = []
        for member in members:
            path = paths[member["name"]]
            if member["kind"] == "file":
                # Everyone may read it and only its owner may write it, whatever the archive says.
                mode = (member["mode"] & 0o755) | 0o644
                session.call(remote.files.set_attributes, path=f"{self._staging_folder}/{path}", mode=mode)
            unpacked.append(path)
        return unpacked

    def _check_unpacked(self, session: Session, paths: Iterable[str]) -> None:
        headers = session.agent.ask(_read_headers(self._staging_folder))
        version = _version_in(FileInfo.of(header) for header in headers)
        has_libraries = any(path.startswith("lib64/") for path in paths)
        if version and self._is_wanted(version) and has_libraries:
            return
        contents = f"cuDNN {version}" if version else "no cuDNN for Linux"
        message = f"{file_name(str(self.src))} holds {contents}, not {self.version}"
        raise HostError(message, hint="check `archive` and `version`")

    def _swap_files(self, session: Session, state: State, old_files: Sequence[FileInfo], new_paths: list[str]) -> None:
        """Remove the old files and move the staged ones in, all in one round trip."""
        new_paths = _version_headers_last(new_paths)
        state.announce_files([f"{self.toolkit}/{path}" for path in new_paths])
        calls = _calls_to_remove(old_files)
        # A toolkit has this folder only if one of its `-dev` components is installed.
        calls.append(Call(remote.files.make_directory, path=f"{self.toolkit}/include"))
        for path in new_paths:
            calls.append(
                Call(remote.files.move, source=f"{self._staging_folder}/{path}", path=f"{self.toolkit}/{path}")
            )
        session.agent.ask_all(calls)


TASK = CudnnArchive
