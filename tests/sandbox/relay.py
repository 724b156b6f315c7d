"""Fetches from PyPI and conda-forge on the hosts' behalf, through a cache on disk."""

import contextlib
import hashlib
import io
import os
import tempfile
import time
import urllib.request
from pathlib import Path

from .cache import CACHE, locked

FOLDER = CACHE / "relay"
PACKAGE_SUFFIXES = (".conda", ".tar.bz2", ".whl", ".tar.gz", ".zip", ".metadata")
INDEX_SECONDS = 3600
CHUNK = 1 << 18


class Download(io.RawIOBase):
    """A file on its way in. It enters the cache once it has been read to its end."""

    def __init__(self, url: str) -> None:
        self.url, self.path = url, _path(url)
        self.resources = contextlib.ExitStack()
        FOLDER.mkdir(parents=True, exist_ok=True)
        request = urllib.request.Request(url, headers={"Accept": "text/html, */*;q=0.1"})
        self.response = self.resources.enter_context(urllib.request.urlopen(request, timeout=120))
        self.partial = self.resources.enter_context(tempfile.NamedTemporaryFile(dir=FOLDER))  # noqa: SIM115
        self.size: int | None = self.response.length

    def read(self, size: int = CHUNK) -> bytes:
        chunk = self.response.read(size)
        self.partial.write(chunk)
        # http.client does not complain when a sized read ends early.
        if not chunk and self.size not in (None, self.partial.tell()):
            raise ConnectionError(f"{self.url} was cut short")
        if self.partial.tell() == self.size or not chunk:
            self.partial.flush()
            os.link(self.partial.name, f"{self.partial.name}.whole")
            os.replace(f"{self.partial.name}.whole", self.path)
        return chunk

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Forwards only."""
        while (left := offset - self.partial.tell()) > 0:
            self.read(min(left, CHUNK))
        return offset

    def finish(self) -> Path:
        with self:
            while self.read() and self.partial.tell() != self.size:
                pass
        return self.path

    def close(self) -> None:
        self.resources.close()
        super().close()


def get(url: str) -> Path | Download:
    """A package streams, or a client would time out on a large one. Raises urllib's errors."""
    path = _path(url)
    if not url.endswith(PACKAGE_SUFFIXES):
        return fetch_index(url)
    if path.exists():
        return path
    download = Download(url)
    return download if download.size else download.finish()


def fetch_index(url: str) -> Path:
    path = _path(url)
    with locked(FOLDER / "locks" / path.name):
        fresh = path.exists() and time.time() - path.stat().st_mtime < INDEX_SECONDS
        return path if fresh else Download(url).finish()


def _path(url: str) -> Path:
    return FOLDER / hashlib.sha256(url.encode()).hexdigest()
