"""The `deb822_repository` task."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from provision.downloads.session import Session
from provision.downloads.trust import trusted_source
from provision.facts.apt_sources import has_password
from provision.model.change import Change
from provision.resources.apt.keys import ARMOUR_START
from provision.resources.apt.trusted_keys import fetch_bytes, require_keys
from provision.resources.arguments import arg, declared
from provision.resources.base import Resource
from provision.resources.file_edits import EditsFiles, FileEdit, change_of, read_file
from provision.resources.modes import apply_mode
from provision.resources.state import State
from provision.transport.calls import Call

_NOT_FIELDS = ("mode", "state", "install_python_debian")
_IRREGULAR_FIELDS = {"name": "X-Repolib-Name", "uris": "URIs"}


def _option(field: str, kind: str = "bool") -> Any:
    return arg(kind, f"The field `{field}` of sources.list(5)", None)


def _field_value(value: object) -> str:
    """Return what follows a field's colon."""
    if isinstance(value, bool):
        return " yes" if value else " no"
    text = " ".join(value) if isinstance(value, tuple) else str(value)
    if "\n" not in text:
        return f" {text}".rstrip()
    return "".join(f"\n    {line.strip() or '.'}" for line in text.strip().splitlines())


@dataclass(frozen=True, kw_only=True)
class Deb822Repository(EditsFiles):
    """Writes a repository's `.sources` file and its key, or removes both."""

    is_in_ansible = True
    name: str = arg("name", "Its name, from which those of its files are made")
    uris: tuple[str, ...] | None = arg("names", "Its addresses", None)
    suites: tuple[str, ...] | None = arg("names", "Its suites, or the path of a flat repository", None)
    components: tuple[str, ...] | None = arg("names", "Its components", None)
    types: tuple[str, ...] = arg("names", "`deb`, `deb-src` or both", ("deb",))
    signed_by: str | None = arg("text", "Its key: an HTTPS address, a file on the host, or the armoured text", None)
    state: str = arg("name", "Whether it should be there", "present", choices=("present", "absent"))
    mode: str | None = arg("mode", "The mode of its file. By default 0644, or 0600 if an address has a password", None)
    install_python_debian: bool = arg("bool", "Has no effect, since python3-debian is not needed", False)
    enabled: bool | None = _option("Enabled")
    architectures: tuple[str, ...] | None = _option("Architectures", "names")
    languages: tuple[str, ...] | None = _option("Languages", "names")
    targets: tuple[str, ...] | None = _option("Targets", "names")
    trusted: bool | None = _option("Trusted")
    allow_downgrade_to_insecure: bool | None = _option("Allow-Downgrade-To-Insecure")
    allow_insecure: bool | None = _option("Allow-Insecure")
    allow_weak: bool | None = _option("Allow-Weak")
    by_hash: bool | None = _option("By-Hash")
    check_date: bool | None = _option("Check-Date")
    check_valid_until: bool | None = _option("Check-Valid-Until")
    date_max_future: int | None = _option("Date-Max-Future", "number")
    inrelease_path: str | None = _option("InRelease-Path", "name")
    pdiffs: bool | None = _option("PDiffs")

    @property
    def subject(self) -> str:
        return self.name

    def expand(self) -> Iterable[Resource]:
        if not self._file_stem:
            raise self.origin.error(f"no file can be named after `{self.name}`", "use some of a to z in `name`")
        if not self.types or not set(self.types) <= {"deb", "deb-src"}:
            raise self.origin.error(f"`types` cannot be `{', '.join(self.types)}`", "use deb, deb-src or both")
        if self.state == "absent":
            return [self]
        # With such a file, every apt command on the host would fail.
        if not self.uris or not self.suites:
            raise self.origin.error("the task needs `uris` and `suites`", "add them")
        if any(suite.endswith("/") == bool(self.components) for suite in self.suites):
            hint = "give `components`, except for a flat repository, whose suite ends with /"
            raise self.origin.error("`suites` and `components` do not go together", hint)
        return [self]

    @property
    def _file_stem(self) -> str:
        return re.sub(r"[^a-z0-9-]", "", re.sub(r"[_\s]+", "-", self.name.lower()))

    @property
    def _path(self) -> str:
        return f"/etc/apt/sources.list.d/{self._file_stem}.sources"

    def _key_path(self, ending: str) -> str:
        return f"/etc/apt/keyrings/{self._file_stem}.{ending}"

    @property
    def _key_url(self) -> str | None:
        is_fetched = self.state == "present" and re.match(r"\w+://", self.signed_by or "")
        return self.signed_by if is_fetched else None

    def source_urls(self) -> list[str]:
        urls = [*(self.uris or ()), self._key_url or ""]
        return [url for url in urls if url.startswith("http")]

    def reads(self) -> list[Call[Any]]:
        return [read_file(self._path), read_file(self._key_path("asc")), read_file(self._key_path("gpg"))]

    def _text(self) -> str:
        """Return the file, with its fields in the order and the spelling that Ansible gives them."""
        text = ""
        for name in sorted(argument.name for argument in declared(type(self))):
            value = getattr(self, name)
            if value is not None and name not in _NOT_FIELDS:
                field = _IRREGULAR_FIELDS.get(name, name.replace("_", "-").title())
                text += f"{field}:{_field_value(value)}\n"
        return text

    def _sources_edit(self, state: State) -> FileEdit:
        is_private = any(has_password(url) for url in self.uris or ())
        mode = apply_mode(self.mode or ("0600" if is_private else "0644"), 0o644, False)
        return FileEdit.to_text(state.file(read_file(self._path)), self._text(), mode)

    def change(self, state: State) -> Change | None:
        if self.state == "absent":
            return change_of([FileEdit(state.file(read), None) for read in self.reads()])
        if self._key_url:  # only the download can tell, since its publisher may have renewed the key
            return Change("~", self._path, actions=("key", self._key_url))
        return change_of([self._sources_edit(state)])

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        if not self._key_url:
            return change
        key = fetch_bytes(session, trusted_source(session, self._key_url))
        require_keys(key, self._key_url)
        key_path = self._key_path("asc" if ARMOUR_START.encode() in key else "gpg")
        key_edit = FileEdit(state.file(read_file(key_path)), key, 0o644)
        return change_of([replace(self, signed_by=key_path)._sources_edit(state), key_edit])

    def remaining(self, session: Session, state: State) -> Change | None:
        return None if self._key_url else self.change(state)

    def returned(self, state: State) -> Mapping[str, Any]:
        if self.state == "absent":
            return {"repo": None, "dest": self._path, "key_filename": self._key_path("gpg")}
        text = state.file(read_file(self._path)).text
        key_file = re.search(r"(?m)^Signed-By: (/\S+)$", text)
        return {"repo": text, "dest": self._path, "key_filename": key_file[1] if key_file else None}


TASK = Deb822Repository
