"""What the tasks that edit part of a text file share."""

import re
from dataclasses import dataclass

from provision.model.change import Change
from provision.model.errors import HostError
from provision.model.patterns import Pattern, SlowPattern
from provision.resources.arguments import arg
from provision.resources.file_tools import EDIT_LIMIT, WritesFile
from provision.resources.state import NotYet, State
from provision.transport.agent import Call


def split_lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def matching_lines(pattern: str, lines: list[str]) -> dict[int, re.Match[str]]:
    try:
        return Pattern(pattern).search_lines(lines)
    except SlowPattern as error:
        raise HostError(str(error), hint=error.hint) from None


def inserted(lines: list[str], position: int, new: list[str]) -> list[str]:
    before = lines[:position]
    if new and before and not before[-1].endswith("\n"):
        before[-1] += "\n"
    return [*before, *new, *lines[position:]]


@dataclass(frozen=True, kw_only=True)
class EditedFile(WritesFile):
    path: str = arg("path", "The file on the host. A link is followed, and stays a link", aliases=("dest", "name"))

    def edit(self, text: str) -> str:
        raise NotImplementedError

    def if_missing(self) -> str:
        """`create`, `skip` or `fail`."""
        return "create"

    def reads(self) -> list[Call]:
        return [self.describe(self.path, follow=True, content=EDIT_LIMIT)]

    def change(self, state: State) -> Change | None:
        info = state.file(self.reads()[0])
        if not info.exists and self.if_missing() == "skip":
            return None
        if not info.exists and self.if_missing() == "fail":
            raise NotYet(f"{info.path} does not exist", hint="set `create: true`")
        return self.text_change(info, self.edit(self.editable(info)), make_folder=not info.exists)


@dataclass(frozen=True, kw_only=True)
class PlacedText(EditedFile):
    state: str = arg("name", "Whether it should be there", "present", choices=("present", "absent"))
    insertafter: str | None = arg("regex", "New text goes after the last line that matches; or EOF", None)
    insertbefore: str | None = arg("regex", "New text goes before the last line that matches; or BOF", None)
    create: bool = arg("bool", "Make the file if it is missing", False)

    def if_missing(self) -> str:
        return "skip" if self.state == "absent" else "create" if self.create else "fail"

    def position(self, lines: list[str], first: bool = False) -> int:
        anchor = self.insertbefore or self.insertafter or "EOF"
        if anchor == "BOF":
            return 0
        found = [] if anchor == "EOF" else list(matching_lines(anchor, lines))
        return found[0 if first else -1] + (not self.insertbefore) if found else len(lines)
