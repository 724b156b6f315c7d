"""One file, from whichever mirror gives it. It gets its name only when it is whole and its hash is right."""

import contextlib
import fcntl
import json
import os
import re
import socket
import ssl
import time
import urllib.error
from typing import Any, Dict, Iterator, List, Optional

from provision.remote.files import digest
from provision.remote.sites import NETWORK_ERRORS, Emit, Sites, bare, site_of
from provision.remote.wire import Failure

ROUNDS, ROUNDS_ONCE_BEGUN = 4, 6
TRICKLE_BYTES_PER_SECOND = 1000
CHEAP_TO_REPEAT = 1 << 20
PACKAGE = re.compile(r"\.(deb|whl|conda|zip|sh|tgz|tar\.(gz|bz2|xz|zst))$")
_NEVER_HTML = re.compile(r"(\.(deb|whl|conda|zip|sh|tgz|gz|bz2|xz|zst|sha256)|/InRelease|/repodata\.json)$")
_HTML = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|meta|script|\?xml|!--)", re.I)
_KEPT_HEADERS = ("Content-Type", "Content-Encoding", "ETag", "Last-Modified", "Cache-Control")


class NotFetched(Failure):
    """`status` is the HTTP status if a server said no, and None if none could say."""

    def __init__(self, message: str, status: Optional[int] = None) -> None:
        super().__init__(message)
        self.status = status


class Stalled(OSError):
    pass


def size_of(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError:
        return 0


def discard(*paths: str) -> None:
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            os.remove(path)


def read_notes(path: str) -> Dict[str, Any]:
    try:
        with open(path + ".json", encoding="utf-8") as file:
            return dict(json.load(file))
    except (OSError, ValueError):
        return {}


def write_notes(path: str, notes: Dict[str, Any]) -> None:
    with open(path + ".json", "w", encoding="utf-8") as file:
        json.dump(notes, file)


@contextlib.contextmanager
def alone_with(path: str, emit: Optional[Emit]) -> Iterator[bool]:
    """Shows another's progress while it waits. With no `emit` it does not wait, and says whether it got the turn."""
    while True:
        with open(path + ".lock", "a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                is_ours = os.path.samestat(os.fstat(lock.fileno()), os.stat(lock.name))
            except (BlockingIOError, FileNotFoundError):
                is_ours = False
            if is_ours or emit is None:
                try:
                    yield is_ours
                finally:
                    if is_ours:
                        discard(lock.name)
                return
        if size_of(path + ".part") > CHEAP_TO_REPEAT:
            emit({"received": size_of(path + ".part"), "total": read_notes(path + ".part").get("size") or 0})
        time.sleep(0.1)


def is_fixed(sites: Sites, url: str) -> bool:
    """Whether this name always stands for the same bytes."""
    return bool(PACKAGE.search(bare(url)) and sites.locate(url) and "latest" not in url.rpartition("/")[2])


def whole_size(response: Any) -> Optional[int]:
    text = response.headers.get("Content-Range", "").rpartition("/")[2] or response.headers.get("Content-Length", "")
    return int(text) if text.isdigit() else None


class Transfer:
    def __init__(
        self,
        sites: Sites,
        url: str,
        path: str,
        checksum: Optional[List[str]],
        headers: Dict[str, str],
        emit: Emit,
        timeout: float = 30,
    ) -> None:
        self.sites, self.url, self.path, self.checksum = sites, url, path, checksum
        self.headers, self.emit, self.timeout = headers, emit, timeout
        self.part = path + ".part"
        self.notes = read_notes(self.part)
        self.is_fixed = bool(checksum) or is_fixed(sites, url)
        self.givers = {"an earlier run"} if size_of(self.part) else set()  # type: set[str]
        self.asked_for_range = set()  # type: set[str]
        self.has_others = False

    def _request(self, url: str, have: int) -> Any:
        is_asked = site_of(url) == site_of(self.url)
        headers = {name: value for name, value in self.headers.items() if is_asked or name != "Authorization"}
        if have:
            headers = {name: value for name, value in headers.items() if not name.startswith("If-")}
            headers["Range"] = "bytes={}-".format(have)
        return self.sites.open(url, headers, self.timeout)

    def _continues(self, url: str, notes: Dict[str, Any]) -> bool:
        """Whether this answer is the file that the part is a part of."""
        old, marks = self.notes, ("ETag", "Last-Modified", "Content-Encoding")
        if self.checksum or self.is_fixed or notes["size"] != old.get("size"):
            return bool(self.checksum) or notes["size"] == old.get("size")
        alike = old.get("url") == bare(url) and all(notes["headers"].get(x) == old["headers"].get(x) for x in marks)
        return alike and (self.givers == {url} or any(mark in notes["headers"] for mark in marks[:2]))

    def _copy(self, response: Any, first: bytes, position: int, have: int) -> int:
        """What comes before `have` is there already."""
        block, total, reported, lap = first, self.notes["size"] or 0, time.monotonic(), (time.monotonic(), position)
        with open(self.part, "ab" if have else "wb", buffering=0) as file:
            while block:
                try:
                    file.write(block[max(have - position, 0) :])
                except OSError as error:
                    raise Failure("{}: {}".format(os.path.dirname(self.part), error.strerror)) from None
                position, now = position + len(block), time.monotonic()
                if now - reported > 0.2:
                    reported = now
                    self.emit({"received": position, "total": total})
                if now - lap[0] > self.timeout:
                    if self.has_others and position - lap[1] < TRICKLE_BYTES_PER_SECOND * (now - lap[0]):
                        raise Stalled("it has slowed to a trickle")
                    lap = (now, position)
                block = response.read1(1 << 18)
        return position

    def _fetch_rest(self, url: str) -> None:
        have = size_of(self.part)
        with self._request(url, have) as response:
            ranged = re.match(r"bytes (\d+)-", response.headers.get("Content-Range", ""))
            position, first = int(ranged.group(1)) if ranged else 0, response.read1(1 << 16)
            if not position and _NEVER_HTML.search(bare(url)) and _HTML.match(first):
                raise NotFetched("it gave a web page in place of the file; a login page may be in the way")
            headers = {name: response.headers[name] for name in _KEPT_HEADERS if name in response.headers}
            notes = {"url": bare(url), "size": whole_size(response), "headers": headers, "final": response.geturl()}
            notes["final"] = re.sub(r"/t/[\w-]{16,}(?=/)|\?.*", "", notes["final"])
            if have and (position > have or not self._continues(url, notes)):
                discard(self.part)
                have, self.givers = 0, set()
                if position:
                    self._fetch_rest(url)
                    return
            if have - position > CHEAP_TO_REPEAT and self.has_others and url not in self.asked_for_range:
                self.asked_for_range.add(url)
                raise Stalled("it cannot resume")
            self.notes = notes
            self.givers.add(url)
            write_notes(self.part, notes)
            position = self._copy(response, first, position, have)
        if position < (self.notes["size"] or 0):
            raise ConnectionError("the connection closed after {} of {} bytes".format(position, self.notes["size"]))

    def _check(self) -> None:
        found = digest(self.part, self.checksum[0]) if self.checksum else None
        if self.checksum and found != self.checksum[1]:
            discard(self.part, self.part + ".json")
            message = "it has the {} digest {}, not {}".format(self.checksum[0], found, self.checksum[1])
            givers, self.givers = self.givers, set()
            # With pieces from several, none is to blame yet.
            raise NotFetched(message) if len(givers) == 1 else ConnectionError(message)
        self.notes["sha256"] = found if self.checksum and self.checksum[0] == "sha256" else digest(self.part)

    def _from(self, url: str) -> None:
        """Goes on for as long as each try gets further."""
        while True:
            before = size_of(self.part)
            try:
                self._fetch_rest(url)
                self._check()
                return
            except urllib.error.HTTPError as error:
                cause = "HTTP {} {}".format(error.code, error.reason)
                if error.code != 416 or not before:
                    is_passing = error.code >= 500 or error.code in (408, 429)
                    raise ConnectionError(cause) if is_passing else NotFetched(cause, error.code) from None
                discard(self.part)
            except NETWORK_ERRORS as error:
                reason = getattr(error, "reason", error) if isinstance(error, urllib.error.URLError) else error
                if isinstance(reason, ssl.SSLError) and "CERTIFICATE" in str(reason):
                    raise NotFetched(str(reason)) from None
                has_stalled = isinstance(reason, (Stalled, socket.timeout)) and self.has_others
                if has_stalled or size_of(self.part) <= before:
                    raise ConnectionError(str(reason)) from None

    def run(self, patient: bool = True) -> Dict[str, Any]:
        """Returns the notes: `size`, `sha256`, `headers` and the `final` address."""
        refused, causes, rounds, most = {}, {}, 0, size_of(self.part)  # type: tuple[Any, Any, int, int]
        while True:
            urls = self.sites.candidates(self.url, bool(PACKAGE.search(bare(self.url))))
            for url in [url for url in urls if url not in refused]:
                self.has_others = len(urls) - len(refused) > 1
                try:
                    self._from(url)
                except NotFetched as error:
                    if error.status == 304:
                        raise
                    refused[url], causes[url] = error.status, error
                except ConnectionError as error:
                    causes[url] = error
                    self.sites.failed(url)
                    self.emit({"line": "{}: {}".format(url, error)})
                else:
                    os.rename(self.part, self.path)
                    discard(self.part + ".json")
                    return self.notes
            rounds, most = 1 if size_of(self.part) > most else rounds + 1, max(most, size_of(self.part))
            left = [site_of(url) for url in urls if url not in refused]
            just_failed = all(time.monotonic() - self.sites.given_up.get(site, -60) < 60 for site in left)
            if not patient or just_failed or rounds >= (ROUNDS_ONCE_BEGUN if most else ROUNDS):
                self.sites.given_up.update(dict.fromkeys(left if patient and not just_failed else (), time.monotonic()))
                statuses = [refused[url] for url in urls if refused.get(url)]
                message = "\n".join("{}: {}".format(url, causes[url]) for url in urls)
                raise NotFetched(message, statuses[0] if statuses else None)
            time.sleep(2 ** (rounds - 1))
