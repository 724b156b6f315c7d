"""The `apt_source_off` task: disables a repository's entries that name the wrong key.

Two entries for one repository with different keys would stop every apt command.
"""

import re
from dataclasses import dataclass

from provision.facts.apt_sources import Entry, has_stanzas, parse_sources
from provision.resources.arguments import arg
from provision.resources.files.edited_file import EditedFile

_ENABLED_FIELD = re.compile(r"(?mi)^Enabled:.*\n")
_BEFORE_TYPES_FIELD = re.compile(r"(?mi)^(?=Types:)")


@dataclass(frozen=True, kw_only=True)
class AptSourceOff(EditedFile):
    """Disables the entries that a sources file has for one repository, unless they use the right keyring."""

    url_end: str = arg("name", "The end of the repository's address")
    keyring: str | None = arg(
        "path", "The keyring that an entry must name to stay enabled. Without it, none does", None
    )

    def if_missing(self) -> str:
        return "skip"

    def _must_be_disabled(self, entry: Entry) -> bool:
        is_for_repository = any(url.endswith(self.url_end) for url in entry.web_urls)
        may_stay = self.keyring is not None and entry.keyring == self.keyring
        return entry.is_enabled and is_for_repository and not may_stay

    def _disabled_text(self, entry: Entry) -> str:
        if has_stanzas(self.path):
            without_field = _ENABLED_FIELD.sub("", entry.text)
            return _BEFORE_TYPES_FIELD.sub("Enabled: no\n", without_field)
        reason = "for cuda-keyring's entry" if self.keyring else "since it would replace Ubuntu's driver"
        return f"# disabled by provision, {reason}: {entry.text}"

    def edit(self, text: str) -> str:
        edited = []
        for entry in parse_sources(self.path, text):
            if self._must_be_disabled(entry):
                edited.append(self._disabled_text(entry))
            else:
                edited.append(entry.text)
        return "".join(edited)


TASK = AptSourceOff
