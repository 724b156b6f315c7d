import re
from collections.abc import Iterable
from dataclasses import dataclass

from provision.model.change import Change
from provision.model.errors import HostError
from provision.model.patterns import expand
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.edited_file import PlacedText, inserted, matching_lines, split_lines
from provision.resources.state import State
from provision.transport.session import Session


@dataclass(frozen=True, kw_only=True)
class LineInFile(PlacedText):
    """One line of a text file."""

    line: str | None = arg("text", "The line", None, aliases=("value",))
    regexp: str | None = arg("regex", "The last line that matches is replaced, or all are removed", None, ("regex",))
    search_string: str | None = arg("text", "As `regexp`, but plain text", None)
    backrefs: bool = arg("bool", "`line` uses the groups of `regexp`; with no match nothing changes", False)
    firstmatch: bool = arg("bool", "Use the first line that matches, not the last", False)

    def expand(self) -> Iterable[Resource]:
        self.exclusive("insertafter", "insertbefore")
        self.exclusive("regexp", "search_string")
        self.check_validate()
        if self.line is None and (self.state == "present" or self._pattern is None):
            raise self.origin.error("the task needs `line`", "add it")
        if "\n" in (self.line or "").rstrip("\n") and self._pattern is None:
            raise self.origin.error("`line` has several lines, so it would be added on every run", "use `blockinfile`")
        if self.backrefs and self.regexp is None:
            raise self.origin.error("`backrefs` needs `regexp`", "add it")
        return [self]

    @property
    def _pattern(self) -> str | None:
        return self.regexp if self.search_string is None else re.escape(self.search_string)

    def edit(self, text: str) -> str:
        lines, line = split_lines(text), self.line or ""
        exact = [index for index, old in enumerate(lines) if old.rstrip("\r\n") == line.rstrip("\n")]
        found = {} if self._pattern is None else matching_lines(self._pattern, lines)
        if self.state == "absent":
            unwanted = set(exact if self._pattern is None else found)
            return "".join(old for index, old in enumerate(lines) if index not in unwanted)
        index = list(found)[0 if self.firstmatch else -1] if found else exact[-1] if exact else None
        if self.backrefs and index in found:
            try:
                line = expand(found[index], line)
            except re.error as error:
                raise HostError(f"`line` does not fit `regexp`: {error}") from None
        new = line if line.endswith("\n") else line + "\n"
        if index is not None:
            return "".join([*lines[:index], new, *lines[index + 1 :]])
        return text if self.backrefs else "".join(inserted(lines, self.position(lines, self.firstmatch), [new]))

    def remaining(self, session: Session, state: State) -> Change | None:
        # Some edits never settle, as when `regexp` matches several lines but not `line`.
        info = state.file(self.reads()[0])
        return self.attribute_change(info) if self.backrefs or self._pattern else self.change(state)
