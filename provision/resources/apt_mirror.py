import re
from dataclasses import dataclass

from provision.model.change import Change
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.edited_file import EditedFile
from provision.resources.state import State
from provision.transport.session import Session

_SOURCES = ("/etc/apt/sources.list", "/etc/apt/sources.list.d/ubuntu.sources")
_OFFICIAL = re.compile(r"(?m)^([^#\n]*?)https?://(?:[\w.-]+\.)?archive\.ubuntu\.com/ubuntu(?=[/\s])")


@dataclass(frozen=True, kw_only=True)
class _Sources(EditedFile):
    url: str

    def if_missing(self) -> str:
        return "skip"

    def edit(self, text: str) -> str:
        return _OFFICIAL.sub(lambda line: line[1] + self.url.rstrip("/"), text)

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        state.apt.try_source(session, state.files_after(change), self.url)
        return change


@dataclass(frozen=True, kw_only=True)
class AptMirror(Resource):
    """Points the host's archive.ubuntu.com sources at a mirror. Security updates stay with Ubuntu."""

    url: str = arg("name", "The mirror's copy of /ubuntu")

    def expand(self) -> list[Resource]:
        return [_Sources(origin=self.origin, path=path, url=self.url) for path in _SOURCES]
