"""Fetched files in a folder, by their official address: a host's until they are handed on, or a cache."""

import contextlib
import gzip
import hashlib
import html
import os
import re
import urllib.parse
from typing import Any, Dict, Optional, Tuple

from provision.remote.sites import NO_MIRROR, Emit, Sites, bare, site_of
from provision.remote.transfer import (
    PACKAGE,
    NotFetched,
    Transfer,
    alone_with,
    discard,
    is_fixed,
    read_notes,
    write_notes,
)

# How long a tool's only source may be silent. An index that is built on demand can take that long.
PATIENCE_SECONDS = 180
# Headers that do not change what an answer holds.
_INCIDENTAL = re.compile(
    r"Accept.*|User-Agent|Cache-Control|Pragma|If-.*|Content-Type|Anaconda-.*|Conda-.*|" + NO_MIRROR
)
_HASHED_LINK = re.compile(r"""href=["']([^"'#]+)#sha256=([0-9a-f]{64})""")
_ENTRY = re.compile(r"([0-9a-f]{40})(\.part)?(\.json)?")


def decoded(file: Any, notes: Dict[str, Any]) -> Any:
    return gzip.GzipFile(fileobj=file) if notes["headers"].get("Content-Encoding") == "gzip" else file


class Store:
    """With a `limit` in bytes it keeps what it has handed on, and answers from that when no source does."""

    def __init__(self, sites: Sites, folder: str, scratch: str, limit: Optional[int] = None) -> None:
        self.sites, self.folder, self.scratch, self.limit = sites, folder, scratch, limit
        self.expected = {}  # type: Dict[str, str]
        self.handed_on = {}  # type: Dict[str, Dict[str, Any]]
        self._linked = {}  # type: Dict[str, list[tuple[str, str, str]]]
        self.linked_sites = set()  # type: set[str]
        self._fresh = set()  # type: set[str]

    def expect(self, digests: Dict[str, str]) -> None:
        self.expected.update((self.sites.key(url), digest) for url, digest in digests.items())

    def learn_from(self, page: str, address: str) -> None:
        """pip's index pages give their files' hashes."""
        self.linked_sites.update(map(site_of, set(re.findall(r'href="(https://[\w.:-]+)/[^"]*\.whl[#"]', page))))
        for link, digest in _HASHED_LINK.findall(page):
            self._linked.setdefault(link.rpartition("/")[2].replace("%2B", "+"), []).append((address, link, digest))

    def _digest_of(self, url: str) -> Optional[str]:
        key = self.sites.key(url)
        for address, link, digest in [] if key in self.expected else self._linked.get(key.rpartition("/")[2], []):
            if self.sites.key(urllib.parse.urljoin(address, html.unescape(link))) == key:
                return digest
        return self.expected.get(key)

    def _path(self, url: str, headers: Dict[str, str]) -> str:
        key = self.sites.key(url)
        is_package = bool(PACKAGE.search(key))
        variant = sorted(pair for pair in headers.items() if not _INCIDENTAL.fullmatch(pair[0]))
        variant += [("gzip", "")] * ("Accept-Encoding" in headers)
        name = hashlib.sha256(repr((key, [] if is_fixed(self.sites, url) else variant)).encode()).hexdigest()[:40]
        return os.path.join(self.folder if is_package else self.scratch, name)

    def _revalidated(self, transfer: Transfer, old: Dict[str, Any]) -> Dict[str, Any]:
        marks = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}
        transfer.headers.update((marks[x], value) for x, value in old.get("headers", {}).items() if x in marks)
        try:
            return transfer.run(patient=not old)
        except NotFetched as error:
            if old and error.status in (None, 304):
                if error.status is None:
                    transfer.emit({"line": "{} does not answer; the cache's copy is used".format(bare(transfer.url))})
                return old
            # What is refused for want of a login may be given to the next request, which has one.
            if error.status in (None, 302, 401) or PACKAGE.search(bare(transfer.url)):
                raise
            discard(transfer.path)
            why = re.sub(r"://[^/\s]*@", "://", str(error))
            return {"refused": error.status, "why": why, "unmirrored": NO_MIRROR in transfer.headers}

    def _fill(self, url: str, path: str, headers: Dict[str, str], emit: Emit) -> Dict[str, Any]:
        old, digest = read_notes(path), self._digest_of(url)
        if not (os.path.exists(path) or "refused" in old) or (digest and old.get("sha256") != digest):
            old = {}
        if NO_MIRROR in headers and not old.get("unmirrored"):
            old = {}
        if old and (path in self._fresh or ("sha256" in old and (digest or is_fixed(self.sites, url)))):
            return old
        if self.limit is not None:  # a host's own copy is no use to the next host
            headers = {name: value for name, value in headers.items() if not name.startswith("If-")}
        checksum = ["sha256", digest] if digest else None
        transfer = Transfer(self.sites, url, path, checksum, dict(headers), emit, patience=PATIENCE_SECONDS)
        notes = transfer.run() if self.limit is None else self._revalidated(transfer, old)
        write_notes(path, notes)
        self._fresh.add(path)
        return notes

    def open(self, url: str, headers: Dict[str, str], emit: Emit) -> Tuple[Any, Dict[str, Any]]:
        path = self._path(url, headers)
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        with alone_with(path, emit):
            notes = self._fill(url, path, headers, emit)
            if "refused" in notes:
                raise NotFetched(notes["why"], notes["refused"])
            file = open(path, "rb")  # noqa: SIM115
            if PACKAGE.search(bare(url)):
                self.handed_on[self.sites.key(url)] = dict(notes, path=path)
            if self.limit is None:  # apt, conda and pip each keep their own copy
                discard(path, path + ".json")
            else:
                os.utime(path)
        if self.limit is not None and PACKAGE.search(bare(url)):
            self.trim()
        return file, notes

    def fetch_ahead(self, url: str, must_have: bool = False) -> None:
        """With `must_have` it waits for another's transfer of the file, and fails if the file cannot be had."""

        def ignore(event: Any) -> None:
            pass

        path = self._path(url, {})
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        with alone_with(path, ignore if must_have else None) as is_ours:
            try:
                if is_ours and self.sites.key(url) not in self.handed_on:
                    self._fill(url, path, {}, ignore)
            except NotFetched:
                if must_have:
                    raise

    def size(self, url: str) -> Optional[int]:
        """Of a package that is here."""
        path = self._path(url, {})
        return os.path.getsize(path) if os.path.exists(path) and is_fixed(self.sites, url) else None

    def distrust(self, complaint: str) -> bool:
        """Drops the files that a tool's complaint names, and turns from the mirrors that gave them."""
        text = urllib.parse.unquote(complaint)
        named = [key for key in list(self.handed_on) if key.rpartition("/")[2] in text]
        for notes in map(self.handed_on.pop, named):
            self.sites.failed("//" + notes["url"])
            discard(notes["path"], notes["path"] + ".json")
        return bool(named)

    def trim(self) -> None:
        """The files that were used longest ago go first. Nothing else in the folder is touched."""
        entries = {}  # type: Dict[str, list[os.stat_result]]
        for name in os.listdir(self.folder):
            with contextlib.suppress(FileNotFoundError):
                if _ENTRY.fullmatch(name):
                    entries.setdefault(name[:40], []).append(os.stat(os.path.join(self.folder, name)))
        total = sum(status.st_size for files in entries.values() for status in files)
        for name in sorted(entries, key=lambda name: max(status.st_mtime for status in entries[name])):
            if total <= (self.limit or 0):
                break
            path = os.path.join(self.folder, name)
            with alone_with(path, None) as is_ours:
                if is_ours:
                    discard(path, path + ".json", path + ".part", path + ".part.json")
                    total -= sum(status.st_size for status in entries[name])
