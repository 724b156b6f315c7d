"""The `apt_mirror` task: points Ubuntu's sources at a mirror, or back at Ubuntu's archive."""

import re
from dataclasses import dataclass
from typing import Any

from provision import remote
from provision.downloads.logins import UrlLogin, without_login
from provision.downloads.session import Session
from provision.facts.apt_sources import replace_urls, urls_in_lines
from provision.model.change import Change
from provision.remote.kept import copy_name
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.files.edited_file import EditedFile
from provision.resources.files.mirror_marks import bare_address, preset_addresses
from provision.resources.files.private_file import with_apt_login
from provision.resources.state import State
from provision.transport.calls import Call

_UBUNTU_ARCHIVE = "http://archive.ubuntu.com/ubuntu"
# Also matches a country's archive, such as http://de.archive.ubuntu.com/ubuntu/.
_ANY_UBUNTU_ARCHIVE = re.compile(r"https?://(?:[\w.-]+\.)?archive\.ubuntu\.com/ubuntu/?")
_SOURCES_FILES = ("/etc/apt/sources.list", "/etc/apt/sources.list.d/ubuntu.sources")
# The comment that `_mark` writes. It lets a later run tell our mirror from one that a person chose.
_MARK = re.compile(r"(?m)^# provision wrote the mirror (\S+)(?: in place of (\S+))?\n")


def _mark(mirror: str, original: str) -> str:
    if original == _UBUNTU_ARCHIVE:
        return f"# provision wrote the mirror {mirror}\n"
    return f"# provision wrote the mirror {mirror} in place of {original}\n"


def _mirrors_written_since(kept_copy: str, text: str) -> dict[str, str]:
    """Return the addresses that stand where a copy, kept from before an apply's edit, has Ubuntu's own.

    Each comes with the address that it replaced.
    """
    originals = {}
    for url, rest_of_line in urls_in_lines(kept_copy):
        if _ANY_UBUNTU_ARCHIVE.fullmatch(url):
            originals[rest_of_line] = url.rstrip("/")
    mirrors = {}
    for url, rest_of_line in urls_in_lines(text):
        if url not in kept_copy and rest_of_line in originals:
            mirrors[bare_address(url)] = originals[rest_of_line]
    return mirrors


@dataclass(frozen=True, kw_only=True)
class UbuntuSources(EditedFile):
    """One file of sources. An address that someone else chose stays, unless it is one of the presets'."""

    url: str | None  # the mirror, or None for Ubuntu's archive

    def source_urls(self) -> list[str]:
        return [self.url] if self.url else []

    @property
    def _kept_copies(self) -> Call[Any]:
        """Reads the copies of the file that earlier applies have kept for a rollback."""
        return Call(remote.files.find, patterns=[f"/var/lib/provision/kept/*/{copy_name(self.path)}"], content=1 << 20)

    def reads(self) -> list[Call[Any]]:
        return [self.file_read, self._kept_copies]

    def _replaceable_mirrors(self, text: str, kept_copies: list[str]) -> dict[str, str]:
        """Return the mirrors that this task may replace, each with the address of Ubuntu's that it stands for."""
        mirrors = {}
        # Only an inventory that names a mirror has a say over an address with no mark.
        if self.url:
            for preset in preset_addresses("apt"):
                mirrors[preset] = _UBUNTU_ARCHIVE
            if UrlLogin.of(self.url):  # the file may still have this very address with the password in it
                mirrors[bare_address(self.url)] = _UBUNTU_ARCHIVE
            for kept_copy in kept_copies:
                mirrors.update(_mirrors_written_since(kept_copy, text))
        for mirror, original in _MARK.findall(text):
            mirrors[mirror] = original or _UBUNTU_ARCHIVE
        return mirrors

    def _with_wanted_address(self, text: str, replaceable: dict[str, str]) -> str:
        """Return the text with Ubuntu's addresses, and the replaceable mirrors, turned into the wanted address."""
        mirror = None
        if self.url and bare_address(self.url) != _UBUNTU_ARCHIVE:
            mirror = bare_address(self.url)
        originals = []

        def replacement_for(url: str) -> str:
            if _ANY_UBUNTU_ARCHIVE.fullmatch(url):
                original = url.rstrip("/")
            elif bare_address(url) in replaceable:
                original = replaceable[bare_address(url)]
            else:
                return url
            originals.append(original)
            last_slash = "/" if url.endswith("/") else ""
            return (mirror or original) + last_slash

        unmarked = _MARK.sub("", text)
        edited = replace_urls(unmarked, replacement_for)
        if edited == unmarked:
            return text
        if mirror:
            return _mark(mirror, originals[0]) + edited
        return edited

    def change(self, state: State) -> Change | None:
        file = state.file(self.file_read)
        if not file.exists:
            return None
        text = self.editable(file)
        kept_copies = [copy.text for copy in state.matches(self._kept_copies)]
        replaceable = self._replaceable_mirrors(text, kept_copies)
        return self.text_change(file, self._with_wanted_address(text, replaceable))

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        url = without_login(self.url or "http://archive.ubuntu.com")
        state.apt.try_source(session, state.files_after(change), url)
        return change


@dataclass(frozen=True, kw_only=True)
class AptMirror(Resource):
    """Points the host's archive.ubuntu.com sources at a mirror, or back. Security updates still come from Ubuntu."""

    url: str | None = arg(
        "name", "The mirror's copy of /ubuntu. Without it, a mirror that this task wrote earlier is taken out", None
    )

    def expand(self) -> list[Resource]:
        files: list[Resource] = [UbuntuSources(origin=self.origin, path=path, url=self.url) for path in _SOURCES_FILES]
        return with_apt_login(self.origin, "ubuntu-mirror", self.url, files)


TASK = AptMirror
