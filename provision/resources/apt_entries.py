"""Edits to entries in apt's sources, in either format."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from provision.facts.parsers import source_entries
from provision.model.change import Change
from provision.resources.arguments import arg
from provision.resources.edited_file import EditedFile, split_lines
from provision.resources.state import State
from provision.transport.session import Session


def _edited(path: str, text: str, edit: Callable[[str], str]) -> str:
    return "".join(map(edit, re.split(r"(?<=\n\n)", text) if path.endswith(".sources") else split_lines(text)))


@dataclass(frozen=True, kw_only=True)
class AptSourceOff(EditedFile):
    """Disables a file's entries for one repository, unless they use the right key."""

    url_end: str = arg("name", "How the repository's address ends")
    keyring: str = arg("path", "The right key")

    def if_missing(self) -> str:
        return "skip"

    def edit(self, text: str) -> str:
        def disabled(entry: str) -> str:
            if not any(
                x.url.endswith(self.url_end) and x.keyring != self.keyring for x in source_entries(self.path, entry)
            ):
                return entry
            if self.path.endswith(".sources"):
                return re.sub(r"(?mi)^(?=Types:)", "Enabled: no\n", re.sub(r"(?mi)^Enabled:.*\n", "", entry))
            return f"# disabled by provision, for cuda-keyring's entry: {entry}"

        return _edited(self.path, text, disabled)


@dataclass(frozen=True, kw_only=True)
class AptComponents(EditedFile):
    """Adds components to a file's entries for one release."""

    suite: str = arg("name", "The release's code name")
    components: tuple[str, ...] = arg("names", "Such as contrib and non-free")

    def if_missing(self) -> str:
        return "skip"

    def edit(self, text: str) -> str:
        def completed(found: re.Match[str]) -> str:
            return found[0] + "".join(f" {name}" for name in self.components if name not in found[0].split())

        def with_components(entry: str) -> str:
            is_ours = re.search(rf"\s{re.escape(self.suite)}(-\w+)?\s", entry) and re.search(
                r"/debian(-security)?\b", entry
            )
            lists = r"(?m)^(deb\s[^#\n]*|Components:.*)\bmain\b([ \t]+[\w-]+)*"
            return re.sub(lists, completed, entry) if is_ours else entry

        return _edited(self.path, text, with_components)

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        state.apt.try_source(session, state.files_after(change), f"{self.suite}/non-free")
        return change
