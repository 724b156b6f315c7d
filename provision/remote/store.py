"""A folder of fetched files, named after their official addresses.

On a host it holds each file only until that has been handed to apt, conda or pip. On the controller it is the cache.
"""

import contextlib
import gzip
import hashlib
import html
import os
import re
import urllib.parse
from typing import Any, Dict, NamedTuple, Optional, Tuple

from provision.remote.addresses import NO_MIRROR, site_of
from provision.remote.download_files import discard, locked, locked_if_free, read_notes, write_notes
from provision.remote.sites import Sites, bare
from provision.remote.transfer import NotFetched, Transfer, without_conditions
from provision.remote.url_kinds import has_package_suffix, is_immutable, is_package
from provision.remote.wire import Emit

# How long a tool's only source may be silent. An index that is built on demand can take that long.
PATIENCE_SECONDS = 180
# An index is always asked for as HTML, which is the form whose links we can read.
ACCEPT_HTML = "text/html, */*;q=0.1"
# Headers of a request that do not change what the answer holds.
_INCIDENTAL_HEADER = re.compile(
    r"Accept.*|User-Agent|Cache-Control|Pragma|If-.*|Content-Type|Anaconda-.*|Conda-.*|" + NO_MIRROR
)
# For each header that names a file's version, the header that asks whether it has changed.
_CONDITION_FOR = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}
# In a page of pip's index: a link with its file's digest, and the origin of a link to a wheel on another site.
_LINK_WITH_DIGEST = re.compile(r"""href=["']([^"'#]+)#sha256=([0-9a-f]{64})""")
_ORIGIN_OF_WHEEL = re.compile(r'href="(https://[\w.:-]+)/[^"]*\.whl[#"]')
_LOGIN_IN_URL = re.compile(r"://[^/\s]*@")
# The store's own files. The group is the name that all files of one entry share.
_ENTRY_FILE = re.compile(r"([0-9a-f]{40})(?:\.part)?(?:\.json)?")
_ENTRY_NAME_LENGTH = 40

# A link as it is written on the page at `page_url`, and the digest that it gives.
_Link = NamedTuple("_Link", [("page_url", str), ("href", str), ("sha256", str)])


def decoded(file: Any, notes: Dict[str, Any]) -> Any:
    """Return a stream of a stored file's content, uncompressed if the server compressed it for the transfer."""
    if notes["headers"].get("Content-Encoding") == "gzip":
        return gzip.GzipFile(fileobj=file)
    return file


def _ignore(event: Any) -> None:
    pass


class Store:
    """Packages are kept in `folder`, and all else in `scratch`.

    With a `limit` in bytes, the store is a cache: it keeps what it has handed on, and answers from that when no source
    does. A cache also remembers that a page was refused. Its notes then have the status as `refused`, and `why`.
    """

    def __init__(self, sites: Sites, folder: str, scratch: str, limit: Optional[int] = None) -> None:
        self.sites = sites
        self.folder = folder
        self.scratch = scratch
        self.limit = limit
        self.is_cache = limit is not None
        self.linked_sites = set()  # type: set[str]  # the sites on which index pages have their wheels
        self._links = {}  # type: dict[str, list[_Link]]  # by file name
        self._expected_digests = {}  # type: Dict[str, str]  # by `Sites.key`
        self._handed_on = {}  # type: Dict[str, Dict[str, Any]]  # each package's notes and `path`, by `Sites.key`
        self._fresh_paths = set()  # type: set[str]  # what this run has fetched or revalidated

    def expect(self, digests: Dict[str, str]) -> None:
        """Note the SHA-256 that the file at each of these URLs must have."""
        for url, digest in digests.items():
            self._expected_digests[self.sites.key(url)] = digest

    def learn_from(self, page: str, page_url: str) -> None:
        """Note the digests that a page of pip's index gives, and the sites that it links to."""
        for origin in set(_ORIGIN_OF_WHEEL.findall(page)):
            self.linked_sites.add(site_of(origin))
        # A page may have thousands of links, so each is resolved only when a file of its name is asked for.
        for href, digest in _LINK_WITH_DIGEST.findall(page):
            file_name = href.rpartition("/")[2].replace("%2B", "+")
            self._links.setdefault(file_name, []).append(_Link(page_url, href, digest))

    def _known_digest(self, url: str) -> Optional[str]:
        key = self.sites.key(url)
        if key in self._expected_digests:
            return self._expected_digests[key]
        for link in self._links.get(key.rpartition("/")[2], []):
            linked_url = urllib.parse.urljoin(link.page_url, html.unescape(link.href))
            if self.sites.key(linked_url) == key:
                return link.sha256
        return None

    def _path(self, url: str, headers: Dict[str, str]) -> str:
        """Return where the answer to a request is stored. If two may get different answers, their paths differ."""
        key = self.sites.key(url)
        variant = []
        if not is_immutable(self.sites, url):
            variant = sorted((name, value) for name, value in headers.items() if not _INCIDENTAL_HEADER.fullmatch(name))
            if "Accept-Encoding" in headers:
                variant.append(("gzip", ""))
        name = hashlib.sha256(repr((key, variant)).encode()).hexdigest()[:_ENTRY_NAME_LENGTH]
        folder = self.folder if has_package_suffix(key) else self.scratch
        return os.path.join(folder, name)

    def _usable_notes(self, path: str, headers: Dict[str, str], digest: Optional[str]) -> Dict[str, Any]:
        """Return the notes on what is stored at a path. They are empty if that cannot answer this request."""
        notes = read_notes(path)
        if not os.path.exists(path) and "refused" not in notes:
            return {}
        if digest and notes.get("sha256") != digest:
            return {}
        if NO_MIRROR in headers and not notes.get("unmirrored"):
            return {}
        return notes

    def _revalidate(self, transfer: Transfer, stored: Dict[str, Any]) -> Dict[str, Any]:
        """In a cache: fetch a file, unless the stored one is up to date or no source answers. Return its notes."""
        for name, value in stored.get("headers", {}).items():
            if name in _CONDITION_FOR:
                transfer.headers[_CONDITION_FOR[name]] = value
        try:
            return transfer.run(patient=not stored)
        except NotFetched as error:
            if stored and error.status == 304:
                return stored
            if stored and error.status is None:
                transfer.emit({"line": "{} does not answer; the cache's copy is used".format(bare(transfer.url))})
                return stored
            # What is refused for want of a login may be given to the next request, which has one.
            if error.status in (None, 302, 401) or is_package(transfer.url):
                raise
            discard(transfer.path)
            why = _LOGIN_IN_URL.sub("://", str(error))
            return {"refused": error.status, "why": why, "unmirrored": NO_MIRROR in transfer.headers}

    def _fetch_if_needed(self, url: str, path: str, headers: Dict[str, str], emit: Emit) -> Dict[str, Any]:
        """See to it that `path` has the current answer to a request, and return its notes. The caller has its lock."""
        digest = self._known_digest(url)
        stored = self._usable_notes(path, headers, digest)
        if stored and path in self._fresh_paths:
            return stored
        if "sha256" in stored and (digest or is_immutable(self.sites, url)):
            return stored

        if self.is_cache:  # the tool's conditions are about one host's own copy, which is no use to the next host
            headers = without_conditions(headers)
        checksum = ["sha256", digest] if digest else None
        transfer = Transfer(self.sites, url, path, checksum, dict(headers), emit, patience=PATIENCE_SECONDS)
        notes = self._revalidate(transfer, stored) if self.is_cache else transfer.run()
        write_notes(path, notes)
        self._fresh_paths.add(path)
        return notes

    def open(self, url: str, headers: Dict[str, str], emit: Emit) -> Tuple[Any, Dict[str, Any]]:
        """Return the whole file for a URL, open for reading, and its notes. Raise NotFetched if it cannot be had."""
        path = self._path(url, headers)
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        with locked(path, emit):
            notes = self._fetch_if_needed(url, path, headers, emit)
            if "refused" in notes:
                raise NotFetched(notes["why"], notes["refused"])
            file = open(path, "rb")  # noqa: SIM115 (the caller closes it)
            if is_package(url):
                self._handed_on[self.sites.key(url)] = dict(notes, path=path)
            if self.is_cache:
                os.utime(path)  # `trim` goes by this time
            else:
                discard(path, path + ".json")  # apt, conda and pip each keep their own copy
        if self.is_cache and is_package(url):
            self.trim()
        return file, notes

    def open_index(self, url: str) -> Tuple[Any, Dict[str, Any]]:
        """Open an index for our own reading, asking for it as the gateway does for a tool. No progress is shown."""
        return self.open(url, {"Accept": ACCEPT_HTML, "Accept-Encoding": "gzip"}, _ignore)

    def _fetch_unless_handed_on(self, url: str, path: str) -> None:
        if self.sites.key(url) not in self._handed_on:
            self._fetch_if_needed(url, path, {}, _ignore)

    def fetch_ahead(self, url: str, must_have: bool = False) -> None:
        """Fetch a package before a tool asks for it.

        With `must_have`, wait for another's transfer of the file, and raise NotFetched if the file cannot be had.
        """
        path = self._path(url, {})
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        if must_have:
            with locked(path):
                self._fetch_unless_handed_on(url, path)
            return
        with locked_if_free(path) as is_held, contextlib.suppress(NotFetched):
            if is_held:
                self._fetch_unless_handed_on(url, path)

    def size(self, url: str) -> Optional[int]:
        """Return the size of a package that is in the store, or None if it is not."""
        path = self._path(url, {})
        if os.path.exists(path) and is_immutable(self.sites, url):
            return os.path.getsize(path)
        return None

    def evict(self, complaint: str) -> bool:
        """Drop the packages that a tool's error names, and try their mirrors last. Return whether there were any."""
        text = urllib.parse.unquote(complaint)
        named_keys = [key for key in list(self._handed_on) if key.rpartition("/")[2] in text]
        for key in named_keys:
            notes = self._handed_on.pop(key)
            self.sites.note_failure("//" + notes["url"])
            discard(notes["path"], notes["path"] + ".json")
        return bool(named_keys)

    def trim(self) -> None:
        """Bring the cache within its limit. What was used longest ago goes first, and only the store's own files go."""
        sizes = {}  # type: Dict[str, int]  # by entry
        last_used = {}  # type: Dict[str, float]
        for file_name in os.listdir(self.folder):
            match = _ENTRY_FILE.fullmatch(file_name)
            if not match:
                continue
            try:
                status = os.stat(os.path.join(self.folder, file_name))
            except FileNotFoundError:  # another transfer has just renamed or removed it
                continue
            entry = match.group(1)
            sizes[entry] = sizes.get(entry, 0) + status.st_size
            last_used[entry] = max(last_used.get(entry, 0), status.st_mtime)

        total = sum(sizes.values())
        for entry in sorted(last_used, key=lambda entry: last_used[entry]):
            if total <= (self.limit or 0):
                break
            path = os.path.join(self.folder, entry)
            with locked_if_free(path) as is_held:
                if is_held:
                    discard(path, path + ".json", path + ".part", path + ".part.json")
                    total -= sizes[entry]
