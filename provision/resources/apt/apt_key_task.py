"""The `apt_key` task."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from provision.downloads.session import Session
from provision.model.change import Change, Outcome
from provision.model.errors import HostError
from provision.resources.apt.keys import Key, keys_in
from provision.resources.apt.trusted_keys import (
    VALIDATE_CERTS,
    Keyrings,
    fetch_bytes,
    fetch_key_by_id,
    require_keys,
    url_on_keyserver,
)
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.file_edits import EditsFiles, FileEdits, change_of, edits_in, read_file
from provision.resources.state import NotYet, State
from provision.transport.calls import Call

_VALID_ID = re.compile(r"[0-9A-F]{8}|[0-9A-F]{16,64}")


@dataclass(frozen=True)
class _KeyEdits(FileEdits):
    key_id: str


def _names_of(key_id: str) -> dict[str, str]:
    return {"id": key_id, "key_id": key_id, "fp": key_id[-16:], "short_id": key_id[-8:]}


@dataclass(frozen=True, kw_only=True)
class AptKey(EditsFiles):
    """Has apt trust a key, or stop trusting it. It needs neither apt-key nor gpg on the host."""

    is_in_ansible = True
    id: str = arg("name", "The key's fingerprint, or its end. With it, a key that is there is not fetched again", "")
    url: str | None = arg("name", "Where to fetch it. Without HTTPS, it needs an `id` of 16 digits or more", None)
    data: str | None = arg("text", "The key itself, armoured", None)
    file: str | None = arg("path", "A file on the host that has it", None)
    keyserver: str | None = arg("name", "The server to ask for `id`", None)
    keyring: str | None = arg("path", "The file to keep it in. By default apt trusts it for every repository", None)
    state: str = arg("name", "Whether it should be there", "present", choices=("present", "absent"))
    validate_certs: bool = arg("bool", VALIDATE_CERTS, True)

    @property
    def subject(self) -> str:
        return self.id or self.url or self.file or ""

    def expand(self) -> Iterable[Resource]:
        self.exclusive("url", "data", "file", "keyserver", required=not self.id)
        key_id = self.id.upper().removeprefix("0X").replace(" ", "")
        if self.id and not _VALID_ID.fullmatch(key_id):
            raise self.origin.error(f"`{self.id}` is not a key's id", "give its fingerprint, in quotes")
        if self.keyserver and not key_id:
            raise self.origin.error("`keyserver` needs `id`", "add the key's fingerprint")
        if self.data is not None and not keys_in(self.data.encode()):
            raise self.origin.error("`data` holds no key", "give all that `gpg --export --armor` prints")
        return [replace(self, id=key_id)]

    def source_urls(self) -> list[str]:
        if self.keyserver:
            return [url_on_keyserver(self.keyserver, self.id)]
        return [self.url] if self.url else []

    def reads(self) -> list[Call[Any]]:
        reads = Keyrings(self.keyring).reads()
        return [*reads, read_file(self.file)] if self.file else reads

    def change(self, state: State) -> Change | None:
        keyrings = Keyrings(self.keyring)
        if self.id and self.state == "absent":
            return self._change_for(state, self.id, [])
        if self.id and keyrings.has_valid_key(state, self.id):
            return None
        if self.source_urls():  # only the download can tell
            return Change("+", f"the key {self.subject}", actions=("key", self.subject))
        return self._change_for_keys(state, self._keys_at_hand(state))

    def _keys_at_hand(self, state: State) -> list[Key]:
        if self.data is not None:
            return require_keys(self.data.encode(), "`data`")
        if not self.file:
            raise HostError(f"apt does not have the key {self.id}", hint="give its `url`, or a `keyserver`")
        content = state.file(read_file(self.file)).content
        if content is None:
            raise NotYet(f"{self.file} does not exist on the host", hint="copy or download it first")
        return require_keys(content, self.file)

    def _change_for_keys(self, state: State, keys: list[Key]) -> Change | None:
        if self.id and not any(key.has_id(self.id) for key in keys):
            found = [f"it has {key.fingerprint}" for key in keys]
            raise HostError(f"the key is not {self.id}", found, "check that its publisher has changed it, then `id`")
        return self._change_for(state, self.id or keys[0].fingerprint[-16:], keys)

    def _change_for(self, state: State, key_id: str, keys: list[Key]) -> Change | None:
        keyrings = Keyrings(self.keyring)
        if self.state == "absent":
            change = change_of(keyrings.removing(state, key_id), f"remove the key {key_id}")
        else:
            fingerprints = ", ".join(key.fingerprint for key in keys)
            change = change_of(keyrings.adding(state, keys), f"trust the key {fingerprints}")
        if change is None:
            return None
        return replace(change, before=None, after=None, work=_KeyEdits(edits_in(change), key_id))

    def _fetch(self, session: Session) -> list[Key]:
        [url] = self.source_urls()
        if self.keyserver or not url.startswith("https://"):
            return fetch_key_by_id(session, url, self.id)
        return require_keys(fetch_bytes(session, url), url)

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        if change.work:
            return change
        return self._change_for_keys(state, self._fetch(session))

    def apply(self, session: Session, state: State, change: Change) -> Outcome:
        super().apply(session, state, change)
        return Outcome(_names_of(change.work_as(_KeyEdits).key_id))

    def remaining(self, session: Session, state: State) -> Change | None:
        return None if self.source_urls() else self.change(state)  # it would have to be fetched again to tell

    def returned(self, state: State) -> Mapping[str, Any]:
        if self.id:
            return _names_of(self.id)
        if self.url:
            return {}
        return _names_of(self._keys_at_hand(state)[0].fingerprint[-16:])


TASK = AptKey
