import hashlib
import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from provision.artifacts.staging import (
    Checksum,
    fetch_into,
    file_name,
    published_digest,
    scratch_folder,
    staged,
)
from provision.model.change import Change
from provision.resources.arguments import arg
from provision.resources.base import Download, Resource
from provision.resources.file_tools import WritesFile, Writing
from provision.resources.state import FileInfo, State
from provision.transport.agent import Call
from provision.transport.session import Session


@dataclass(frozen=True, kw_only=True)
class GetUrl(WritesFile):
    """A file that the host downloads."""

    url: str = arg("text", "An http, https or file URL")
    dest: str = arg("path", "The path on the host, or a folder to put it in")
    checksum: str = arg("text", "ALGORITHM:DIGEST, or ALGORITHM:URL of a digest list", "")
    force: bool = arg("bool", "Download every time, and replace the file if it differs", False)
    headers: Mapping[str, Any] | None = arg("mapping", "HTTP headers", None)
    timeout: int = arg("number", "Seconds of silence after which a try is given up", 10)

    def expand(self) -> Iterable[Resource]:
        algorithm, digest = self._checksum
        if not re.match(r"(https?|file)://", self.url):
            raise self.origin.error("`url` is not a URL", "start it with https://")
        if self.checksum and not (
            algorithm in hashlib.algorithms_guaranteed and re.fullmatch(r"[0-9a-fA-F]+|\w+://.+", digest)
        ):
            raise self.origin.error("`checksum` is not ALGORITHM:DIGEST", "write it as sha256:9f86d0...")
        return [self]

    @property
    def _checksum(self) -> Checksum:
        algorithm, _, digest = self.checksum.partition(":")
        return algorithm.lower() or "sha256", digest.strip()

    @property
    def _headers(self) -> dict[str, str]:
        return {str(name): str(value) for name, value in (self.headers or {}).items()}

    def reads(self) -> list[Call]:
        algorithm = self._checksum[0] if self.checksum or self.force else None
        paths = (self.dest, posixpath.join(self.dest, file_name(self.url)))
        return [
            *(self.describe(path, follow=True, checksum=algorithm) for path in paths),
            self.folder_of(self.dest),
        ]

    def _destination(self, state: State) -> FileInfo:
        self.need_folder(state, self.dest)
        info = state.file(self.reads()[0])
        return state.file(self.reads()[1]) if info.kind == "directory" else info

    def change(self, state: State) -> Change | None:
        info, digest = self._destination(state), self._checksum[1]
        if info.exists and (info.checksum == digest.lower() if digest else not self.force):
            return self.attribute_change(info)
        work = Writing(replace(info, checksum=None), source=self.url)
        return Change(
            "~" if info.exists else "+",
            f"{info.path} from {self.url}",
            info.path,
            fetch=(self.url,),
            work=work,
        )

    def _expected(self, session: Session) -> Checksum | None:
        algorithm, digest = self._checksum
        digest = published_digest(session, digest, file_name(self.url)) if "://" in digest else digest.lower()
        return (algorithm, digest) if digest else None

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        info = self._destination(state)
        if not change.fetch or not info.exists:
            return change
        if not (expected := self._expected(session)):
            with scratch_folder(session) as folder:
                path = fetch_into(session, folder, [self.url], None, self._headers, self.timeout)
                expected = "sha256", session.do("describe", path=path, checksum="sha256")["checksum"]
        return self.attribute_change(info) if info.checksum == expected[1] else change

    def downloads(self, change: Change) -> list[Download]:
        algorithm, digest = self._checksum
        checksum = (algorithm, digest.lower()) if digest and "://" not in digest else None
        return [Download(change.fetch, checksum, self._headers)] if change.fetch else []

    def apply(self, session: Session, state: State, change: Change) -> None:
        if not change.fetch:
            super().apply(session, state, change)
            return
        with staged(session, [self.url], self._expected(session), self._headers, self.timeout) as path:
            self.write(session, change.work.found, source=path)

    def remaining(self, session: Session, state: State) -> Change | None:
        info = self._destination(state)
        return self.attribute_change(info) if info.exists else self.change(state)
