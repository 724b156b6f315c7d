"""Our own downloads, as opposed to those of apt, conda and pip, and looking at what a source offers."""

import re
import urllib.error
import zlib
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Dict, List, Optional, Sequence

from provision.remote.addresses import GONE, site_of
from provision.remote.download_files import locked, size_of
from provision.remote.files import digest
from provision.remote.sites import Sites, sites_for
from provision.remote.store import Store, decoded
from provision.remote.transfer import NotFetched, Transfer, whole_size
from provision.remote.upstream import NETWORK_ERRORS
from provision.remote.wire import Emit, encode

REQUESTS_AT_ONCE = 8
_SIZE_TIMEOUT_SECONDS = 10
_PEEK_TIMEOUT_SECONDS = 30
_PEEK_TRIES = 3
# An index is searched in blocks, since one of conda's is hundreds of megabytes. A match may span two of them.
_SEARCH_BLOCK_BYTES = 1 << 22
_LONGEST_MATCH_BYTES = 4096

_fetched_paths = set()  # type: set[str]  # what this run has downloaded


def _digest_if_downloaded(path: str, checksum: Optional[Sequence[str]]) -> Optional[str]:
    """Return the SHA-256 of the file at `path` if it is known to be the right one, and otherwise None."""
    if not size_of(path):
        return None
    if not checksum:
        return digest(path) if path in _fetched_paths else None
    algorithm, expected = checksum
    if digest(path, algorithm) != expected:
        return None
    return expected if algorithm == "sha256" else digest(path)


def download(
    emit: Emit,
    network: Dict[str, Any],
    url: str,
    path: str,
    checksum: Optional[Sequence[str]],
    headers: Dict[str, str],
    timeout: float,
) -> str:
    """Fetch a URL to `path`, unless the right file is there already, and return the file's SHA-256.

    `network` is the settings for `Sites`. `checksum` is an algorithm and the digest that the file must have.
    """
    with locked(path, emit):
        sha256 = _digest_if_downloaded(path, checksum)
        if sha256:
            return sha256
        notes = Transfer(sites_for(network), url, path, checksum, headers, emit, timeout).run()
        _fetched_paths.add(path)
        return str(notes["sha256"])


def _size_on_mirrors(sites: Sites, url: str) -> Optional[int]:
    is_gone = False
    for candidate in sites.candidates(url, is_package=True):
        try:
            # Some servers refuse HEAD, so this asks for one byte.
            with sites.open(candidate, {"Range": "bytes=0-0"}, _SIZE_TIMEOUT_SECONDS) as response:
                response.read(1)  # so that the connection can be used again
                return whole_size(response)
        except urllib.error.HTTPError as error:
            if error.code in (404, 410):
                is_gone = True
        except NETWORK_ERRORS:
            sites.note_failure(candidate)
    return GONE if is_gone else None


def sizes_in(store: Store, urls: List[str]) -> List[Optional[int]]:
    """Return each file's size in bytes. It is GONE if the mirrors that answer lack the file, and None if none says."""

    def size_of_one(url: str) -> Optional[int]:
        return store.size(url) or _size_on_mirrors(store.sites, url)

    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        return list(pool.map(size_of_one, urls))


def _matches_in(stream: Any, pattern: str) -> List[str]:
    matches = []  # type: List[str]
    carried_over = b""
    while True:
        block = stream.read(_SEARCH_BLOCK_BYTES)
        if not block:
            return matches
        text = carried_over + block
        end_of_last_match = 0
        for match in re.finditer(pattern.encode(), text):
            matches.append(match.group().decode(errors="replace"))
            end_of_last_match = match.end()
        carried_over = text[max(end_of_last_match, len(text) - _LONGEST_MATCH_BYTES) :]


def _search(store: Store, url: str, pattern: str) -> Dict[str, Any]:
    try:
        file, notes = store.open_index(url)
    except NotFetched as error:
        is_missing = error.status in (403, 404)
        return {"found": [], "address": url, "error": None if is_missing else str(error)}
    with file:
        matches = _matches_in(decoded(file, notes), pattern)
    return {"found": matches, "address": notes["final"], "error": None}


def search_in(store: Store, searches: List[List[str]]) -> List[Dict[str, Any]]:
    """Search pages. Each search is a URL and a regular expression.

    Each result has the matches that were `found`, the `address` that the page came from in the end, and an `error` if
    it could not be fetched. A page that does not exist has no matches, and no error.
    """

    def search_one(search: List[str]) -> Dict[str, Any]:
        url, pattern = search
        return _search(store, url, pattern)

    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        return list(pool.map(search_one, searches))


def _peek(sites: Sites, url: str, headers: Dict[str, str], limit: int) -> Dict[str, Any]:
    try:
        with sites.open(url, headers, _PEEK_TIMEOUT_SECONDS) as response:
            body = response.read(limit)
            promised = response.headers.get("Content-Length", "")
            if promised.isdigit() and len(body) < min(int(promised), limit):
                return {"status": 0, "body": b"", "size": None, "error": "the answer was cut off"}
            return {"status": response.status, "body": body, "size": whole_size(response), "error": ""}
    except urllib.error.HTTPError as error:
        return {"status": error.code, "body": b"", "size": None, "error": "HTTP {}".format(error.code)}
    except NETWORK_ERRORS as error:
        return {"status": 0, "body": b"", "size": None, "error": "{}: {}".format(site_of(url), error)}


def peek_in(store: Store, url: str, headers: Dict[str, str], limit: int) -> Dict[str, Any]:
    """Return the start of a file, or a range of it, from the first mirror that has it. Nothing is stored.

    The result has the `status`, which is 0 if there was no answer; the `body`, compressed and in base64; the whole
    file's `size`; and any `error`.
    """
    result = {}  # type: Dict[str, Any]
    for candidate in store.sites.candidates(url, is_package=False, is_checked=True):
        for _ in range(_PEEK_TRIES):
            result = _peek(store.sites, candidate, headers, limit)
            if 0 < result["status"] < 500:
                break
        if not result["error"]:
            break
    result["body"] = encode(zlib.compress(result["body"], 1))
    return result
