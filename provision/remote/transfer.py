"""Fetching one file, from whichever mirror gives it. It gets its name only when it is whole and its digest is right.

A transfer works in rounds. Each round tries every mirror that has not refused the file, and each try resumes from what
earlier ones have brought. download_files.py describes what is kept on disk.
"""

import email.utils
import os
import re
import socket
import ssl
import time
import urllib.error
from typing import Any, Dict, List, Optional, Sequence

from provision.remote.addresses import NO_MIRROR, site_of
from provision.remote.download_files import CHEAP_TO_REPEAT_BYTES, discard, read_notes, size_of, write_notes
from provision.remote.files import digest
from provision.remote.sites import Sites, bare
from provision.remote.upstream import NETWORK_ERRORS, NotAllowed
from provision.remote.url_kinds import is_immutable, is_never_html, is_optional_index, is_package
from provision.remote.wire import Emit, Failure

# How many rounds in a row may bring nothing: as many tries as pip makes, and more once a part of the file has come.
ROUNDS = 6
ROUNDS_ONCE_BEGUN = 8
FIRST_WAIT_SECONDS = 0.25  # between rounds; it doubles each time
LONGEST_WAIT_SECONDS = 600  # whatever a server asks for
# For this long after a transfer has run out of tries, later ones try its sites only once.
GIVEN_UP_SECONDS = 60
TRICKLE_BYTES_PER_SECOND = 1000
_PROGRESS_SECONDS = 0.2
_FIRST_BLOCK_BYTES = 1 << 16
_BLOCK_BYTES = 1 << 18

# The start of a web page, perhaps after a byte order mark.
_HTML = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|meta|script|\?xml|!--)", re.I)
# The parts of an address that may be secret: a conda token, and the query.
_TOKEN_OR_QUERY = re.compile(r"/t/[\w-]{16,}(?=/)|\?.*")
_KEPT_HEADERS = ("Content-Type", "Content-Encoding", "Content-Disposition", "ETag", "Last-Modified", "Cache-Control")
# Any other header of a request may be a token, and so goes only to the site that it was meant for.
_HEADER_FOR_ANY_SITE = re.compile(r"Accept.*|User-Agent|Cache-Control|Pragma|If-.*")


class NotFetched(Failure):
    """The file cannot be had, and trying again would not help.

    `status` is the HTTP status if a server refused it, and otherwise None. `headers` go to a tool with that status.
    """

    def __init__(self, message: str, status: Optional[int] = None, headers: Optional[Dict[str, str]] = None) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers or {}


class _TryAgain(ConnectionError):
    """A mirror has failed, but may work in the next round. `wait` is the time in seconds that it asked for."""

    def __init__(self, message: str, wait: float = 0) -> None:
        super().__init__(message)
        self.wait = wait


class _Stalled(OSError):
    """A mirror still answers, but another is likely to be quicker."""


def _retry_after(headers: Any) -> float:
    """Return the seconds that an answer asks us to wait. Its header may give seconds or a date."""
    text = headers.get("Retry-After", "").strip()
    date = email.utils.parsedate_tz(text)
    if date:
        seconds = max(email.utils.mktime_tz(date) - time.time(), 0)
    elif text.isdigit():
        seconds = int(text)
    else:
        seconds = 0
    return min(seconds, LONGEST_WAIT_SECONDS)


def whole_size(response: Any) -> Optional[int]:
    """Return the size of the whole file, also from an answer with only a range of it. None if it does not say."""
    text = response.headers.get("Content-Range", "").rpartition("/")[2]  # "bytes 0-99/SIZE"
    if not text:
        text = response.headers.get("Content-Length", "")
    return int(text) if text.isdigit() else None


def _start_of(response: Any) -> int:
    """Return the position in the file at which an answer starts."""
    match = re.match(r"bytes (\d+)-", response.headers.get("Content-Range", ""))
    return int(match.group(1)) if match else 0


def without_conditions(headers: Dict[str, str]) -> Dict[str, str]:
    """Return a request's headers without If-None-Match and its like."""
    return {name: value for name, value in headers.items() if not name.startswith("If-")}


class Transfer:
    """The fetching of `url` to `path`. `checksum` is an algorithm and the digest that the file must have.

    `timeout` is how long a mirror may be silent. Where there is no other to turn to, a longer `patience` replaces it.
    """

    def __init__(
        self,
        sites: Sites,
        url: str,
        path: str,
        checksum: Optional[Sequence[str]],
        headers: Dict[str, str],
        emit: Emit,
        timeout: float = 30,
        patience: float = 0,
    ) -> None:
        self.sites = sites
        self.url = url
        self.path = path
        self.checksum = checksum
        self.headers = headers
        self.emit = emit
        self.timeout = timeout
        self.patience = patience
        self.part = path + ".part"
        self.notes = read_notes(self.part)
        self._contributors = set()  # type: set[str]  # where the part's bytes have come from
        if size_of(self.part):
            self._contributors.add("an earlier run")
        self._cannot_resume = set()  # type: set[str]  # the addresses that were passed over once for ignoring a range
        self._has_other_mirrors = False
        self._refusals = {}  # type: dict[str, NotFetched]  # by address; these are not tried again
        self._failures = {}  # type: dict[str, _TryAgain]  # by address

    # One request to one mirror

    def _request(self, url: str, bytes_on_disk: int) -> Any:
        headers = dict(self.headers)
        if site_of(url) != site_of(self.url):
            headers = {name: value for name, value in headers.items() if _HEADER_FOR_ANY_SITE.fullmatch(name)}
        if bytes_on_disk:
            headers = without_conditions(headers)
            headers["Range"] = "bytes={}-".format(bytes_on_disk)
        timeout = self.timeout if self._has_other_mirrors else max(self.timeout, self.patience)
        return self.sites.open(url, headers, timeout)

    def _notes_on(self, url: str, response: Any) -> Dict[str, Any]:
        return {
            "url": bare(url),
            "size": whole_size(response),
            "headers": {name: response.headers[name] for name in _KEPT_HEADERS if name in response.headers},
            "final": _TOKEN_OR_QUERY.sub("", response.url),
            "unmirrored": NO_MIRROR in self.headers,
        }

    def _continues_part(self, url: str, new: Dict[str, Any]) -> bool:
        """Return whether an answer, with the notes `new`, is the same file as the part on disk."""
        old = self.notes
        if new["unmirrored"] and not old.get("unmirrored"):
            return False
        if self.checksum:  # if it is not, that will show at the end
            return True
        if new["size"] != old.get("size"):
            return False
        if is_immutable(self.sites, self.url):
            return True
        if new["url"] != old.get("url"):
            return False
        for name in ("ETag", "Last-Modified", "Content-Encoding"):
            if new["headers"].get(name) != old["headers"].get(name):
                return False
        # With nothing that names the file's version, only a part from this very transfer is recent enough to trust.
        return "ETag" in new["headers"] or "Last-Modified" in new["headers"] or self._contributors == {url}

    def _receive(self, response: Any, first_block: bytes, position: int, bytes_on_disk: int) -> int:
        """Add an answer that starts at `position` to the part, skipping what is there. Return the position reached."""
        total = self.notes["size"] or 0
        last_report = time.monotonic()
        # The speed is judged over laps, each as long as the timeout.
        lap_start = time.monotonic()
        lap_position = position
        block = first_block
        with open(self.part, "ab" if bytes_on_disk else "wb", buffering=0) as file:
            while block:
                already_there = max(bytes_on_disk - position, 0)
                try:
                    file.write(block[already_there:])
                except OSError as error:  # such as a full disk, which no other mirror would cure
                    raise Failure("{}: {}".format(os.path.dirname(self.part), error.strerror)) from None
                position += len(block)

                now = time.monotonic()
                if now - last_report > _PROGRESS_SECONDS:
                    last_report = now
                    self.emit({"received": position, "total": total})
                if now - lap_start > self.timeout:
                    is_trickling = position - lap_position < TRICKLE_BYTES_PER_SECOND * (now - lap_start)
                    if is_trickling and self._has_other_mirrors:
                        raise _Stalled("it has slowed to a trickle")
                    lap_start = now
                    lap_position = position
                block = response.read1(_BLOCK_BYTES)
        return position

    def _fetch_rest(self, url: str) -> None:
        """Ask one mirror for what the part still lacks, and add that to it."""
        bytes_on_disk = size_of(self.part)
        with self._request(url, bytes_on_disk) as response:
            start = _start_of(response)
            first_block = response.read1(_FIRST_BLOCK_BYTES)
            if start == 0 and is_never_html(url) and _HTML.match(first_block):
                raise NotFetched("it gave a web page in place of the file; a login page may be in the way")

            notes = self._notes_on(url, response)
            if bytes_on_disk and (start > bytes_on_disk or not self._continues_part(url, notes)):
                discard(self.part)
                bytes_on_disk = 0
                self._contributors = set()
                if start > 0:  # this answer lacks the beginning, so ask for the whole file
                    self._fetch_rest(url)
                    return

            repeats_much = bytes_on_disk - start > CHEAP_TO_REPEAT_BYTES
            if repeats_much and self._has_other_mirrors and url not in self._cannot_resume:
                self._cannot_resume.add(url)
                raise _Stalled("it cannot resume")

            self.notes = notes
            self._contributors.add(url)
            write_notes(self.part, notes)
            end = self._receive(response, first_block, start, bytes_on_disk)
        if end < (self.notes["size"] or 0):
            raise ConnectionError("the connection closed after {} of {} bytes".format(end, self.notes["size"]))

    def _check_digest(self) -> None:
        """Note the SHA-256 of a part that is complete. If it fails its checksum, discard it and raise."""
        if not self.checksum:
            self.notes["sha256"] = digest(self.part)
            return
        algorithm, expected = self.checksum
        found = digest(self.part, algorithm)
        if found == expected:
            self.notes["sha256"] = found if algorithm == "sha256" else digest(self.part)
            return
        discard(self.part, self.part + ".json")
        message = "it has the {} digest {}, not {}".format(algorithm, found, expected)
        came_from_one_mirror = len(self._contributors) == 1
        self._contributors = set()
        if came_from_one_mirror:
            raise NotFetched(message)
        raise ConnectionError(message)  # with pieces from several, none is to blame yet

    # All tries at one mirror

    def _error_for_status(self, url: str, error: urllib.error.HTTPError) -> Exception:
        """Return _TryAgain for a status that may pass, and NotFetched for one that is final."""
        cause = "HTTP {} {}".format(error.code, error.reason)
        if error.code >= 500 or error.code in (408, 429):
            return _TryAgain(cause, _retry_after(error.headers))
        final_url = error.filename
        is_redirected = site_of(final_url) != site_of(url)
        if error.code == 401 and is_redirected:
            # The tool may have a login of its own for that site, so it is told to go there itself.
            return NotFetched("{} from {}".format(cause, site_of(final_url)), 302, {"Location": final_url})
        is_mirror = self.sites.locate(url) is not None and not self.sites.is_makers(url)
        if error.code == 403 and is_mirror and not is_redirected and not is_optional_index(url):
            cause += ", so this mirror refuses the host"
            self.emit({"failure": "{}: {}".format(url, cause)})
        challenge = error.headers.get("WWW-Authenticate")
        return NotFetched(cause, error.code, {"WWW-Authenticate": challenge} if challenge else {})

    def _raise_unless_resumable(self, url: str, error: Exception, size_before: int) -> None:
        """After a network error, return only if the same mirror should be asked again at once."""
        reason = error.reason if isinstance(error, urllib.error.URLError) else error
        if isinstance(reason, ssl.SSLError) and "CERTIFICATE" in str(reason):  # Python 3.5 has no class for it
            raise NotFetched(str(reason)) from None
        if isinstance(reason, socket.timeout) and not size_of(self.part):
            self.sites.silent.add(site_of(url))
        has_stalled = isinstance(reason, (_Stalled, socket.timeout))
        has_got_further = size_of(self.part) > size_before
        if not has_got_further or (has_stalled and self._has_other_mirrors):
            raise _TryAgain(str(reason)) from None

    def _fetch_from(self, url: str) -> None:
        """Complete the part from one mirror, for as long as each try gets further. Raise NotFetched or _TryAgain."""
        while True:
            size_before = size_of(self.part)
            try:
                self._fetch_rest(url)
                self._check_digest()
                self.sites.silent.discard(site_of(url))
                return
            except urllib.error.HTTPError as error:
                if error.code == 416 and size_before:  # the part is at least as long as the mirror's file
                    discard(self.part)
                else:
                    raise self._error_for_status(url, error) from None
            except NotAllowed as error:
                raise NotFetched(str(error)) from None
            except NETWORK_ERRORS as error:
                self._raise_unless_resumable(url, error, size_before)

    # Rounds over all mirrors

    def _candidates(self) -> List[str]:
        if NO_MIRROR in self.headers:
            return [self.url]
        return self.sites.candidates(self.url, is_package(self.url), is_checked=bool(self.checksum))

    def _worth_trying(self, urls: List[str]) -> List[str]:
        remaining = [url for url in urls if url not in self._refusals]
        is_said_to_be_missing = any(refusal.status in (403, 404) for refusal in self._refusals.values())
        if is_package(self.url) or not is_said_to_be_missing:
            return remaining
        # Without us the tool would have its answer by now, and it asks for many pages that do not exist.
        if is_optional_index(self.url):
            return []
        return [url for url in remaining if site_of(url) not in self.sites.silent]

    def _one_round(self, urls: List[str]) -> bool:
        """Try each address once, and note why it failed. Return whether the file has come."""
        for url in urls:
            remaining = self._worth_trying(urls)
            if url not in remaining:
                continue
            self._has_other_mirrors = len(remaining) > 1
            if self._refusals:  # one mirror has answered, so the rest get no more than the usual time
                self.patience = 0
            try:
                self._fetch_from(url)
                return True
            except NotFetched as error:
                if error.status == 304:  # the caller's copy is up to date
                    raise
                self._refusals[url] = error
                self._failures.pop(url, None)
            except _TryAgain as error:
                self._failures[url] = error
                self.sites.note_failure(url)
                self.emit({"line": "{}: {}".format(url, error)})
        return False

    def _was_just_given_up(self, url: str) -> bool:
        given_up_at = self.sites.given_up_at.get(site_of(url))
        return given_up_at is not None and time.monotonic() - given_up_at < GIVEN_UP_SECONDS

    def _final_error(self, urls: List[str]) -> NotFetched:
        """Return an error with a line for each address, and the status of the first that a server refused."""
        lines = []
        for url in urls:
            cause = self._refusals.get(url) or self._failures.get(url)
            if cause:
                lines.append("{}: {}".format(url, cause))
        message = "\n".join(lines)
        for url in urls:
            refusal = self._refusals.get(url)
            if refusal and refusal.status:
                return NotFetched(message, refusal.status, refusal.headers)
        return NotFetched(message)

    def run(self, patient: bool = True) -> Dict[str, Any]:
        """Fetch the file and return its notes, or raise NotFetched. Unless `patient`, there is only one round."""
        rounds = 0  # since the last one that got further
        furthest = size_of(self.part)
        while True:
            urls = self._candidates()
            if self._one_round(urls):
                os.rename(self.part, self.path)
                discard(self.part + ".json")
                return self.notes
            if not patient:
                raise self._final_error(urls)

            if size_of(self.part) > furthest:
                furthest = size_of(self.part)
                rounds = 0
            rounds += 1

            remaining = self._worth_trying(urls)
            asked_wait = min((self._failures[url].wait for url in remaining if url in self._failures), default=0)
            # This also holds when no address remains.
            if not asked_wait and all(self._was_just_given_up(url) for url in remaining):
                raise self._final_error(urls)
            most_rounds = ROUNDS_ONCE_BEGUN if furthest else ROUNDS
            if rounds >= most_rounds:
                for url in remaining:
                    self.sites.given_up_at[site_of(url)] = time.monotonic()
                raise self._final_error(urls)
            time.sleep(max(asked_wait, FIRST_WAIT_SECONDS * 2 ** (rounds - 1)))
