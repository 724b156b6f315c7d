"""The base classes and helpers of the tasks that edit part of a text file."""

import io
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from provision.facts.files import FileInfo
from provision.model.change import Change
from provision.model.errors import HostError
from provision.model.patterns import Pattern, SlowPattern
from provision.resources.arguments import arg
from provision.resources.files.attributes import EDIT_LIMIT, IdleFileOptions, WritesFile
from provision.resources.files.registered import attribute_values, backup_values
from provision.resources.state import NotYet, State
from provision.transport.calls import Call


def split_lines(text: str) -> list[str]:
    """Return the lines with their endings. Unlike `str.splitlines`, only a newline ends a line."""
    return io.StringIO(text, newline="\n").readlines()


def matching_lines(pattern: str, lines: list[str]) -> dict[int, re.Match[str]]:
    """Return the matches of a user's regular expression, by the index of their line."""
    try:
        return Pattern(pattern).search_lines(lines)
    except SlowPattern as error:
        raise HostError(str(error), hint=error.hint) from None


def with_lines_inserted(lines: list[str], position: int, new: list[str]) -> list[str]:
    """Return the lines with new ones at this index. The line before them gets an ending if it has none."""
    before = lines[:position]
    if new and before and not before[-1].endswith("\n"):
        before[-1] += "\n"
    return [*before, *new, *lines[position:]]


@dataclass(frozen=True, kw_only=True)
class EditedFile(WritesFile):
    """A task that makes a file's new text from its old text. A subclass defines `edit`."""

    hint_if_missing: ClassVar[str] = "set `create: true`"
    path: str = arg("path", "The file on the host. A link is followed, and stays a link", aliases=("dest", "name"))

    @property
    def target_path(self) -> str | None:
        return self.path

    @property
    def file_read(self) -> Call[Any]:
        return self.describe(self.path, follow=True, content=EDIT_LIMIT)

    def reads(self) -> list[Call[Any]]:
        return [self.file_read]

    def edit(self, text: str) -> str:
        """Return the text that the file should have, given the text that it has."""
        raise NotImplementedError

    def if_missing(self) -> str:
        """Return what to do if the file does not exist: `create`, `skip` or `fail`."""
        return "create"

    @property
    def only_tidies_up(self) -> bool:
        return self.if_missing() == "skip"

    def change(self, state: State) -> Change | None:
        info = state.file(self.file_read)
        if not info.exists and self.if_missing() == "skip":
            return None
        if not info.exists and self.if_missing() == "fail":
            raise NotYet(f"{info.path} does not exist", hint=self.hint_if_missing)
        return self.edit_change(info)

    def edit_change(self, info: FileInfo) -> Change | None:
        return self.text_change(info, self.edit(self.editable(info)), make_folder=not info.exists)


@dataclass(frozen=True, kw_only=True)
class UsersEdit(IdleFileOptions, EditedFile):
    """An edit that a role asks for with one of Ansible's tasks."""

    path: str = arg(
        "any_path", "The file on the host. A link is followed, and stays a link", aliases=("dest", "destfile", "name")
    )
    encoding: str = arg("encoding", "The file's encoding", "utf-8")

    def edit_change(self, info: FileInfo) -> Change | None:
        self.editable(info)  # which refuses a folder, or a file that was too large to read
        content = info.content or b""
        try:
            text = content.decode(self.encoding, errors="surrogateescape")
            edited = self.edit(text)
            if edited != text:
                content = edited.encode(self.encoding, errors="surrogateescape")
        except UnicodeError as error:
            message = f"{info.path} cannot be edited as {self.encoding}: {getattr(error, 'reason', error)}"
            raise HostError(message, hint="correct `encoding`") from None
        return self.content_change(info, content, make_folder=not info.exists)

    def returned(self, state: State) -> Mapping[str, Any]:
        info = state.file(self.file_read)
        backup = backup_values(state, info)
        # `lineinfile` has always called it `backup`.
        return {**attribute_values(info), **backup, "backup": backup.get("backup_file", ""), "path": info.path}


@dataclass(frozen=True, kw_only=True)
class PlacedText(UsersEdit):
    """A task that adds or removes some text, and lets the user say where in the file it goes."""

    state: str = arg("name", "Whether the text should be there", "present", choices=("present", "absent"))
    insertafter: str | None = arg("regex", "New text goes after the last line that matches. EOF means the end", None)
    insertbefore: str | None = arg(
        "regex", "New text goes before the last line that matches. BOF means the start", None
    )
    create: bool = arg("bool", "Make the file if it is missing", False)

    def if_missing(self) -> str:
        if self.state == "absent":
            return "skip"
        return "create" if self.create else "fail"

    def insertion_point(self, lines: list[str], use_first_match: bool = False) -> int:
        """Return the index at which new lines go. That is the end of the file if no line matches."""
        anchor = self.insertbefore or self.insertafter or "EOF"
        if anchor == "BOF":
            return 0
        if anchor == "EOF":
            return len(lines)
        matches = list(matching_lines(anchor, lines))
        if not matches:
            return len(lines)
        index = matches[0] if use_first_match else matches[-1]
        return index if self.insertbefore else index + 1
