"""The `apt_source` task: adds a repository. It expands into steps for its login, its keyring and its `.list` file."""

import re
from dataclasses import dataclass, replace
from typing import Any

from provision import remote
from provision.downloads.logins import without_login
from provision.downloads.session import Session
from provision.downloads.staging import fetch_into, file_name, read_page, scratch_folder, staged
from provision.downloads.trust import trusted_source
from provision.facts.apt_sources import parse_sources
from provision.facts.files import FileInfo
from provision.facts.gather import APT_SOURCES
from provision.model.change import Change
from provision.model.errors import HostError
from provision.resources.apt.deb import identify_deb, move_to
from provision.resources.apt.keys import binary_key
from provision.resources.apt.run import dpkg_install
from provision.resources.arguments import arg
from provision.resources.base import Footprint, Resource
from provision.resources.files.attributes import FileWork, WritesFile
from provision.resources.files.copy_task import Copy
from provision.resources.files.private_file import with_apt_login
from provision.resources.state import PACKAGES, State
from provision.transport.calls import Call

_MAX_SOURCES_BYTES = 1 << 20
_ALL_SOURCES = Call(remote.files.find, patterns=APT_SOURCES, content=_MAX_SOURCES_BYTES, follow=True)
# Matches `https://` and `https://user:password@`.
_SCHEME_AND_LOGIN = re.compile(r"^[^/]*://([^/]*@)?")


def _host_and_path(url: str) -> str:
    return _SCHEME_AND_LOGIN.sub("", url).rstrip("/")


@dataclass(frozen=True, kw_only=True)
class SourceList(Copy):
    """Writes the repository's `.list` file."""

    repository: str  # its URL

    def source_urls(self) -> list[str]:
        return [self.repository]

    def reads(self) -> list[Call[Any]]:
        return [*super().reads(), _ALL_SOURCES]

    def is_listed_elsewhere(self, state: State) -> bool:
        """Return whether another file enables the repository.

        A second entry with another key would stop every apt command, so the host's own entry is then left to serve.
        """
        listed_urls: list[str] = []
        for file in state.matches(_ALL_SOURCES):
            if file.path == self.dest:
                continue
            for entry in parse_sources(file.path, file.text):
                if entry.is_enabled:
                    listed_urls += entry.urls
        return any(_host_and_path(url) == _host_and_path(self.repository) for url in listed_urls)

    def change(self, state: State) -> Change | None:
        if self.is_listed_elsewhere(state):
            return None
        return super().change(state)

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        if not state.opaque:  # otherwise its key may be still to come
            state.apt.try_source(session, state.files_after(change), self.repository)
        return change


@dataclass(frozen=True)
class _PackageContents:
    list_file: FileInfo  # the package's own version of the repository's `.list` file, which may be absent


@dataclass(frozen=True, kw_only=True)
class KeyringPackage(Resource):
    """Installs the .deb that brings the repository's keyring, unless the host has that keyring."""

    url: str
    keyring: str
    source: SourceList

    @property
    def subject(self) -> str:
        return self.url

    def source_urls(self) -> list[str]:
        return [self.url]

    @property
    def _keyring_file(self) -> Call[Any]:
        return Call(remote.files.describe, path=self.keyring, follow=True)

    @property
    def _list_file(self) -> Call[Any]:
        return Call(remote.files.describe, path=self.source.dest)

    def reads(self) -> list[Call[Any]]:
        return [self._keyring_file, _ALL_SOURCES, self._list_file]

    def change(self, state: State) -> Change | None:
        if state.file(self._keyring_file).exists or self.source.is_listed_elsewhere(state):
            return None
        summary = f"{file_name(self.url)}: the repository and its key"
        return Change("+", summary, self.keyring, actions=("install", file_name(self.url)), fetch=(self.url,))

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        url = trusted_source(session, self.url)
        with scratch_folder(session) as folder:
            deb = fetch_into(session, folder, [url])
            name, version = identify_deb(session, deb)
            state.apt.add_package_files(session, deb)
            list_file = self._list_file_in(session, deb, f"{folder}/files")
        state.load([PACKAGES])
        move = move_to(state, name, version)
        moves = (move,) if move.before != move.after else ()
        return replace(change, fetch=(url,), packages=moves, work=_PackageContents(list_file))

    def _list_file_in(self, session: Session, deb: str, folder: str) -> FileInfo:
        """Unpack the package into a folder, and return the `.list` file as the package would install it."""
        session.output(["dpkg-deb", "-x", deb, folder])
        found = session.call(remote.files.describe, path=folder + self.source.dest, content=_MAX_SOURCES_BYTES)
        return replace(FileInfo.of(found), path=self.source.dest)

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint(packages=True)

    def predict(self, state: State, change: Change) -> None:
        state.will_exist(state.file(self._keyring_file).holding(None))
        packaged = change.work_as(_PackageContents).list_file
        if packaged.exists and not state.file(self._list_file).exists:  # dpkg keeps a list that is there
            state.will_exist(packaged.holding(packaged.content))

    def apply(self, session: Session, state: State, change: Change) -> None:
        with staged(session, change.fetch) as deb:
            dpkg_install(session, deb)


@dataclass(frozen=True, kw_only=True)
class Keyring(WritesFile):
    """Writes the repository's keyring from an armoured key on the web, unless the host has that keyring."""

    url: str
    path: str

    @property
    def target_path(self) -> str | None:
        return self.path

    def source_urls(self) -> list[str]:
        return [self.url]

    @property
    def _keyring_file(self) -> Call[Any]:
        return Call(remote.files.describe, path=self.path, follow=True)

    def reads(self) -> list[Call[Any]]:
        return [self._keyring_file]

    def change(self, state: State) -> Change | None:
        if state.file(self._keyring_file).exists:
            return None
        return Change("+", f"{self.path} from {self.url}", self.path, actions=("write-key", self.url))

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        page = read_page(session, trusted_source(session, self.url))
        if "BEGIN PGP PUBLIC KEY" not in page:
            raise HostError(f"{self.url} is not an armoured key", hint="a proxy or a login page may be in the way")
        key = binary_key(page)
        state.apt.add_key(session, self.path, key)
        return replace(change, work=FileWork(state.file(self._keyring_file), key))


@dataclass(frozen=True, kw_only=True)
class AptSource(Resource):
    """Adds an apt repository, which is trusted through one keyring alone."""

    filename: str = arg("name", "The name of its file in /etc/apt/sources.list.d, without .list")
    url: str = arg("name", "The repository's address")
    suite: str = arg("text", "The suite and components; `/` for a flat repository", "/")
    keyring: str = arg("path", "The keyring that signs it")
    keyring_package: str | None = arg("name", "The URL of a .deb that installs the keyring, if it is missing", None)
    key_url: str | None = arg("name", "The URL of the key itself, in place of `keyring_package`", None)

    def _check_arguments(self) -> None:
        self.exclusive("keyring_package", "key_url")
        are_single_words = len(self.url.split()) == 1 and len(self.keyring.split()) == 1
        if not are_single_words or "\n" in self.suite or "/" in self.filename:
            hint = "remove any space from `url` and `keyring`, any line break from `suite`, and any `/` from `filename`"
            raise self.origin.error("the source would not be one valid line", hint)

    def expand(self) -> list[Resource]:
        self._check_arguments()
        url = without_login(self.url)
        source = SourceList(
            origin=self.origin,
            dest=f"/etc/apt/sources.list.d/{self.filename}.list",
            content=f"deb [signed-by={self.keyring}] {url} {self.suite}\n",
            repository=url,
        )
        steps: list[Resource] = []
        if self.key_url:
            steps.append(Keyring(origin=self.origin, url=self.key_url, path=self.keyring))
        if self.keyring_package:
            package = KeyringPackage(origin=self.origin, url=self.keyring_package, keyring=self.keyring, source=source)
            steps.append(package)
        steps.append(source)
        return with_apt_login(self.origin, self.filename, self.url, steps)


TASK = AptSource
