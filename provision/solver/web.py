"""How the solver reaches the package indexes: by way of a host, or from the controller.

For a host, every request goes the way that its pip would, so the solver sees the indexes that pip will see.
"""

import base64
import hashlib
import json
import time
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from provision import remote
from provision.downloads.network import site_settings
from provision.downloads.routes import routes_for
from provision.downloads.session import Session
from provision.model.controller_files import controller_cache, replace_file
from provision.model.settings import MirrorSpec
from provision.remote.addresses import site_of
from provision.remote.sites import Sites
from provision.remote.store import Store
from provision.resources.pip.index import PYPI
from provision.solver.once import Once

_PAGE_SECONDS = 600  # for which PyPI itself lets its pages be cached


class Answer(NamedTuple):
    status: int  # 0 if the site did not answer
    body: bytes
    size: int | None  # of the whole file
    error: str

    @classmethod
    def of(cls, result: dict[str, Any]) -> "Answer":
        body = zlib.decompress(base64.b64decode(result["body"]))
        return cls(result["status"], body, result["size"], result["error"])


class Web(ABC):
    scope: str  # whose answers these are. What one host says is not kept for another
    is_a_host = False
    main_index = PYPI
    extra_indexes: Sequence[str] = ()

    @abstractmethod
    def search(self, url: str, pattern: str) -> dict[str, Any]:
        """Return what was `found` on a page, the page's final `address`, and any `error`."""

    @abstractmethod
    def peek(self, url: str, headers: dict[str, str], limit: int) -> Answer:
        """Return the answer to one request, cut off after `limit` bytes."""

    @abstractmethod
    def size(self, url: str) -> int | None:
        """Return a file's size in bytes, if its site tells."""

    def kept(self, key: Any, find: Callable[[], Any], seconds: float = float("inf")) -> Any:
        """Return a value from the controller's disk if it is at most so old, or else find it. None is never kept."""
        name = hashlib.sha256(repr((self.scope, key)).encode()).hexdigest()
        path = controller_cache() / "metadata-1" / name
        with suppress(OSError, ValueError):
            if time.time() - path.stat().st_mtime < seconds:
                return json.loads(path.read_bytes())
        value = find()
        if value is not None:
            _keep(path, value)
        return value


def _keep(path: Path, value: Any) -> None:
    with suppress(OSError):  # a cache that cannot be written only costs time
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        replace_file(path, json.dumps(value).encode())


class HostWeb(Web):
    is_a_host = True

    def __init__(self, session: Session) -> None:
        self.session = session
        self.scope = f"host {session.host}"
        own = session.network.own(session)
        self.main_index = own.pip_index or PYPI
        self.extra_indexes = own.pip_extra_indexes

    def search(self, url: str, pattern: str) -> dict[str, Any]:
        return self.session.network.search(self.session, [(url, pattern)])[0]

    def peek(self, url: str, headers: dict[str, str], limit: int) -> Answer:
        return Answer.of(self.session.network.peek(self.session, url, headers, limit))

    def size(self, url: str) -> int | None:
        return None  # the `pip` task asks for the sizes of those files that the host lacks


class ControllerWeb(Web):
    scope = "controller"

    def __init__(self, mirror: MirrorSpec) -> None:
        self._folder = TemporaryDirectory(prefix="provision-")
        sites = Sites(site_settings(mirror, routes_for(mirror, "x86_64", (), ())))
        self._store = Store(sites, self._folder.name, self._folder.name)
        self._errors_by_site: Once[str] = Once()

    def search(self, url: str, pattern: str) -> dict[str, Any]:
        result: dict[str, Any] = {}

        def find() -> dict[str, Any] | None:
            # A download is tried for many seconds. Somebody is waiting for this answer, so a site gets one try.
            error = self._errors_by_site.get(site_of(url), lambda: self._why_no_answer(url))
            if error:
                result.update(found=[], address=url, error=error)
            else:
                result.update(remote.download.search_in(self._store, [[url, pattern]])[0])
            return None if result["error"] else result

        return self.kept((url, pattern), find, _PAGE_SECONDS) or result

    def _why_no_answer(self, url: str) -> str:
        answer = self.peek(url, {}, 1)
        return "" if answer.status else answer.error

    def peek(self, url: str, headers: dict[str, str], limit: int) -> Answer:
        return Answer.of(remote.download.peek_in(self._store, url, headers, limit))

    def size(self, url: str) -> int | None:
        size: int | None = self.kept(("size", url), lambda: self.peek(url, {"Range": "bytes=0-0"}, 1).size)
        return size
