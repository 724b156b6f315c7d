from collections.abc import Iterable
from dataclasses import dataclass

from provision.model.errors import HostError
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.edited_file import PlacedText, inserted, split_lines


@dataclass(frozen=True, kw_only=True)
class BlockInFile(PlacedText):
    """Lines between two marker lines."""

    block: str = arg("text", "The lines. If empty, the block is removed", "", aliases=("content",))
    marker: str = arg("text", "The marker line, with {mark} in it", "# {mark} ANSIBLE MANAGED BLOCK")
    marker_begin: str = arg("text", "{mark} in the opening line", "BEGIN")
    marker_end: str = arg("text", "{mark} in the closing line", "END")

    @property
    def _markers(self) -> list[str]:
        return [self.marker.replace("{mark}", mark) for mark in (self.marker_begin, self.marker_end)]

    def expand(self) -> Iterable[Resource]:
        self.exclusive("insertafter", "insertbefore")
        self.check_validate()
        if len(set(self._markers)) == 1 or "\n" in self.marker:
            raise self.origin.error("the block's two markers must be different lines", "put {mark} in `marker`")
        return [self]

    def edit(self, text: str) -> str:
        lines = split_lines(text)
        opening, closing = ([i for i, line in enumerate(lines) if line.rstrip("\r\n") == m] for m in self._markers)
        body = self.block.removesuffix("\n")
        wanted = self.block and self.state == "present"
        new = [f"{line}\n" for line in (self._markers[0], body, self._markers[1])] if wanted else []
        if not opening and not closing:
            return "".join(inserted(lines, self.position(lines), new))
        if len(opening) != len(closing) or opening[-1] > closing[-1]:
            # Guessing where the block ends could delete the user's own lines.
            hint = f"restore or remove the lines `{self._markers[0]}` and `{self._markers[1]}`"
            raise HostError(f"the block's markers in {self.path} do not pair up", hint=hint)
        return "".join([*lines[: opening[-1]], *new, *lines[closing[-1] + 1 :]])
