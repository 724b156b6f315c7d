import re
from dataclasses import dataclass

from provision.resources.arguments import arg
from provision.resources.edited_file import EditedFile, split_lines

_EXPORT = re.compile(r"(\s*)(export +(?:CUDA_(?:HOME|PATH|ROOT)|PATH|LD_LIBRARY_PATH)=(\S+) *(?:#.*)?\s*)")
_TOOLKIT = re.compile(r"/usr/local/cuda-(\d+\.\d+)[\w/.-]*")


@dataclass(frozen=True, kw_only=True)
class StaleExports(EditedFile):
    """Disables a start-up file's exports of another toolkit. A line that does anything more is left."""

    toolkit: str = arg("name", "The version that may stay")

    def if_missing(self) -> str:
        return "skip"

    def _line(self, line: str) -> str:
        found = _EXPORT.fullmatch(line)
        others = set(_TOOLKIT.findall(found[3])) - {self.toolkit} if found else set()
        if not found or not others or re.sub(r"\$\{?\w+(:[+-])?|[\"':}]", "", _TOOLKIT.sub("", found[3])):
            return line
        return f"{found[1]}: # disabled by provision: {found[2]}"  # `:` keeps an `if` around it whole

    def edit(self, text: str) -> str:
        return "".join(map(self._line, split_lines(text)))
