"""The `apt_local_source` task: installs one of NVIDIA's local repositories, which is a .deb full of other .debs."""

import base64
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

from provision import remote
from provision.downloads.session import Session
from provision.downloads.staging import file_name, sha256, staged
from provision.downloads.trust import trusted_source
from provision.facts.files import FileInfo
from provision.model.change import Change
from provision.model.errors import HostError
from provision.resources.apt.deb import identify_deb, move_to
from provision.resources.apt.keys import binary_key
from provision.resources.apt.run import dpkg_install
from provision.resources.arguments import arg
from provision.resources.base import Download, Footprint, Resource
from provision.resources.state import PACKAGES, State
from provision.transport.calls import Call

_MAX_KEY_BYTES = 1 << 16
_TRUSTED_KEY_PATTERNS = ("/usr/share/keyrings/cuda-*", "/etc/apt/trusted.gpg.d/cuda-*")
_TRUSTED_KEYS = Call(remote.files.find, patterns=list(_TRUSTED_KEY_PATTERNS), content=_MAX_KEY_BYTES)


def _trusted_path_and_content(key: FileInfo) -> tuple[str, bytes]:
    """Return where a key from /var/REPOSITORY must be copied for apt to trust it, and the bytes to put there.

    This way needs no apt-key. An armoured key is converted, since old versions of apt read only binary ones.
    """
    repository, name = key.path.removeprefix("/var/").split("/")
    if name.endswith(".gpg"):
        return f"/usr/share/keyrings/{name}", key.content or b""
    return f"/etc/apt/trusted.gpg.d/{repository.replace('.', '-')}.gpg", binary_key(key.text)


@dataclass(frozen=True, kw_only=True)
class AptLocalSource(Resource):
    """Installs one of NVIDIA's local repository installers, and makes apt trust its key."""

    fetches_ahead = True
    src: str = arg("text", "The installer: a URL, or a file on the controller")
    sha256: str | None = arg("name", "The installer's digest", None)
    name: str = arg("name", "A pattern for the package's name, which its folder in /var must match too")

    @property
    def subject(self) -> str:
        return self.name

    def source_urls(self) -> list[str]:
        return [self.src]

    def _find_installer(self) -> str:
        """Return the installer's URL, or its file on the controller. Fail if there is no such file."""
        if "://" in self.src:
            return self.src
        return self.origin.find(self.src, "files")

    def expand(self) -> list[Resource]:
        self._find_installer()  # so that a missing file is reported before any host is changed
        return [self]

    @property
    def _shipped_keys(self) -> Call[Any]:
        patterns = [f"/var/{self.name}/*.pub", f"/var/{self.name}/*-keyring.gpg"]
        return Call(remote.files.find, patterns=patterns, content=_MAX_KEY_BYTES)

    def reads(self) -> list[Call[Any]]:
        return [PACKAGES, self._shipped_keys, _TRUSTED_KEYS]

    def _keys_to_trust(self, state: State) -> dict[str, bytes]:
        """Return the keys that apt does not trust yet, by the path that each must be written to."""
        shipped = state.matches(self._shipped_keys)
        # Only old installers lack a keyring, and have just an armoured key.
        keyrings = [key for key in shipped if key.path.endswith(".gpg")]
        trusted = {key.path: key.content for key in state.matches(_TRUSTED_KEYS)}
        to_trust = {}
        for key in keyrings or shipped:
            path, content = _trusted_path_and_content(key)
            if trusted.get(path) != content:
                to_trust[path] = content
        return to_trust

    def _is_installed(self, state: State) -> bool:
        names = [name for name, package in state.packages.items() if package.installed]
        has_package = any(fnmatchcase(name, self.name) for name in names)
        return has_package and bool(state.matches(self._shipped_keys))

    def change(self, state: State) -> Change | None:
        if not self._is_installed(state):
            installer = file_name(self.src)
            return Change("+", f"local repository {installer}", actions=("install", installer), fetch=(self.src,))
        if self._keys_to_trust(state):
            return Change("+", "trust the local repository's key", actions=("trust-key",))
        return None

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        if not change.fetch:
            return change
        return replace(change, fetch=(trusted_source(session, self._find_installer(), self.sha256),))

    def downloads(self, change: Change) -> list[Download]:
        if not change.fetch:
            return []
        return [Download(change.fetch, sha256(self.sha256))]

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint(patterns=_TRUSTED_KEY_PATTERNS, packages=True)

    def lands_in(self, change: Change) -> tuple[str, float] | None:
        return "/var", 1

    def predict(self, state: State, change: Change) -> None:
        state.sources_unknown = True
        state.packages_will_change = True

    def apply(self, session: Session, state: State, change: Change) -> None:
        if change.fetch:
            self._install(session, state, change.fetch[0])
            # The keys have only now arrived.
            state.forget()
            state.load(self.reads())
        keys = self._keys_to_trust(state)
        state.announce_files(list(keys))
        for path, content in keys.items():
            session.call(remote.files.write, path=path, content=base64.b64encode(content).decode())

    def _install(self, session: Session, state: State, source: str) -> None:
        with staged(session, [source], sha256(self.sha256)) as deb:
            name, version = identify_deb(session, deb)
            if not fnmatchcase(name, self.name):
                raise HostError(f"{file_name(source)} is {name}, not {self.name}", hint="check `local_repo`")
            state.announce_packages([move_to(state, name, version)])
            dpkg_install(session, deb)


TASK = AptLocalSource
