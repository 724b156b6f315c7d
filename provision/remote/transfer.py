"""One file, from whichever mirror gives it. It gets its name only when it is whole and its hash is right."""

import contextlib
import email.utils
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
from provision.remote.sites import NO_MIRROR, Emit, Sites, bare
from provision.remote.upstream import NETWORK_ERRORS, NotAllowed, site_of
from provision.remote.wire import Failure

# As many tries as pip makes, with a wait that doubles from the first.
ROUNDS, ROUNDS_ONCE_BEGUN, FIRST_WAIT_SECONDS = 6, 8, 0.25
LONGEST_WAIT_SECONDS = 600
TRICKLE_BYTES_PER_SECOND = 1000
CHEAP_TO_REPEAT = 1 << 20
PACKAGE = re.compile(r"\.(deb|whl|conda|zip|sh|tgz|tar\.(gz|bz2|xz|zst))$")
_NEVER_HTML = re.compile(r"(\.(deb|whl|conda|zip|sh|tgz|gz|bz2|xz|zst|sha256)|/InRelease|/repodata\.json)$")
_HTML = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|meta|script|\?xml|!--)", re.I)
# conda and apt ask for these in case they exist, and do without them.
_OPTIONAL = re.compile(
    r"/(current_repodata\.json.*|repodata\.json\.\w+|repodata\.jlap|repodata_shards\..*|notices\.json|terms\.json)$"
    r"|/dists/.*/(i18n|cnf|dep11|by-hash)/"
)
_KEPT_HEADERS = ("Content-Type", "Content-Encoding", "Content-Disposition", "ETag", "Last-Modified", "Cache-Control")
# Any other header may be a token, and so goes only to the site that it was meant for.
_FOR_ANY_SITE = re.compile(r"Accept.*|User-Agent|Cache-Control|Pragma|If-.*")


class NotFetched(Failure):
    """`status` is the HTTP status if a server said no, and None if none could say. `headers` go with it to a tool."""

    def __init__(self, message: str, status: Optional[int] = None, headers: Optional[Dict[str, str]] = None) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers or {}


class TryAgain(ConnectionError):
    """`wait` is the time in seconds that the server asked for."""

    def __init__(self, message: str, wait: float = 0) -> None:
        super().__init__(message)
        self.wait = wait


class Stalled(OSError):
    pass


def _asked_wait(headers: Any) -> float:
    text = headers.get("Retry-After", "").strip()
    date = email.utils.parsedate_tz(text)
    if date:
        return min(max(email.utils.mktime_tz(date) - time.time(), 0), LONGEST_WAIT_SECONDS)
    return min(int(text), LONGEST_WAIT_SECONDS) if text.isdigit() else 0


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
    """Only the account may read them, since an address can hold a token."""
    with open(os.open(path + ".json", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w", encoding="utf-8") as file:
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
        patience: float = 0,
    ) -> None:
        """`patience` takes the place of a shorter `timeout` where there is no other mirror to turn to."""
        self.sites, self.url, self.path, self.checksum = sites, url, path, checksum
        self.headers, self.emit, self.timeout, self.patience = headers, emit, timeout, patience
        self.part = path + ".part"
        self.notes = read_notes(self.part)
        self.is_fixed = bool(checksum) or is_fixed(sites, url)
        self.givers = {"an earlier run"} if size_of(self.part) else set()  # type: set[str]
        self.asked_for_range = set()  # type: set[str]
        self.has_others = False

    def _request(self, url: str, have: int) -> Any:
        is_asked = site_of(url) == site_of(self.url)
        headers = {name: value for name, value in self.headers.items() if is_asked or _FOR_ANY_SITE.fullmatch(name)}
        if have:
            headers = {name: value for name, value in headers.items() if not name.startswith("If-")}
            headers["Range"] = "bytes={}-".format(have)
        return self.sites.open(url, headers, self.timeout if self.has_others else max(self.timeout, self.patience))

    def _continues(self, url: str, notes: Dict[str, Any]) -> bool:
        """Whether this answer is the file that the part is a part of."""
        old, marks = self.notes, ("ETag", "Last-Modified", "Content-Encoding")
        if notes["unmirrored"] and not old.get("unmirrored"):
            return False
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
            notes = {"url": bare(url), "size": whole_size(response), "headers": headers, "final": response.url}
            notes["unmirrored"] = NO_MIRROR in self.headers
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

    def _refusal(self, url: str, error: urllib.error.HTTPError) -> Exception:
        cause = "HTTP {} {}".format(error.code, error.reason)
        if error.code >= 500 or error.code in (408, 429):
            return TryAgain(cause, _asked_wait(error.headers))
        is_redirected = site_of(error.filename) != site_of(url)
        if error.code == 401 and is_redirected:  # the tool may have a login of its own for that site
            return NotFetched("{} from {}".format(cause, site_of(error.filename)), 302, {"Location": error.filename})
        is_mirror = self.sites.locate(url) and not self.sites.is_makers(url)
        if error.code == 403 and is_mirror and not is_redirected and not _OPTIONAL.search(bare(url)):
            cause += ", so this mirror refuses the host"
            self.emit({"failure": "{}: {}".format(url, cause)})
        challenge = error.headers.get("WWW-Authenticate")
        return NotFetched(cause, error.code, {"WWW-Authenticate": challenge} if challenge else {})

    def _from(self, url: str) -> None:
        """Goes on for as long as each try gets further."""
        while True:
            before = size_of(self.part)
            try:
                self._fetch_rest(url)
                self._check()
                self.sites.silent.discard(site_of(url))
                return
            except urllib.error.HTTPError as error:
                if error.code != 416 or not before:
                    raise self._refusal(url, error) from None
                discard(self.part)
            except NotAllowed as error:
                raise NotFetched(str(error)) from None
            except NETWORK_ERRORS as error:
                reason = getattr(error, "reason", error) if isinstance(error, urllib.error.URLError) else error
                if isinstance(reason, ssl.SSLError) and "CERTIFICATE" in str(reason):
                    raise NotFetched(str(reason)) from None
                if isinstance(reason, socket.timeout) and not size_of(self.part):
                    self.sites.silent.add(site_of(url))
                has_stalled = isinstance(reason, (Stalled, socket.timeout)) and self.has_others
                if has_stalled or size_of(self.part) <= before:
                    raise TryAgain(str(reason)) from None

    def _worth_trying(self, urls: List[str], refused: Dict[str, NotFetched]) -> List[str]:
        left = [url for url in urls if url not in refused]
        if PACKAGE.search(bare(self.url)) or not any(error.status in (403, 404) for error in refused.values()):
            return left
        # The tool alone would have its answer by now, and it asks for many pages that do not exist.
        if _OPTIONAL.search(bare(self.url)):
            return []
        return [url for url in left if site_of(url) not in self.sites.silent]

    def _one_round(self, urls: List[str], refused: Dict[str, NotFetched], failed: Dict[str, TryAgain]) -> bool:
        """Try each address once, and note why it failed. Return whether the file has come."""
        for url in urls:
            left = self._worth_trying(urls, refused)
            if url not in left:
                continue
            self.has_others = len(left) > 1
            if refused:  # one mirror has answered, so the rest get no more than the usual time
                self.patience = 0
            try:
                self._from(url)
                return True
            except NotFetched as error:
                if error.status == 304:
                    raise
                refused[url] = error
                failed.pop(url, None)
            except TryAgain as error:
                failed[url] = error
                self.sites.failed(url)
                self.emit({"line": "{}: {}".format(url, error)})
        return False

    def _candidates(self) -> List[str]:
        if NO_MIRROR in self.headers:
            return [self.url]
        return self.sites.candidates(self.url, bool(PACKAGE.search(bare(self.url))), bool(self.checksum))

    def run(self, patient: bool = True) -> Dict[str, Any]:
        """Returns the notes: `size`, `sha256`, `headers` and the `final` address."""
        refused, failed = {}, {}  # type: tuple[dict[str, NotFetched], dict[str, TryAgain]]
        rounds, most = 0, size_of(self.part)
        while True:
            urls = self._candidates()
            if self._one_round(urls, refused, failed):
                os.rename(self.part, self.path)
                discard(self.part + ".json")
                return self.notes
            rounds = 1 if size_of(self.part) > most else rounds + 1
            most = max(most, size_of(self.part))
            left = self._worth_trying(urls, refused)
            asked_wait = min((failed[url].wait for url in left if url in failed), default=0)
            were_given_up = all(time.monotonic() - self.sites.given_up.get(site_of(url), -60) < 60 for url in left)
            if not patient or (were_given_up and not asked_wait):
                break
            if rounds >= (ROUNDS_ONCE_BEGUN if most else ROUNDS):
                self.sites.given_up.update(dict.fromkeys(map(site_of, left), time.monotonic()))
                break
            time.sleep(max(asked_wait, FIRST_WAIT_SECONDS * 2 ** (rounds - 1)))
        causes = [(url, refused.get(url) or failed.get(url)) for url in urls]
        message = "\n".join("{}: {}".format(url, cause) for url, cause in causes if cause)
        answers = [refused[url] for url in urls if url in refused and refused[url].status]
        raise NotFetched(message, answers[0].status, answers[0].headers) if answers else NotFetched(message)
