"""Fetches keys, and works out the edits that make apt trust them or stop trusting them."""

from typing import Any

from provision import remote
from provision.downloads.session import Session
from provision.downloads.staging import fetch_into, scratch_folder
from provision.facts.files import FileInfo
from provision.model.errors import HostError
from provision.resources.apt.keys import Key, armoured_key, keys_in
from provision.resources.file_edits import FileEdit, files_found, read_file, read_files, with_content
from provision.resources.state import State
from provision.transport.calls import Call

UBUNTUS_KEYSERVER = "keyserver.ubuntu.com"
VALIDATE_CERTS = "Has no effect: certificates are always checked, since whoever supplies a key can run anything as root"
_MAIN_KEYRING = "/etc/apt/trusted.gpg"
# The apt that came without apt-key no longer reads the main keyring.
_KEYRING_WITHOUT_APT_KEY = "/etc/apt/trusted.gpg.d/apt-key.gpg"
_APT_KEY = Call(remote.files.describe, path="/usr/bin/apt-key")
_OTHER_KEYRINGS = read_files("/etc/apt/trusted.gpg.d/*.gpg", "/etc/apt/trusted.gpg.d/*.asc")
# An id this long cannot be matched by a forged key, so the key may come over plain HTTP.
_SHORTEST_SAFE_ID = 16


def fetch_bytes(session: Session, url: str) -> bytes:
    with scratch_folder(session) as folder:
        return FileInfo.of(session.ask(read_file(fetch_into(session, folder, [url])))).content or b""


def require_keys(content: bytes, source: str) -> list[Key]:
    keys = keys_in(content)
    if not keys:
        hint = "give an OpenPGP public key; if this was a download, a proxy or a login page may be in the way"
        raise HostError(f"{source} holds no key", hint=hint)
    return keys


def url_on_keyserver(keyserver: str, key_id: str) -> str:
    scheme, _, server = keyserver.rstrip("/").rpartition("://")
    if server.partition(":")[0] == UBUNTUS_KEYSERVER:
        site = f"https://{UBUNTUS_KEYSERVER}"
    elif scheme in ("hkps", "https"):
        site = f"https://{server}"
    elif scheme == "http" or ":" in server:
        site = f"http://{server}"
    else:
        site = f"http://{server}:11371"
    return f"{site}/pks/lookup?op=get&options=mr&search=0x{key_id}"


def fetch_key_by_id(session: Session, url: str, key_id: str) -> list[Key]:
    """Return the one key with this id, from a place that anybody may have put keys in."""
    is_https = url.startswith("https://")
    if not is_https and len(key_id) < _SHORTEST_SAFE_ID:
        message = f"anyone on the way could replace the key from {url}, and then run anything as root"
        raise HostError(message, hint="use an https address, or give the key's whole fingerprint as `id`")
    keys = require_keys(fetch_bytes(session, url), url)
    matching = [key for key in keys if key.fingerprint.endswith(key_id)]
    if not matching and is_https:  # anybody can attach another's key to their own as a subkey
        matching = [key for key in keys if key.has_id(key_id)]
    if len(matching) != 1:
        found = [f"it has {key.fingerprint}" for key in keys]
        raise HostError(f"{url} does not have exactly one key {key_id}", found, "give the key's whole fingerprint")
    return matching


class Keyrings:
    """One keyring, or with None those that apt trusts for every repository."""

    def __init__(self, path: str | None) -> None:
        self.path = path

    def reads(self) -> list[Call[Any]]:
        if self.path:
            return [read_file(self.path)]
        return [_APT_KEY, read_file(_MAIN_KEYRING), read_file(_KEYRING_WITHOUT_APT_KEY), _OTHER_KEYRINGS]

    def _for_new_keys(self, state: State) -> FileInfo:
        if self.path:
            return state.file(read_file(self.path))
        return state.file(read_file(_MAIN_KEYRING if state.file(_APT_KEY).exists else _KEYRING_WITHOUT_APT_KEY))

    def _files(self, state: State) -> list[FileInfo]:
        files = [self._for_new_keys(state)]
        if not self.path:
            files += files_found(state, _OTHER_KEYRINGS)
        return list({file.path: file for file in files}.values())

    def has_valid_key(self, state: State, key_id: str) -> bool:
        for file in self._files(state):
            if any(key.has_id(key_id) and not key.has_expired for key in keys_in(file.content or b"") or ()):
                return True
        return False

    def adding(self, state: State, keys: list[Key]) -> list[FileEdit]:
        """Return the edit that adds those of the keys that are missing, or that are there but have expired."""
        new = {key.fingerprint: key for key in keys if not self.has_valid_key(state, key.fingerprint)}
        if not new:
            return []
        file = with_content(self._for_new_keys(state))
        present = keys_in(file.content or b"")
        if present is None:
            hint = "apt reads only what `gpg --export` writes; replace the file with that, or name another `keyring`"
            raise HostError(f"{file.path} is not a keyring that apt can read", hint=hint)
        return [_holding(file, list(({key.fingerprint: key for key in present} | new).values()))]

    def removing(self, state: State, key_id: str) -> list[FileEdit]:
        edits = []
        for file in self._files(state):
            present = keys_in(file.content or b"") or []
            staying = [key for key in present if not key.has_id(key_id)]
            if len(staying) == len(present):
                continue
            is_emptied = not staying and file.path not in (_MAIN_KEYRING, self.path)
            edits.append(FileEdit(file, None) if is_emptied else _holding(file, staying))
        return edits


def _holding(file: FileInfo, keys: list[Key]) -> FileEdit:
    content = b"".join(key.content for key in keys)
    if content and file.path.endswith(".asc"):
        return FileEdit.to_text(file, armoured_key(content))
    return FileEdit(file, content)
