import base64
import re
from dataclasses import dataclass, replace

from provision.artifacts.logins import without_login
from provision.artifacts.staging import fetch_into, file_name, read_page, scratch_folder, staged
from provision.artifacts.trust import trusted_source
from provision.facts.gather import APT_SOURCES
from provision.model.change import Change, PackageMove
from provision.model.errors import HostError
from provision.resources.apt_deb import identify_deb
from provision.resources.apt_run import run_waiting_for_locks
from provision.resources.arguments import arg
from provision.resources.base import Footprint, Resource
from provision.resources.copy import Copy
from provision.resources.file_tools import WritesFile, Writing
from provision.resources.private_file import with_apt_login
from provision.resources.state import PACKAGES, FileInfo, State
from provision.transport.agent import Call, call
from provision.transport.session import Session

_SOURCES = call("find", patterns=APT_SOURCES, content=1 << 20, follow=True)


def _listed_elsewhere(state: State, repository: str, own_file: str) -> bool:
    """A second entry with another key would stop every apt command, so the host's own entry is left to serve."""
    address = re.escape(repository.partition("://")[2].rstrip("/"))
    others = [found.text for found in state.matches(_SOURCES) if found.path != own_file]
    stanzas = [part for text in others for part in text.split("\n\n") if not re.search(r"(?mi)^Enabled:\s*no", part)]
    return any(re.search(rf"(?m)^[^#\n]*://([^/\s]*@)?{address}/?(\s|$)", stanza) for stanza in stanzas)


@dataclass(frozen=True, kw_only=True)
class SourceList(Copy):
    repository: str

    def reads(self) -> list[Call]:
        return [*super().reads(), _SOURCES]

    def change(self, state: State) -> Change | None:
        return None if _listed_elsewhere(state, self.repository, self.dest) else super().change(state)

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        if not state.opaque:  # otherwise its key may be still to come
            state.apt.try_source(session, state.files_after(change), self.repository)
        return change


@dataclass(frozen=True, kw_only=True)
class KeyringPackage(Resource):
    url: str
    keyring: str
    source: SourceList

    def reads(self) -> list[Call]:
        return [call("describe", path=self.keyring, follow=True), _SOURCES, call("describe", path=self.source.dest)]

    def change(self, state: State) -> Change | None:
        if state.file(self.reads()[0]).exists or _listed_elsewhere(state, self.source.repository, self.source.dest):
            return None
        return Change("+", f"{file_name(self.url)}: the repository and its key", self.keyring, fetch=(self.url,))

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        url = trusted_source(session, self.url)
        with scratch_folder(session) as folder:
            package = fetch_into(session, folder, [url])
            name, version = identify_deb(session, package)
            state.apt.add_package_files(session, package)
            session.output(["dpkg-deb", "-x", package, f"{folder}/files"])
            own_list = FileInfo.of(session.do("describe", path=f"{folder}/files{self.source.dest}", content=1 << 20))
        state.load([PACKAGES])
        before = state.packages[name].version if name in state.packages else None
        moves = (PackageMove(name, before, version),) * (before != version)
        return replace(change, fetch=(url,), packages=moves, work=replace(own_list, path=self.source.dest))

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint(packages=True)

    def predict(self, state: State, change: Change) -> None:
        state.will_exist(state.file(self.reads()[0]).holding(None))
        if change.work.exists and not state.file(self.reads()[2]).exists:  # dpkg keeps a list that is there
            state.will_exist(change.work.holding(change.work.content))

    def apply(self, session: Session, state: State, change: Change) -> None:
        with staged(session, change.fetch) as package:
            run_waiting_for_locks(session, ["dpkg", "--force-confold", "--force-confmiss", "-i", package])


def binary_key(armoured: str) -> bytes:
    """Old apt reads no other form."""
    return base64.b64decode("".join(re.findall(r"(?m)^[A-Za-z0-9+/]+=*$", armoured.replace("\r", ""))))


@dataclass(frozen=True, kw_only=True)
class Keyring(WritesFile):
    url: str
    path: str

    def reads(self) -> list[Call]:
        return [call("describe", path=self.path, follow=True)]

    def change(self, state: State) -> Change | None:
        return None if state.file(self.reads()[0]).exists else Change("+", f"{self.path} from {self.url}", self.path)

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        if "BEGIN PGP PUBLIC KEY" not in (page := read_page(session, trusted_source(session, self.url))):
            raise HostError(f"{self.url} is not an armoured key", hint="a proxy or a login page may be in the way")
        state.apt.add_key(session, self.path, binary_key(page))
        return replace(change, work=Writing(state.file(self.reads()[0]), binary_key(page)))


@dataclass(frozen=True, kw_only=True)
class AptSource(Resource):
    """An apt repository, trusted through one keyring alone."""

    filename: str = arg("name", "Its file in /etc/apt/sources.list.d, without .list")
    url: str = arg("name", "The repository's address")
    suite: str = arg("text", "The suite and components; `/` for a flat repository", "/")
    keyring: str = arg("path", "The keyring that signs it")
    keyring_package: str | None = arg("name", "The URL of a .deb that installs the keyring, if it is missing", None)
    key_url: str | None = arg("name", "The URL of the key itself, in place of `keyring_package`", None)

    def expand(self) -> list[Resource]:
        self.exclusive("keyring_package", "key_url")
        if (
            "/" in self.filename
            or any(len(part.split()) != 1 for part in (self.url, self.keyring))
            or "\n" in self.suite
        ):
            raise self.origin.error("the source would not be one valid line", "remove spaces, and `/` in `filename`")
        path = f"/etc/apt/sources.list.d/{self.filename}.list"
        url = without_login(self.url)
        line = f"deb [signed-by={self.keyring}] {url} {self.suite}\n"
        source = SourceList(origin=self.origin, dest=path, content=line, repository=url)
        keys: list[Resource] = []
        if self.key_url:
            keys.append(Keyring(origin=self.origin, url=self.key_url, path=self.keyring))
        if self.keyring_package:
            keys.append(
                KeyringPackage(origin=self.origin, url=self.keyring_package, keyring=self.keyring, source=source)
            )
        return with_apt_login(self.origin, self.filename, self.url, [*keys, source])
