"""Reads the metadata of a wheel or a source package, fetching as little of it as can be, and running none of it."""

import io
import re
import tarfile
import zipfile
import zlib
from dataclasses import replace
from email.parser import HeaderParser
from typing import IO, Any

from packaging.utils import canonicalize_name

from provision.inventory.envfiles.project_files import for_extra, project_metadata
from provision.model.projects import ProjectMetadata
from provision.model.secrets import redact
from provision.model.values import ControllerFile
from provision.solver.errors import CannotTell
from provision.solver.web import Web

_LARGEST_DOWNLOAD = 48 << 20
_BLOCK_BYTES = 1 << 17
_LARGEST_TEXT = 1 << 20
_WHEEL_METADATA = re.compile(r"[^/]+\.dist-info/METADATA")
# The files of a source package that say what it needs.
_DESCRIBES_PACKAGE = re.compile(r"PKG-INFO|setup\.(py|cfg)|pyproject\.toml|(requirements/)?[^/]*\.txt|.*\.egg-info/.*")
_UNREADABLE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, OSError)


def _from_headers(text: str) -> ProjectMetadata:
    headers = HeaderParser().parsestr(text.partition("\n\n")[0])
    return ProjectMetadata(
        name=canonicalize_name(headers.get("Name", "")),
        version=headers.get("Version", ""),
        requires=tuple(headers.get_all("Requires-Dist", [])),
        extras=tuple(headers.get_all("Provides-Extra", [])),
        requires_python=headers.get("Requires-Python", ""),
    )


def _whole_file(web: Web, url: str) -> bytes | None:
    """Return a file, or None if it is too large to be fetched for its metadata."""
    answer = web.peek(url, {}, _LARGEST_DOWNLOAD)
    if answer.status != 200:
        raise CannotTell(f"{redact(url)}: {answer.error}")
    return answer.body if len(answer.body) < _LARGEST_DOWNLOAD else None


class _RemoteFile(io.RawIOBase):
    """A file on a site, of which only the parts that are read get fetched."""

    def __init__(self, web: Web, url: str, size: int, tail: bytes) -> None:
        self._web = web
        self._url = url
        self._size = size
        self._position = 0
        self._parts = {size - len(tail): tail}  # by where each starts

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        starts = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        self._position = max(starts[whence] + offset, 0)
        return self._position

    def read(self, size: int = -1) -> bytes:
        start = self._position
        end = self._size if size < 0 else min(start + size, self._size)
        self._position = end
        for offset, part in self._parts.items():
            if offset <= start and end <= offset + len(part):
                return part[start - offset : end - offset]
        length = min(max(end - start, _BLOCK_BYTES), _LARGEST_DOWNLOAD)
        answer = self._web.peek(self._url, {"Range": f"bytes={start}-{start + length - 1}"}, length)
        if answer.status != 206:
            raise CannotTell(f"{redact(self._url)}: {answer.error or 'it does not serve parts of the file'}")
        self._parts[start] = answer.body
        return answer.body[: end - start]


def _open_wheel(web: Web, url: str) -> Any:
    answer = web.peek(url, {"Range": f"bytes=-{_BLOCK_BYTES}"}, _BLOCK_BYTES)
    if answer.status == 206 and answer.size:
        return _RemoteFile(web, url, answer.size, answer.body)
    content = _whole_file(web, url) if (answer.size or 0) < _LARGEST_DOWNLOAD else None
    if content is None:
        raise CannotTell(f"{redact(url)}: its site serves neither its metadata nor parts of it")
    return io.BytesIO(content)


def _metadata_in_wheel(file: str | IO[bytes]) -> ProjectMetadata:
    with zipfile.ZipFile(file) as wheel:
        for name in wheel.namelist():
            if _WHEEL_METADATA.fullmatch(name):
                with wheel.open(name) as member:
                    return _from_headers(member.read(_LARGEST_TEXT).decode(errors="replace"))
    raise zipfile.BadZipFile("it has no METADATA")


def wheel_metadata(web: Web, url: str) -> ProjectMetadata:
    try:
        if isinstance(url, ControllerFile):
            return _metadata_in_wheel(str(url.path))
        if "?" not in url:
            answer = web.peek(f"{url}.metadata", {}, _LARGEST_TEXT)  # as PEP 658 has it
            if answer.status == 200 and b"Metadata-Version:" in answer.body:
                return _from_headers(answer.body.decode(errors="replace"))
        return _metadata_in_wheel(_open_wheel(web, url))
    except _UNREADABLE as error:
        raise CannotTell(f"{redact(url)} is not a sound wheel: {error}") from None


def _files_in(content: bytes) -> dict[str, str]:
    """Return an archive's files, by their path below its top folder. Only those that describe it have their text."""
    files = {}

    def add(name: str, opened: Any) -> None:
        path = name.removeprefix("./").partition("/")[2]
        files[path] = (
            opened().read(_LARGEST_TEXT).decode(errors="replace") if _DESCRIBES_PACKAGE.fullmatch(path) else ""
        )

    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as zipped:
            for name in zipped.namelist():
                add(name, lambda name=name: zipped.open(name))
    else:
        with tarfile.open(fileobj=io.BytesIO(content), mode="r|*") as tar:
            for member in tar:
                if member.isfile():
                    add(member.name, lambda member=member: tar.extractfile(member))
    return files


def _egg_requirements(text: str) -> tuple[list[str], list[str]]:
    """Return the requirements and extras in a requires.txt, which has sections such as `[gui:os_name=='nt']`."""
    requirements = []
    extras = []
    extra = marker = ""
    for line in filter(None, map(str.strip, text.splitlines())):
        if line.startswith("["):
            extra, _, marker = line.strip("[]").partition(":")
            extras.append(extra)
            continue
        requirement = f"{line} ; {marker}" if marker else line
        requirements.append(for_extra(requirement, extra) if extra else requirement)
    return requirements, [extra for extra in extras if extra]


def source_metadata(web: Web, url: str, name: str) -> ProjectMetadata:
    """Return a source package's metadata: what its maker's tools recorded in it, or else what its files declare."""
    content = _whole_file(web, url)
    if content is None:
        return ProjectMetadata(name, is_complete=False)
    try:
        files = _files_in(content)
        declared = project_metadata(lambda path: files.get(path, ""), files, name)
    except (*_UNREADABLE, ValueError):
        return ProjectMetadata(name, is_complete=False)

    recorded = _from_headers(files.get("PKG-INFO", ""))
    declared = replace(declared, name=recorded.name or declared.name, version=recorded.version or declared.version)
    if recorded.requires:
        return replace(declared, requires=recorded.requires, extras=recorded.extras, is_complete=True)
    egg_folders = sorted((path.removesuffix("/PKG-INFO") for path in files if ".egg-info/PKG-INFO" in path), key=len)
    if egg_folders:
        requires, extras = _egg_requirements(files.get(f"{egg_folders[0]}/requires.txt", ""))
        return replace(declared, requires=tuple(requires), extras=tuple(extras), is_complete=True)
    return declared
