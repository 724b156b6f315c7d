"""The `apt_components` task: enables components such as `non-free` in Debian's own sources."""

import re
from dataclasses import dataclass

from provision.downloads.session import Session
from provision.facts.apt_sources import Entry, parse_sources
from provision.model.change import Change
from provision.resources.arguments import arg
from provision.resources.files.edited_file import EditedFile
from provision.resources.state import State

# Matches Debian's archive in a URL, and its key in a path such as /usr/share/keyrings/debian-archive-keyring.gpg.
_DEBIAN_ARCHIVE = re.compile(r"/debian(-security)?\b")
# Matches a line of either format up to the end of its list of components, where that list has `main`.
_UP_TO_LAST_COMPONENT = re.compile(r"(?m)^(deb\s[^#\n]*|Components:.*)\bmain\b([ \t]+[\w-]+)*")


@dataclass(frozen=True, kw_only=True)
class AptComponents(EditedFile):
    """Adds components to the entries that a sources file has for one release of Debian."""

    suite: str = arg("name", "The release's code name")
    components: tuple[str, ...] = arg("names", "The components to add, such as contrib and non-free")

    def if_missing(self) -> str:
        return "skip"

    def _is_for_our_release(self, entry: Entry) -> bool:
        # A release's other suites have a suffix, as in bookworm-updates.
        has_suite = any(re.fullmatch(rf"{re.escape(self.suite)}(-\w+)?", suite) for suite in entry.suites)
        is_debians = any(_DEBIAN_ARCHIVE.search(place) for place in (*entry.urls, entry.keyring or ""))
        return has_suite and is_debians

    def _with_missing_components(self, found: re.Match[str]) -> str:
        line = found[0]
        missing = [component for component in self.components if component not in line.split()]
        return " ".join([line, *missing])

    def edit(self, text: str) -> str:
        edited = []
        for entry in parse_sources(self.path, text):
            if self._is_for_our_release(entry):
                edited.append(_UP_TO_LAST_COMPONENT.sub(self._with_missing_components, entry.text))
            else:
                edited.append(entry.text)
        return "".join(edited)

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        state.apt.try_source(session, state.files_after(change), f"{self.suite}/non-free")
        return change


TASK = AptComponents
