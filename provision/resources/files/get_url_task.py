"""The `get_url` task."""

import hashlib
import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar
from urllib.parse import quote

from provision import remote
from provision.downloads.session import Session
from provision.downloads.staging import Checksum, fetch_into, file_name, published_digest, scratch_folder, staged
from provision.facts.files import FUTURE, FileInfo
from provision.model.change import Change, Outcome
from provision.model.secrets import remember
from provision.remote.addresses import site_of
from provision.resources.arguments import BY_ANSIBLE, arg
from provision.resources.base import Download, Resource
from provision.resources.files.attributes import FileWork, IdleFileOptions, WritesFile
from provision.resources.files.registered import WithDigests, attribute_values, backup_values, digest_of
from provision.resources.foreign.handover import arguments_for_ansible, handed_over
from provision.resources.state import State
from provision.transport.calls import Call

_DIGEST_OR_URL = re.compile(r"[0-9a-fA-F]+|\w+://.+")


def _is_empty(info: FileInfo) -> bool:
    is_size_known = info.modified != FUTURE or info.content is not None
    return info.kind == "file" and is_size_known and info.size == 0


@dataclass(frozen=True, kw_only=True)
class GetUrl(IdleFileOptions, WritesFile):
    """Downloads a file to the host."""

    is_in_ansible: ClassVar[bool] = True
    url: str = arg("text", "An http, https or file URL. An ftp one needs ansible-core")
    dest: str = arg("any_path", "The path on the host, or a folder to put the file in")
    checksum: str = arg("text", "ALGORITHM:DIGEST, or ALGORITHM:URL where the URL is a list of digests", "")
    force: bool = arg("bool", "Download it every time, and replace the file if it differs", False)
    headers: Mapping[str, Any] | None = arg("mapping", "HTTP headers to send", None)
    timeout: int = arg("number", "The seconds of silence after which an attempt is given up", 10)
    http_agent: str | None = arg("text", "The User-Agent header", None)
    url_username: str | None = arg("text", "The name to log in with", None, aliases=("username",))
    url_password: str = arg("text", "Its password", "", aliases=("password",))
    force_basic_auth: bool = arg("bool", "It has no effect, since a login is always sent at once", False)
    tmp_dest: str | None = arg("text", "It has no effect. The file is downloaded into provision's cache", None)
    validate_certs: bool = arg("bool", f"Set it to false to accept any certificate{BY_ANSIBLE}", True)
    use_proxy: bool = arg("bool", f"Set it to false to go past the proxy{BY_ANSIBLE}", True)
    use_netrc: bool | None = arg("bool", f"Take the login from ~/.netrc{BY_ANSIBLE}", None)
    decompress: bool = arg("bool", f"Set it to false to keep a gzip encoding{BY_ANSIBLE}", True)
    use_gssapi: bool = arg("bool", f"Log in with Kerberos{BY_ANSIBLE}", False)
    ciphers: tuple[str, ...] = arg("items", f"The TLS ciphers to offer{BY_ANSIBLE}", ())
    unredirected_headers: tuple[str, ...] = arg("items", f"Headers to leave out after a redirect{BY_ANSIBLE}", ())
    client_cert: str | None = arg("any_path", f"A certificate to log in with{BY_ANSIBLE}", None)
    client_key: str | None = arg("any_path", f"Its key{BY_ANSIBLE}", None)

    def source_urls(self) -> list[str]:
        return [self.url, self.checksum or ""]

    @property
    def target_path(self) -> str | None:
        return self.dest

    @property
    def _algorithm(self) -> str:
        algorithm, _, _ = self.checksum.partition(":")
        return algorithm.lower() or "sha256"

    @property
    def _digest_or_url(self) -> str:
        """What `checksum` has after its algorithm. It is empty if the task has no checksum."""
        _, _, rest = self.checksum.partition(":")
        return rest.strip()

    @property
    def _given_checksum(self) -> Checksum | None:
        """The checksum, if the task has the digest itself and not the URL of a list."""
        if not self._digest_or_url or "://" in self._digest_or_url:
            return None
        return self._algorithm, self._digest_or_url.lower()

    @property
    def _headers(self) -> dict[str, str]:
        headers = {str(name): str(value) for name, value in (self.headers or {}).items()}
        if self.http_agent:
            headers.setdefault("User-Agent", self.http_agent)
        return headers

    def _with_login(self, url: str) -> str:
        scheme, _, rest = url.partition("://")
        site, slash, path = rest.partition("/")
        login = f"{quote(str(self.url_username), safe='')}:{quote(self.url_password, safe='')}"
        return f"{scheme}://{login}@{site.rpartition('@')[2]}{slash}{path}"

    def expand(self) -> Iterable[Resource]:
        remember(self.url_password)
        if not self.url.startswith(("http://", "https://", "file://", "ftp://")):
            raise self.origin.error("`url` is not a URL", "start it with https://")
        if self.checksum:
            is_known_algorithm = self._algorithm in hashlib.algorithms_guaranteed
            if not is_known_algorithm or not _DIGEST_OR_URL.fullmatch(self._digest_or_url):
                raise self.origin.error("`checksum` is not ALGORITHM:DIGEST", "write it as sha256:9f86d0...")
        if arguments_for_ansible(self) or self.url.startswith("ftp://"):
            task = _DownloadedByAnsible(**vars(self))
            task.downloader(self.dest)  # which fails if there is no ansible-core
            return [task]
        if not self.url_username or self.url.startswith("file://"):
            return [self]

        checksum = self.checksum
        if site_of(self._digest_or_url) == site_of(self.url):
            checksum = f"{self._algorithm}:{self._with_login(self._digest_or_url)}"
        return [replace(self, url=self._with_login(self.url), checksum=checksum)]

    def _file_read(self, path: str) -> Call[Any]:
        # Hashing a large file is slow, so it is done only if there will be a digest to compare with.
        algorithm = self._algorithm if self.checksum or self.force else None
        return self.describe(path, follow=True, checksum=algorithm)

    @property
    def _dest_read(self) -> Call[Any]:
        return self._file_read(self.dest)

    @property
    def _inside_dest_read(self) -> Call[Any]:
        """This is where the file goes if `dest` is a folder."""
        return self._file_read(posixpath.join(self.dest, file_name(self.url)))

    def reads(self) -> list[Call[Any]]:
        return [self._dest_read, self._inside_dest_read, self.folder_of(self.dest)]

    def _destination(self, state: State) -> FileInfo:
        """Return what is now at the path that the file goes to."""
        self.need_folder(state, self.dest)
        info = state.file(self._dest_read)
        if info.kind == "directory":
            info = state.file(self._inside_dest_read)
        if _is_empty(info):
            return replace(info, checksum=hashlib.new(self._algorithm).hexdigest())
        return info

    def _is_known_to_be_right(self, info: FileInfo) -> bool:
        """Return whether the file can stay, as far as that can be told without asking the network."""
        if not info.exists:
            return False
        if self._digest_or_url:
            return info.checksum == self._digest_or_url.lower()
        return not self.force and not _is_empty(info)  # as `tempfile` leaves one to download to

    def change(self, state: State) -> Change | None:
        info = self._destination(state)
        if self._is_known_to_be_right(info):
            return self.attribute_change(info)
        # `write` would compare the checksum with the file's SHA-256, and it may be of another algorithm.
        found = replace(info, checksum=None)
        return Change(
            "~" if info.exists else "+",
            f"{info.path} from {self.url}",
            info.path,
            actions=("download",),
            fetch=(self.url,),
            work=FileWork(found, source=self.url),
        )

    def _expected_checksum(self, session: Session) -> Checksum | None:
        """Return the checksum that the task gives, reading its list of digests if it names one."""
        if "://" in self._digest_or_url:
            return self._algorithm, published_digest(session, self._digest_or_url, file_name(self.url))
        return self._given_checksum

    def _digest_of_source(self, session: Session) -> str:
        """Return the digest of what the URL serves. If the task gives none, that takes a download."""
        if expected := self._expected_checksum(session):
            _, digest = expected
            return digest
        with scratch_folder(session) as folder:
            path = fetch_into(session, folder, [self.url], None, self._headers, self.timeout)
            return str(session.call(remote.files.describe, path=path, checksum="sha256")["checksum"])

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        info = self._destination(state)
        if change.fetch and info.exists and info.checksum == self._digest_of_source(session):
            return self.attribute_change(info)
        return change

    def downloads(self, change: Change) -> list[Download]:
        if not change.fetch:
            return []
        return [Download(change.fetch, self._given_checksum, self._headers)]

    def apply(self, session: Session, state: State, change: Change) -> Outcome | None:
        work = change.work_as(FileWork)
        if work.source is None:  # only the attributes change
            super().apply(session, state, change)
            return None
        return self._download(session, state, change, work.found)

    def _download(self, session: Session, state: State, change: Change, found: FileInfo) -> Outcome | None:
        with staged(session, [self.url], self._expected_checksum(session), self._headers, self.timeout) as path:
            self.write(session, state, found, source=path)
        return None

    def returned(self, state: State) -> Mapping[str, Any]:
        info = self._destination(state)
        values = {**attribute_values(info), **backup_values(state, info), "dest": info.path, "url": self.url}
        algorithms = {"checksum_src": "sha1", "checksum_dest": "sha1"}
        return WithDigests(values, algorithms, partial(digest_of, state, info, self.account))

    def remaining(self, session: Session, state: State) -> Change | None:
        info = self._destination(state)
        if info.exists:  # its contents were checked as they arrived
            return self.attribute_change(info)
        return self.change(state)


class _DownloadedByAnsible(GetUrl):
    """Ansible's module only fetches the file, since its check mode reports a change for ever."""

    def downloader(self, path: str) -> Resource:
        task = replace(self, dest=path, mode=None, owner=None, group=None, backup=False, validate=(), tmp_dest=None)
        names = arguments_for_ansible(self)
        return handed_over(task, "get_url", cause=names[0] if names else "url")

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        return replace(change, fetch=())  # provision's own downloader must not try it

    def _download(self, session: Session, state: State, change: Change, found: FileInfo) -> Outcome | None:
        with scratch_folder(session, parent=posixpath.dirname(found.path)) as folder:
            path = f"{folder}/download"
            self.downloader(path).apply(session, state, change)
            reads = [self.describe(file, checksum="sha256") for file in (path, found.path)]
            new, old = session.agent.ask_all(reads)
            if new["checksum"] == old.get("checksum") and not self.differences(found):
                return Outcome(dict(self.returned(state)), changed=False)
            self.write(session, state, found, source=path)
        return None


TASK = GetUrl
