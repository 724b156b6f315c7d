import re
from dataclasses import dataclass

from provision.artifacts.logins import UrlLogin, without_login
from provision.model.change import Change
from provision.remote.kept import copy_name
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.edited_file import EditedFile, split_lines
from provision.resources.mirror_marks import plain, preset_addresses
from provision.resources.private_file import with_apt_login
from provision.resources.state import State
from provision.transport.agent import Call, call
from provision.transport.session import Session

OFFICIAL = "http://archive.ubuntu.com/ubuntu"
_SOURCES = ("/etc/apt/sources.list", "/etc/apt/sources.list.d/ubuntu.sources")
_OFFICIAL = re.compile(r"https?://(?:[\w.-]+\.)?archive\.ubuntu\.com/ubuntu/?")
_ADDRESS = re.compile(r"https?://\S+")
_MARK = re.compile(r"(?m)^# provision wrote the mirror (\S+)(?: in place of (\S+))?\n")


def _entries(text: str) -> list[tuple[str, str]]:
    """Return each address that is in use, with its line."""
    lines = [line.partition("#")[0] for line in split_lines(text)]
    return [(address, line) for line in lines for address in _ADDRESS.findall(line)]


def _moved_since(copy: str, text: str) -> dict[str, str]:
    """Return the addresses that stand where a copy, kept from before an apply's edit, has Ubuntu's own."""
    were_official = {}
    for address, line in _entries(copy):
        if _OFFICIAL.fullmatch(address):
            were_official[line.replace(address, "")] = address.rstrip("/")
    moved = {}
    for address, line in _entries(text):
        if address not in copy and line.replace(address, "") in were_official:
            moved[plain(address)] = were_official[line.replace(address, "")]
    return moved


@dataclass(frozen=True, kw_only=True)
class UbuntuSources(EditedFile):
    """One file of sources. An address that someone else chose stays, unless it is one of the presets'."""

    url: str | None

    @property
    def _earlier_copies(self) -> Call:
        return call("find", patterns=[f"/var/lib/provision/kept/*/{copy_name(self.path)}"], content=1 << 20)

    def reads(self) -> list[Call]:
        return [*super().reads(), self._earlier_copies]

    def _ours(self, text: str, earlier: list[str]) -> dict[str, str]:
        """Return the mirrors that may be moved, each with the address of Ubuntu's that it stands for."""
        ours = {}
        if self.url:  # only an inventory that names a mirror has a say over an address with no mark
            ours = dict.fromkeys(preset_addresses("apt"), OFFICIAL)
            if UrlLogin.of(self.url):
                ours[plain(self.url)] = OFFICIAL
            for copy in earlier:
                ours |= _moved_since(copy, text)
        return ours | {mirror: original or OFFICIAL for mirror, original in _MARK.findall(text)}

    def _moved(self, text: str, ours: dict[str, str]) -> str:
        mirror = plain(self.url) if self.url and plain(self.url) != OFFICIAL else None
        originals = []

        def move(found: re.Match[str]) -> str:
            address = found[0]
            original = address.rstrip("/") if _OFFICIAL.fullmatch(address) else ours.get(plain(address))
            if original is None:
                return address
            originals.append(original)
            return (mirror or original) + ("/" if address.endswith("/") else "")

        unmarked, lines = _MARK.sub("", text), []
        for line in split_lines(unmarked):
            entry, sign, comment = line.partition("#")
            lines.append(_ADDRESS.sub(move, entry) + sign + comment)
        if "".join(lines) == unmarked:
            return text
        if mirror:
            replaced = "" if originals[0] == OFFICIAL else f" in place of {originals[0]}"
            lines.insert(0, f"# provision wrote the mirror {mirror}{replaced}\n")
        return "".join(lines)

    def change(self, state: State) -> Change | None:
        info = state.file(self.reads()[0])
        if not info.exists:
            return None
        text, earlier = self.editable(info), [copy.text for copy in state.matches(self._earlier_copies)]
        return self.text_change(info, self._moved(text, self._ours(text, earlier)))

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        state.apt.try_source(session, state.files_after(change), without_login(self.url or "http://archive.ubuntu.com"))
        return change


@dataclass(frozen=True, kw_only=True)
class AptMirror(Resource):
    """Points the host's archive.ubuntu.com sources at a mirror, or back. Security updates stay with Ubuntu."""

    url: str | None = arg(
        "name", "The mirror's copy of /ubuntu. Without it, one that this task wrote is taken out", None
    )

    def expand(self) -> list[Resource]:
        files: list[Resource] = [UbuntuSources(origin=self.origin, path=path, url=self.url) for path in _SOURCES]
        return with_apt_login(self.origin, "ubuntu-mirror", self.url, files)
