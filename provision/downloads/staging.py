"""Puts a file from a URL or from the controller in a folder on the host, checked against its digest."""

import hashlib
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from urllib.parse import unquote, urlsplit

from provision import remote
from provision.downloads.session import Session
from provision.downloads.uploads import Upload, local_digest, send_files
from provision.facts.files import FileInfo
from provision.model.errors import HostError, Unreachable
from provision.model.values import ControllerFile
from provision.remote.addresses import GONE, NO_MIRROR

_MAX_PAGE_BYTES = 16 << 20
_DEFAULT_TIMEOUT_SECONDS = 30
# It goes with `digest_advice`, which shows the line.
DIGEST_HINT = "get the SHA-256 of the publisher's own file, on any machine that reaches it, and add that line"

_UNSAFE_IN_FILE_NAME = re.compile(r"[^A-Za-z0-9.+_-]")
_TABLE_ROW_START = re.compile(r"(?i)<tr")
# Any digest from MD5 to SHA-512.
_HEX_DIGEST = re.compile(r"\b[0-9a-fA-F]{32,128}\b")

Checksum = tuple[str, str]  # algorithm, digest


def sha256(digest: str | None) -> Checksum | None:
    """Return a SHA-256 digest as a checksum, if there is one."""
    return ("sha256", digest.lower()) if digest else None


def file_name(source: str) -> str:
    """Return the name of the file at a URL or on the controller."""
    path = source if isinstance(source, ControllerFile) else unquote(urlsplit(source).path)
    return posixpath.basename(path) or "index.html"


def digest_advice(url: str) -> str:
    """Return a sentence that shows how to give this file's digest in the inventory."""
    name = file_name(url)
    if "keyring" in name:
        # Each Ubuntu has its own under one name, so the folders are needed too: ubuntu2404/x86_64/NAME.
        path_parts = urlsplit(url).path.strip("/").split("/")
        name = "/".join(path_parts[-3:])
    example = f"mirror: {{sha256: {{{name}: DIGEST}}}}"
    return f"a copy from anyone but its publisher is taken only with a digest, as in `{example}`"


def cache_key(source: str) -> str:
    """Return a short name, fit for a folder, that stands for a source."""
    return hashlib.sha256(source.encode()).hexdigest()[:16]


def download_size(session: Session, source: str) -> int | None:
    """Return a file's size in bytes, or None if its sources lack it or do not say."""
    if isinstance(source, ControllerFile):
        return source.path.stat().st_size
    (size,) = session.network.sizes(session, [source])
    return None if size == GONE else size


def is_gone(session: Session, source: str) -> bool:
    """Return whether every mirror that answers says that it lacks the file."""
    if isinstance(source, ControllerFile):
        return False
    (size,) = session.network.sizes(session, [source])
    return size == GONE


def fetch_into(
    session: Session,
    folder: str,
    sources: Sequence[str],
    checksum: Checksum | None = None,
    headers: Mapping[str, str] | None = None,
    timeout: float = _DEFAULT_TIMEOUT_SECONDS,
) -> str:
    """Fetch a file into a folder on the host, from the first of its sources that has it, and return its path."""
    name = file_name(sources[0])
    safe_name = _UNSAFE_IN_FILE_NAME.sub("_", name).lstrip(".") or "file"
    path = f"{folder}/{safe_name}"

    failures: list[str] = []
    for source in sources:
        if isinstance(source, ControllerFile):
            _upload(session, source, path, checksum)
            return path
        session.say("output", f"fetching {source}")
        try:
            session.network.download(session, source, checksum, path, dict(headers or {}), timeout)
        except Unreachable:
            raise
        except HostError as error:
            failures += str(error).splitlines()
        else:
            return path

    message = f"cannot download {name}"
    causes = list(dict.fromkeys(failures))
    if sources[0] in session.network.taken_from_publisher:
        raise HostError(message, [*causes, digest_advice(sources[0])], DIGEST_HINT)
    raise HostError(message, causes)


def _upload(session: Session, source: ControllerFile, path: str, checksum: Checksum | None) -> None:
    """Copy a file from the controller to the host, and check it at both ends."""
    if checksum:
        algorithm, expected = checksum
        actual = local_digest(source, algorithm)
        if actual != expected:
            hint = "download it again, or correct the digest"
            raise HostError(f"{source} has the {algorithm} digest {actual}, not {expected}", hint=hint)

    upload = Upload(source, path, source.path.stat().st_size, local_digest(source), attributes={"mode": 0o600})
    send_files(session, [upload])


@contextmanager
def staged(
    session: Session,
    sources: Sequence[str],
    checksum: Checksum | None = None,
    headers: Mapping[str, str] | None = None,
    timeout: float = _DEFAULT_TIMEOUT_SECONDS,
) -> Iterator[str]:
    """Fetch a file into the account's cache on the host, and yield its path.

    The file is removed after use. After a failure it stays, so the next run need not fetch it again.
    """
    session.network.started_downloads.add(sources[0])
    folder = _make_staging_folder(session, sources[0])
    yield fetch_into(session, folder, sources, checksum, headers, timeout)
    session.call(remote.files.remove, path=folder)


def stage_for_later(
    session: Session, sources: Sequence[str], checksum: Checksum | None, headers: Mapping[str, str]
) -> None:
    """Fetch and check a file now, and leave it where `staged` will find it."""
    folder = _make_staging_folder(session, sources[0])
    fetch_into(session, folder, sources, checksum, headers)


def stage_ahead(session: Session, source: str) -> None:
    """Fetch a file for a later task, unless that task has already started on it."""
    if source not in session.network.started_downloads:
        stage_for_later(session, [source], checksum=None, headers={})


def _make_staging_folder(session: Session, source: str) -> str:
    """Make the private folder for one source in the account's cache, and return its absolute path."""
    cache = session.network.cache_folder(session.account)
    # The cache's path may start with `~`, which only the host can expand.
    folder = FileInfo.of(session.call(remote.files.describe, path=f"{cache}/{cache_key(source)}")).path
    session.call(remote.files.make_directory, path=posixpath.dirname(folder))
    session.call(remote.files.make_directory, path=folder, mode=0o700)
    return folder


@contextmanager
def scratch_folder(session: Session, parent: str | None = None) -> Iterator[str]:
    """Yield a temporary folder on the host, and remove it afterwards."""
    folder = session.call(remote.files.temporary_folder, parent=parent)
    try:
        yield folder
    finally:
        with suppress(Unreachable):
            session.call(remote.files.remove, path=folder)


def read_page(session: Session, url: str, headers: Mapping[str, str] | None = None) -> str:
    """Return the text of a web page, as the host gets it."""
    with scratch_folder(session) as folder:
        path = fetch_into(session, folder, [url], headers=headers)
        page = FileInfo.of(session.call(remote.files.describe, path=path, content=_MAX_PAGE_BYTES))
    return page.printable_text


def published_digest(session: Session, url: str, name: str) -> str:
    """Return the digest of the file `name` from the page at `url`.

    The page is never taken from a mirror, since a mirror's copy would vouch only for the mirror.
    """
    page = read_page(session, url, {NO_MIRROR: "1"})
    digest = digest_on_page(page, name)
    if digest is None:
        raise HostError(f"{url} gives no digest for {name}", hint="a proxy or a login page may be in the way")
    return digest


def digest_on_page(page: str, name: str) -> str | None:
    """Return a file's digest from a `sha256sum` listing, an HTML index, or a page with just a digest on it.

    If there are several for the file, the longest is returned.
    """
    digests: list[str] = _HEX_DIGEST.findall(_row_about(page, name))
    if not digests:
        return None
    return max(digests, key=len).lower()


def _row_about(page: str, name: str) -> str:
    """Return the first line or table row that names a file. A page of one word is taken to be about it."""
    rows = _TABLE_ROW_START.split(page) if _TABLE_ROW_START.search(page) else page.splitlines()
    whole_name = re.compile(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])")
    for row in rows:
        if whole_name.search(row):
            return row
    return page if len(page.split()) == 1 else ""
