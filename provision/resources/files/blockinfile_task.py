"""The `blockinfile` task."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

from provision.model.errors import HostError
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.files.edited_file import PlacedText, split_lines, with_lines_inserted


def _indexes_of(marker: str, lines: list[str]) -> list[int]:
    return [index for index, line in enumerate(lines) if line.rstrip("\r\n") == marker]


@dataclass(frozen=True, kw_only=True)
class BlockInFile(PlacedText):
    """Adds, replaces or removes a block of lines between two marker lines."""

    is_in_ansible: ClassVar[bool] = True
    block: str = arg("text", "The lines. If it is empty, the block is removed", "", aliases=("content",))
    marker: str = arg("text", "The marker line, with {mark} in it", "# {mark} ANSIBLE MANAGED BLOCK")
    marker_begin: str = arg("text", "What {mark} stands for in the opening line", "BEGIN")
    marker_end: str = arg("text", "What {mark} stands for in the closing line", "END")
    prepend_newline: bool = arg("bool", "Have a blank line before the block, unless it starts the file", False)
    append_newline: bool = arg("bool", "Have a blank line after the block, unless it ends the file", False)

    @property
    def _opening_marker(self) -> str:
        return self.marker.replace("{mark}", self.marker_begin)

    @property
    def _closing_marker(self) -> str:
        return self.marker.replace("{mark}", self.marker_end)

    def expand(self) -> Iterable[Resource]:
        self.exclusive("insertafter", "insertbefore")
        self.check_validate()
        if self._opening_marker == self._closing_marker or "\n" in self.marker:
            raise self.origin.error("the block's two markers must be different lines", "put {mark} in `marker`")
        return [self]

    def _wanted_lines(self) -> list[str]:
        """Return the block with its markers, or nothing if it should not be there."""
        if self.state == "absent" or not self.block:
            return []
        body = self.block.removesuffix("\n")
        return [f"{self._opening_marker}\n", f"{body}\n", f"{self._closing_marker}\n"]

    def _with_block(self, before: list[str], after: list[str]) -> str:
        wanted = self._wanted_lines()
        if wanted and self.prepend_newline and before and before[-1] != "\n":
            wanted = ["\n", *wanted]
        if wanted and self.append_newline and after and after[0] != "\n":
            wanted = [*wanted, "\n"]
        return "".join(with_lines_inserted([*before, *after], len(before), wanted))

    def edit(self, text: str) -> str:
        lines = split_lines(text)
        openings = _indexes_of(self._opening_marker, lines)
        closings = _indexes_of(self._closing_marker, lines)
        if not openings and not closings:
            position = self.insertion_point(lines)
            return self._with_block(lines[:position], lines[position:])

        if len(openings) != len(closings) or openings[-1] > closings[-1]:
            # Guessing where the block ends could delete the user's own lines.
            hint = f"restore or remove the lines `{self._opening_marker}` and `{self._closing_marker}`"
            raise HostError(f"the block's markers in {self.path} do not pair up", hint=hint)
        return self._with_block(lines[: openings[-1]], lines[closings[-1] + 1 :])


TASK = BlockInFile
