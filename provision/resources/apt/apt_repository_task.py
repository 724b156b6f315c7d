"""The `apt_repository` task."""

import json
import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from provision.downloads.session import Session
from provision.downloads.staging import read_page
from provision.facts.apt_sources import has_password, has_stanzas, parse_sources
from provision.facts.files import FileInfo
from provision.facts.gather import APT_SOURCES
from provision.facts.parsers import shell_assignments
from provision.model.change import Change, Outcome
from provision.model.errors import HostError, Unreachable
from provision.resources.apt.trusted_keys import (
    UBUNTUS_KEYSERVER,
    VALIDATE_CERTS,
    Keyrings,
    fetch_key_by_id,
    url_on_keyserver,
)
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.file_edits import (
    EditsFiles,
    FileEdit,
    change_of,
    edits_in,
    files_found,
    read_file,
    read_files,
    with_content,
)
from provision.resources.files.edited_file import split_lines, with_lines_inserted
from provision.resources.modes import apply_mode
from provision.resources.state import State
from provision.transport.calls import Call

_FOLDER = "/etc/apt/sources.list.d"
_ALL_SOURCES = read_files(*APT_SOURCES)
_OS_RELEASE = read_file("/etc/os-release")
_PPA = re.compile(r"ppa:(?P<owner>[\w.+-]+)(/(?P<name>[\w.+-]+))?")
_ENTRY = re.compile(r"deb(-src)? (\[[^\]]*\] ?)?(?P<url>\w[\w+.-]*:\S+) \S.*")
_PPA_SITES = ("https://ppa.launchpadcontent.net", "http://ppa.launchpadcontent.net", "http://ppa.launchpad.net")
_LAUNCHPAD = "https://api.launchpad.net/1.0"
_RETRIED = "Has no effect, since downloads are retried anyway"


def _entry_in(line: str) -> str:
    """Return a line without its comment, and with single spaces."""
    return " ".join(line.partition("#")[0].split())


def _entry_commented_out_in(line: str) -> str:
    return _entry_in(line.lstrip()[1:]) if line.lstrip().startswith("#") else ""


@dataclass(frozen=True, kw_only=True)
class AptRepository(EditsFiles):
    """Adds a line to apt's sources, or removes it. A repository that apt cannot read is not left there."""

    is_in_ansible = True
    repo: str = arg("text", "The line, as in `deb URL SUITE COMPONENT`, or `ppa:OWNER/NAME`")
    state: str = arg("name", "Whether it should be there", "present", choices=("present", "absent"))
    filename: str | None = arg("name", "Its file's name, without .list. By default that is made from the address", None)
    mode: str | None = arg("mode", "The mode of its file. By default 0644, or 0600 if the address has a password", None)
    codename: str | None = arg("name", "The release to take a PPA for. By default, the host's", None)
    update_cache: bool = arg("bool", "Refresh the lists, and so check the repository", True, ("update-cache",))
    update_cache_retries: int = arg("number", _RETRIED, 5)
    update_cache_retry_max_delay: int = arg("number", _RETRIED, 12)
    install_python_apt: bool = arg("bool", "Has no effect, since python3-apt is not needed", True)
    validate_certs: bool = arg("bool", VALIDATE_CERTS, True)

    @property
    def subject(self) -> str:
        return self._entry

    def expand(self) -> Iterable[Resource]:
        if "\n" in self.repo.strip() or not (self.ppa or _ENTRY.fullmatch(self._entry)):
            hint = "write one line such as `deb https://example.org/apt stable main`, or `ppa:OWNER/NAME`"
            raise self.origin.error(f"`{self.repo.strip()}` is not a repository", hint)
        if self.ppa and self.state == "present":
            return [_PpaKey(origin=self.origin, repository=self), self]
        return [self]

    @property
    def _entry(self) -> str:
        return _entry_in(self.repo)

    @property
    def ppa(self) -> tuple[str, str] | None:
        """The owner and the name, if it is a PPA."""
        found = _PPA.fullmatch(self._entry)
        return (found["owner"], found["name"] or "ppa") if found else None

    @property
    def _url(self) -> str:
        if self.ppa:
            return f"{_PPA_SITES[0]}/{'/'.join(self.ppa)}/ubuntu"
        found = _ENTRY.fullmatch(self._entry)
        assert found
        return found["url"]

    def source_urls(self) -> list[str]:
        return [self._url] if self.state == "present" and self._url.startswith("http") else []

    def reads(self) -> list[Call[Any]]:
        return [_ALL_SOURCES, _OS_RELEASE]

    def _codename(self, state: State) -> str:
        return self.codename or shell_assignments(state.file(_OS_RELEASE).text).get("VERSION_CODENAME", "")

    def _spellings(self, state: State) -> list[str]:
        """Return the line to write, and then any others that mean the same."""
        if not self.ppa:
            return [self._entry]
        return [f"deb {site}/{'/'.join(self.ppa)}/ubuntu {self._codename(state)} main" for site in _PPA_SITES]

    def _path(self, state: State) -> str:
        """Return the file for a new line, under the name that Ansible gives it."""
        if self.filename:
            return posixpath.join(_FOLDER, f"{self.filename}.list")
        source = f"{self.repo}_{self._codename(state)}" if self.ppa else re.sub(r"\w+://", "", self._url)
        words = re.findall(r"[a-zA-Z0-9]+", source.split("@", 1)[-1])
        return f"{_FOLDER}/{'_'.join(words)}.list"

    def _lists(self, state: State) -> list[FileInfo]:
        return [file for file in files_found(state, _ALL_SOURCES) if not has_stanzas(file.path)]

    def _files_with_ppa(self, state: State) -> list[FileInfo]:
        """add-apt-repository writes a PPA in another form. A second entry beside that would stop every apt command."""
        urls = {spelling.split()[1] for spelling in self._spellings(state)} if self.ppa else set()
        files = []
        for file in files_found(state, _ALL_SOURCES):
            entries = [entry for entry in parse_sources(file.path, file.text) if entry.is_enabled]
            if any(urls.intersection(entry.urls) and self._codename(state) in entry.suites for entry in entries):
                files.append(file)
        return files

    def is_listed(self, state: State) -> bool:
        for file in self._lists(state):
            if self._entry in map(_entry_in, split_lines(file.text)):
                return True
        return bool(self._files_with_ppa(state))

    def _addition(self, state: State) -> FileEdit:
        entry = self._spellings(state)[0]
        for file in self._lists(state):
            lines = split_lines(file.text)
            for index, line in enumerate(lines):
                if _entry_commented_out_in(line) == entry:
                    lines[index] = line.lstrip("# \t")
                    return FileEdit.to_text(file, "".join(lines))

        path = self._path(state)
        file = with_content(next((file for file in self._lists(state) if file.path == path), FileInfo(path)))
        lines = split_lines(file.text)
        mode = None
        if self.mode:
            mode = apply_mode(self.mode, file.mode if file.exists else 0o644, False)
        elif has_password(self._url):
            mode = 0o600
        return FileEdit.to_text(file, "".join(with_lines_inserted(lines, len(lines), [entry + "\n"])), mode)

    def _removals(self, state: State) -> list[FileEdit]:
        spellings = self._spellings(state)
        edits = []
        for file in self._lists(state):
            text = "".join(line for line in split_lines(file.text) if _entry_in(line) not in spellings)
            if text != file.text:
                edits.append(FileEdit.to_text(file, text) if text else FileEdit(file, None))
        edited = {edit.found.path for edit in edits}
        for file in self._files_with_ppa(state):
            if file.path not in edited:
                hint = f"run `add-apt-repository --remove {self.repo}` on the host, or remove the file with `file`"
                raise HostError(f"{file.path} has {self.repo} in a form that this task does not edit", hint=hint)
        return edits

    def change(self, state: State) -> Change | None:
        if self.state == "absent":
            return change_of(self._removals(state))
        if self.is_listed(state):
            return None
        return change_of([self._addition(state)])

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        if self.state == "present" and self.update_cache and not state.opaque:
            files = state.files | {edit.found.path: edit.outcome for edit in edits_in(change)}
            try:
                state.apt.try_source(session, files, self._url)
            except Unreachable:
                raise
            except HostError:
                if not state.uncertain:  # otherwise a package may yet bring its key, or a certificate
                    raise
                change = replace(change, provisional=True, unknown="whether apt can read it")
        return super().preview(session, state, change)

    def predict(self, state: State, change: Change) -> None:
        super().predict(state, change)
        if change.unknown:
            state.sources_unknown = True

    def apply(self, session: Session, state: State, change: Change) -> Outcome:
        super().apply(session, state, change)
        if self.update_cache:
            state.apt.refresh(session, {})
            errors = state.apt.errors_about(self._url)
            if errors and self.state == "present":
                self.take_back(session, change)
                hint = "check the line, and add its key in an earlier task"
                raise HostError(f"apt cannot read {self._url}, so it was taken out again", errors, hint)
        edits = edits_in(change)
        added = [edit.found.path for edit in edits if edit.mark == "+"]
        removed = [edit.found.path for edit in edits if edit.mark == "-"]
        return Outcome({**self.returned(state), "sources_added": added, "sources_removed": removed})

    def returned(self, state: State) -> Mapping[str, Any]:
        return {"repo": self.repo, "state": self.state, "sources_added": [], "sources_removed": []}


@dataclass(frozen=True, kw_only=True)
class _PpaKey(EditsFiles):
    """Has apt trust the key that Launchpad names for a PPA that is about to be added."""

    repository: AptRepository

    @property
    def subject(self) -> str:
        return self.repository.repo

    @property
    def _page(self) -> str:
        assert self.repository.ppa
        owner, name = self.repository.ppa
        return f"{_LAUNCHPAD}/~{owner}/+archive/ubuntu/{name}"

    def source_urls(self) -> list[str]:
        return [self._page, f"https://{UBUNTUS_KEYSERVER}/"]

    def reads(self) -> list[Call[Any]]:
        return [*self.repository.reads(), *Keyrings(None).reads()]

    def change(self, state: State) -> Change | None:
        if self.repository.is_listed(state):
            return None
        return Change("+", f"the key of {self.subject}", actions=("key", self.subject))

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        page = read_page(session, self._page, {"Accept": "application/json"})
        try:
            fingerprint = json.loads(page)["signing_key_fingerprint"].upper()
        except (ValueError, KeyError, TypeError, AttributeError):
            raise HostError(f"Launchpad names no key for {self.subject}", hint="check the PPA's name") from None
        keyrings = Keyrings(None)
        if keyrings.has_valid_key(state, fingerprint):
            return None
        keys = fetch_key_by_id(session, url_on_keyserver(UBUNTUS_KEYSERVER, fingerprint), fingerprint)
        return change_of(keyrings.adding(state, keys), f"trust the key {fingerprint} of {self.subject}")

    def remaining(self, session: Session, state: State) -> Change | None:
        return None  # Launchpad would have to be asked again to tell


TASK = AptRepository
