import base64
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from provision.artifacts.staging import file_name, sha256, staged
from provision.artifacts.trust import trusted_source
from provision.model.change import Change, PackageMove
from provision.model.errors import HostError
from provision.resources.apt_deb import identify_deb
from provision.resources.apt_run import run_waiting_for_locks
from provision.resources.apt_source import binary_key
from provision.resources.arguments import arg
from provision.resources.base import Download, Footprint, Resource
from provision.resources.state import PACKAGES, FileInfo, State
from provision.transport.agent import Call, call
from provision.transport.session import Session

_TRUSTED = call("find", patterns=["/usr/share/keyrings/cuda-*", "/etc/apt/trusted.gpg.d/cuda-*"], content=1 << 16)


def _trusted_form(key: FileInfo) -> tuple[str, bytes]:
    """Where a repository's key belongs, and its bytes. No apt-key is needed, and old apt reads only binary keys."""
    _, _, folder, name = key.path.split("/")
    if name.endswith(".gpg"):
        return f"/usr/share/keyrings/{name}", key.content or b""
    return f"/etc/apt/trusted.gpg.d/{folder.replace('.', '-')}.gpg", binary_key(key.text)


@dataclass(frozen=True, kw_only=True)
class AptLocalSource(Resource):
    """One of NVIDIA's local repository installers, unpacked and with its key trusted."""

    fetches_ahead = True
    src: str = arg("text", "The installer: a URL, or a file on the controller")
    sha256: str | None = arg("name", "Its digest", None)
    name: str = arg("name", "A pattern for the package's name, which its folder in /var must match too")

    def expand(self) -> list[Resource]:
        if "://" not in self.src:
            self.origin.find(self.src, "files")
        return [self]

    @property
    def _keys(self) -> Call:
        patterns = [f"/var/{self.name}/{key}" for key in ("*.pub", "*-keyring.gpg")]
        return call("find", patterns=patterns, content=1 << 16)

    def reads(self) -> list[Call]:
        return [PACKAGES, self._keys, _TRUSTED]

    def _untrusted(self, state: State) -> dict[str, bytes]:
        keys = state.matches(self._keys)
        keyrings = [key for key in keys if key.path.endswith(".gpg")]
        trusted = {found.path: found.content for found in state.matches(_TRUSTED)}
        return {path: key for path, key in map(_trusted_form, keyrings or keys) if trusted.get(path) != key}

    def change(self, state: State) -> Change | None:
        installed = any(fnmatchcase(name, self.name) and found.installed for name, found in state.packages.items())
        if not installed or not state.matches(self._keys):
            return Change("+", f"local repository {file_name(self.src)}", fetch=(self.src,))
        return Change("+", "trust the local repository's key") if self._untrusted(state) else None

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        if not change.fetch:
            return change
        source = self.src if "://" in self.src else self.origin.find(self.src, "files")
        return replace(change, fetch=(trusted_source(session, source, self.sha256),))

    def downloads(self, change: Change) -> list[Download]:
        return [Download(change.fetch, sha256(self.sha256))] if change.fetch else []

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint(patterns=tuple(_TRUSTED.args["patterns"]), packages=True)

    def lands_in(self, change: Change) -> tuple[str, float] | None:
        return "/var", 1

    def predict(self, state: State, change: Change) -> None:
        state.sources_unknown = state.packages_will_change = True

    def apply(self, session: Session, state: State, change: Change) -> None:
        if change.fetch:
            source = change.fetch[0]
            with staged(session, [source], sha256(self.sha256)) as path:
                name, version = identify_deb(session, path)
                if not fnmatchcase(name, self.name):
                    raise HostError(f"{file_name(source)} is {name}, not {self.name}", hint="check `local_repo`")
                before = state.packages[name].version if name in state.packages else None
                state.announce_packages([PackageMove(name, before, version)])
                run_waiting_for_locks(session, ["dpkg", "--force-confold", "--force-confmiss", "-i", path])
            state.forget()
            state.load(self.reads())
        keys = self._untrusted(state)
        state.announce_files(list(keys))
        for path, key in keys.items():
            session.do("write", path=path, content=base64.b64encode(key).decode())
