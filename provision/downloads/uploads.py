"""Sends files from the controller to a host, any number of them in one stream."""

import hashlib
import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from provision import remote
from provision.model.errors import HostError
from provision.model.events import Event
from provision.transport.calls import Call
from provision.transport.session import AgentSession

CHUNK_BYTES = 1 << 20


@lru_cache(maxsize=1 << 17)
def _digest_of_version(path: str, algorithm: str, changed: int, size: int) -> str:
    hasher = hashlib.new(algorithm)
    with open(path, "rb") as file:
        while block := file.read(min(size + 1, CHUNK_BYTES)):  # a large buffer is slow to make for each small file
            hasher.update(block)
    return hasher.hexdigest()


def local_digest(path: str, algorithm: str = "sha256") -> str:
    """Return the digest of a file on the controller. It is computed once for all hosts, unless a task rewrites it."""
    status = os.stat(path)
    return _digest_of_version(path, algorithm, status.st_ctime_ns, status.st_size)


@dataclass(frozen=True)
class Upload:
    """A file to send. The host takes it only if it still has this size and SHA-256."""

    source: str
    path: str
    size: int
    checksum: str
    # As `remote.files.write` describes them.
    attributes: Mapping[str, Any]
    expect: str | None = None
    backup: str | None = None


def _blocks_of(upload: Upload) -> Iterator[bytes]:
    bytes_left = upload.size
    with open(upload.source, "rb") as file:
        while bytes_left:
            block = file.read(min(bytes_left, CHUNK_BYTES))
            if not block:
                raise HostError(f"{upload.source} changed while it was being sent", hint="run again")
            bytes_left -= len(block)
            yield block


def _chunks(session: AgentSession, uploads: Sequence[Upload]) -> Iterator[bytes]:
    """Yield the files' contents, with small files gathered into one chunk, and report the progress."""
    total = sum(upload.size for upload in uploads)
    sent = 0
    chunk = bytearray()
    for upload in uploads:
        for block in _blocks_of(upload):
            chunk += block
            if len(chunk) < CHUNK_BYTES:
                continue
            yield bytes(chunk)
            sent += len(chunk)
            chunk.clear()
            name = "" if session.secret else posixpath.basename(upload.path)
            session.emit(Event(session.host, "progress", name, sent, total))
    if chunk:
        yield bytes(chunk)


def send_files(session: AgentSession, uploads: Sequence[Upload], validate: Sequence[str] = ()) -> None:
    """Put the files in place as the session's account. `validate` is a command that must accept each."""
    files = []
    for upload in uploads:
        files.append({name: value for name, value in vars(upload).items() if name != "source"})
    stream = _chunks(session, uploads)
    session.ask(Call.with_stream(remote.uploads.write_all, stream, files=files, validate=list(validate)))
