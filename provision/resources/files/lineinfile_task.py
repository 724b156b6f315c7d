"""The `lineinfile` task."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

from provision.downloads.session import Session
from provision.model.change import Change
from provision.model.errors import HostError
from provision.model.patterns import expand
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.files.edited_file import PlacedText, matching_lines, split_lines, with_lines_inserted
from provision.resources.state import State


def _with_newline(line: str) -> str:
    return line if line.endswith("\n") else line + "\n"


def _with_groups_filled_in(line: str, match: re.Match[str]) -> str:
    try:
        return expand(match, line)
    except re.error as error:
        raise HostError(f"`line` does not fit `regexp`: {error}") from None


@dataclass(frozen=True, kw_only=True)
class LineInFile(PlacedText):
    """Adds, replaces or removes one line of a text file."""

    is_in_ansible: ClassVar[bool] = True
    line: str | None = arg("text", "The line", None, aliases=("value",))
    regexp: str | None = arg(
        "regex",
        "The last line that matches is replaced. With `state: absent`, all that match are removed",
        None,
        aliases=("regex",),
    )
    search_string: str | None = arg("text", "Like `regexp`, but plain text", None)
    backrefs: bool = arg("bool", "Let `line` use the groups of `regexp`. If no line matches, nothing changes", False)
    firstmatch: bool = arg("bool", "Use the first line that matches, not the last", False)

    @property
    def _pattern(self) -> str | None:
        """The regular expression that finds the line, if the task gives one in either form."""
        if self.search_string is not None:
            return re.escape(self.search_string)
        return self.regexp

    def expand(self) -> Iterable[Resource]:
        self.exclusive("insertafter", "insertbefore")
        self.exclusive("regexp", "search_string")
        self.check_validate()
        if self.line is None and (self.state == "present" or self._pattern is None):
            raise self.origin.error("the task needs `line`", "add it")
        has_several_lines = "\n" in (self.line or "").rstrip("\n")
        if has_several_lines and self._pattern is None:
            raise self.origin.error("`line` has several lines, so it would be added on every run", "use `blockinfile`")
        if self.backrefs and self.regexp is None:
            raise self.origin.error("`backrefs` needs `regexp`", "add it")
        return [self]

    def _equal_lines(self, lines: list[str]) -> list[int]:
        """Return the indexes of the lines that are `line`, whatever their ending."""
        wanted = (self.line or "").rstrip("\n")
        # The first test is the quicker one, and a loop does this for every line once for each item.
        return [index for index, line in enumerate(lines) if wanted in line and line.rstrip("\r\n") == wanted]

    def _without_the_line(self, lines: list[str]) -> list[str]:
        if self._pattern is None:
            equal_lines = set(self._equal_lines(lines))
            return [line for index, line in enumerate(lines) if index not in equal_lines]
        matches = matching_lines(self._pattern, lines)
        return [line for index, line in enumerate(lines) if index not in matches]

    def _with_the_line(self, lines: list[str]) -> list[str]:
        wanted = self.line or ""
        matches = {} if self._pattern is None else matching_lines(self._pattern, lines)
        equal_lines = self._equal_lines(lines)
        if matches:
            index = min(matches) if self.firstmatch else max(matches)
            if self.backrefs:
                wanted = _with_groups_filled_in(wanted, matches[index])
        elif equal_lines:
            index = equal_lines[-1]
        elif self.backrefs:
            return lines
        else:
            position = self.insertion_point(lines, use_first_match=self.firstmatch)
            return with_lines_inserted(lines, position, [_with_newline(wanted)])
        return [*lines[:index], _with_newline(wanted), *lines[index + 1 :]]

    def edit(self, text: str) -> str:
        lines = split_lines(text)
        if self.state == "absent":
            return "".join(self._without_the_line(lines))
        return "".join(self._with_the_line(lines))

    def remaining(self, session: Session, state: State) -> Change | None:
        if self.backrefs or self._pattern:
            # Some edits never settle, as when `regexp` matches several lines but not `line`.
            return self.attribute_change(state.file(self.file_read))
        return self.change(state)


TASK = LineInFile
