"""Puts a URL or a controller's file in the account's cache on the host, checked against its digest."""

import base64
import hashlib
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from urllib.parse import unquote, urlsplit

from provision.artifacts.network import Network
from provision.model.errors import HostError, Unreachable
from provision.model.events import Event
from provision.model.values import ControllerFile
from provision.remote.download import GONE
from provision.remote.sites import NO_MIRROR
from provision.transport.session import Session

CHUNK_BYTES = 1 << 20
DIGEST_HINT = "get the SHA-256 of the publisher's own file, on any machine that reaches it, and add that line"
Checksum = tuple[str, str]  # algorithm, digest


def sha256(digest: str | None) -> Checksum | None:
    return ("sha256", digest.lower()) if digest else None


def file_name(source: str) -> str:
    path = source if isinstance(source, ControllerFile) else unquote(urlsplit(source).path)
    return posixpath.basename(path) or "index.html"


def digest_advice(url: str) -> str:
    name = file_name(url)
    if "keyring" in name:  # each Ubuntu has its own, under one name
        name = "/".join(urlsplit(url).path.strip("/").split("/")[-3:])
    return f"another's copy is taken only with a digest, as in `mirror: {{sha256: {{{name}: DIGEST}}}}`"


def cache_key(source: str) -> str:
    return hashlib.sha256(source.encode()).hexdigest()[:16]


@lru_cache(maxsize=256)
def local_digest(path: str, algorithm: str = "sha256") -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def _upload(session: Session, source: ControllerFile, path: str, checksum: Checksum | None) -> None:
    if checksum and (found := local_digest(source, checksum[0])) != checksum[1]:
        hint = "download it again, or correct the digest"
        raise HostError(f"{source} has the {checksum[0]} digest {found}, not {checksum[1]}", hint=hint)
    session.do("remove", path=path)
    total = source.path.stat().st_size
    with source.path.open("rb") as file:
        while True:
            chunk = file.read(CHUNK_BYTES)
            session.do("append", path=path, content=base64.b64encode(chunk).decode())
            session.emit(Event(session.host, "progress", file_name(source), file.tell(), total))
            if len(chunk) < CHUNK_BYTES:
                break
    if session.do("describe", path=path, checksum="sha256")["checksum"] != local_digest(source):
        raise HostError(f"{source} changed while it was being sent", hint="run again")


def fetch_into(
    session: Session,
    folder: str,
    sources: Sequence[str],
    checksum: Checksum | None = None,
    headers: Mapping[str, str] | None = None,
    timeout: float = 30,
) -> str:
    """The path of the file, from the first source that gives it."""
    path = f"{folder}/{re.sub(r'[^A-Za-z0-9.+_-]', '_', file_name(sources[0])).lstrip('.') or 'file'}"
    failures, network = list[str](), Network.of(session)
    for source in sources:
        if isinstance(source, ControllerFile):
            _upload(session, source, path, checksum)
            return path
        session.say("output", f"fetching {source}")
        try:
            network.download(session, source, checksum, path=path, headers=dict(headers or {}), timeout=timeout)
        except Unreachable:
            raise
        except HostError as error:
            failures += str(error).splitlines()
        else:
            return path
    message, causes = f"cannot download {file_name(sources[0])}", list(dict.fromkeys(failures))
    if sources[0] in network.taken_from_maker:
        raise HostError(message, [*causes, digest_advice(sources[0])], DIGEST_HINT)
    raise HostError(message, causes)


def download_size(session: Session, source: str) -> int | None:
    if isinstance(source, ControllerFile):
        return source.path.stat().st_size
    return None if (size := Network.of(session).sizes(session, [source])[0]) == GONE else size


def is_gone(session: Session, source: str) -> bool:
    """Whether every mirror that answers says that it lacks the file."""
    return not isinstance(source, ControllerFile) and Network.of(session).sizes(session, [source])[0] == GONE


def _staging_folder(session: Session, source: str) -> str:
    cache = Network.of(session).cache_folder(session.account)
    folder: str = session.do("describe", path=f"{cache}/{cache_key(source)}")["path"]
    session.do("make_directory", path=posixpath.dirname(folder))
    session.do("make_directory", path=folder, mode=0o700)
    return folder


def stage_ahead(session: Session, source: str) -> None:
    if source not in Network.of(session).begun:
        fetch_into(session, _staging_folder(session, source), [source])


def stage_for_later(
    session: Session, sources: Sequence[str], checksum: Checksum | None, headers: Mapping[str, str]
) -> None:
    """Fetch and check a file now, and leave it where `staged` will find it."""
    fetch_into(session, _staging_folder(session, sources[0]), sources, checksum, headers)


@contextmanager
def staged(
    session: Session,
    sources: Sequence[str],
    checksum: Checksum | None = None,
    headers: Mapping[str, str] | None = None,
    timeout: float = 30,
) -> Iterator[str]:
    """The file is removed after use. After a failure it stays, so the next run need not fetch it again."""
    Network.of(session).begun.add(sources[0])
    folder = _staging_folder(session, sources[0])
    yield fetch_into(session, folder, sources, checksum, headers, timeout)
    session.do("remove", path=folder)


@contextmanager
def scratch_folder(session: Session) -> Iterator[str]:
    folder = session.do("temporary_folder")
    try:
        yield folder
    finally:
        with suppress(Unreachable):
            session.do("remove", path=folder)


def digest_on_page(page: str, name: str) -> str | None:
    """From a `sha256sum` listing, a lone digest, or the row of an HTML index."""
    rows = re.split(r"(?i)<tr", page) if "<tr" in page.lower() else page.splitlines()
    named = [row for row in rows if re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", row)]
    found = re.findall(r"\b[0-9a-fA-F]{32,128}\b", named[0] if named else page if len(page.split()) == 1 else "")
    return max(found, key=len).lower() if found else None


def read_page(session: Session, url: str, headers: Mapping[str, str] | None = None) -> str:
    with scratch_folder(session) as folder:
        page = session.do("describe", path=fetch_into(session, folder, [url], None, headers), content=16 << 20)
    return base64.b64decode(page.get("content", "")).decode(errors="replace")


def published_digest(session: Session, url: str, name: str) -> str:
    """Read a file's digest from that very address. A mirror's copy of the page would vouch only for the mirror."""
    if (digest := digest_on_page(read_page(session, url, {NO_MIRROR: "1"}), name)) is None:
        raise HostError(f"{url} gives no digest for {name}", hint="a proxy or a login page may be in the way")
    return digest
