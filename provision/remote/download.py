"""Our own downloads, and looking at what a source offers."""

import re
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Dict, List, Optional

from provision.remote.files import digest
from provision.remote.sites import Emit, Sites, sites_for
from provision.remote.store import Store, decoded
from provision.remote.transfer import NotFetched, Transfer, alone_with, size_of, whole_size
from provision.remote.upstream import NETWORK_ERRORS

AT_ONCE = 8
GONE = -1
_LONGEST_MATCH = 4096
_fetched = set()  # type: set[str]


def download(
    emit: Emit,
    network: Dict[str, Any],
    url: str,
    path: str,
    checksum: Optional[List[str]],
    headers: Dict[str, str],
    timeout: float,
) -> str:
    """Returns its SHA-256."""
    with alone_with(path, emit):
        if size_of(path) and (digest(path, checksum[0]) == checksum[1] if checksum else path in _fetched):
            return checksum[1] if checksum and checksum[0] == "sha256" else digest(path)
        notes = Transfer(sites_for(network), url, path, checksum, headers, emit, timeout).run()
        _fetched.add(path)
        return str(notes["sha256"])


def size_at(sites: Sites, url: str) -> Optional[int]:
    """GONE if the mirrors that answer lack it, None if none says. It asks for a byte, since some refuse HEAD."""
    answer = None
    for candidate in sites.candidates(url, True):
        try:
            with sites.open(candidate, {"Range": "bytes=0-0"}, 10) as response:
                response.read(1)  # so that the connection can be used again
                return whole_size(response)
        except urllib.error.HTTPError as error:
            answer = GONE if error.code in (404, 410) else answer
        except NETWORK_ERRORS:
            sites.failed(candidate)
    return answer


def sizes_in(store: Store, urls: List[str]) -> List[Optional[int]]:
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return list(pool.map(lambda url: store.size(url) or size_at(store.sites, url), urls))


def _search(store: Store, url: str, pattern: str) -> Dict[str, Any]:
    try:
        file, notes = store.open(
            url, {"Accept": "text/html, */*;q=0.1", "Accept-Encoding": "gzip"}, lambda event: event
        )
    except NotFetched as error:
        return {"found": [], "address": url, "error": None if error.status in (403, 404) else str(error)}
    found, rest = [], b""  # type: tuple[list[str], bytes]
    with file:
        stream = decoded(file, notes)
        for block in iter(lambda: stream.read(1 << 22), b""):  # a conda index is hundreds of megabytes
            text = rest + block
            matches = list(re.finditer(pattern.encode(), text))
            found += [match.group().decode(errors="replace") for match in matches]
            rest = text[max(matches[-1].end() if matches else 0, len(text) - _LONGEST_MATCH) :]
    return {"found": found, "address": notes["final"], "error": None}


def search_in(store: Store, searches: List[List[str]]) -> List[Dict[str, Any]]:
    """For each address and pattern, the matches in that page."""
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return list(pool.map(lambda search: _search(store, *search), searches))
