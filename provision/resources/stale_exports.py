import re
from dataclasses import dataclass

from provision.resources.arguments import arg
from provision.resources.edited_file import EditedFile, split_lines

_EXPORT = re.compile(r"(\s*)(export +(CUDA_(?:HOME|PATH|ROOT)|PATH|LD_LIBRARY_PATH)=(\S+) *(?:#.*)?\s*)")
_TOOLKIT = re.compile(r"/usr/local/cuda-(\d+\.\d+)[\w/.-]*")
_FUNCTION = re.compile(r"(\s*)(?:function +[\w:.-]+|[\w:.-]+ *\( *\))")
_HERE_DOCUMENT = re.compile(r"[^#]*(?<!<)<<-? *[\\\"']?(\w+)")


def _end_of_passage(line: str) -> str | None:
    """If the line opens text that is not run at start-up: a pattern for the line that closes it."""
    if found := _HERE_DOCUMENT.match(line):
        return rf"\s*{found[1]}\s*$"
    found = _FUNCTION.match(line)
    return rf"{found[1]}[}})]" if found and not re.search(r"[;\s]\}\s*(#.*)?$", line) else None


@dataclass(frozen=True, kw_only=True)
class StaleExports(EditedFile):
    """Disables a start-up file's exports of another toolkit. Functions, and lines that do more, are left."""

    toolkit: str = arg("name", "The version that may stay")

    def if_missing(self) -> str:
        return "skip"

    def _line(self, line: str) -> str:
        found = _EXPORT.fullmatch(line)
        if not found or not set(_TOOLKIT.findall(found[4])) - {self.toolkit}:
            return line
        if re.sub(rf"\$\{{?{found[3]}\b(:[+-])?|[\"':}}]", "", _TOOLKIT.sub("", found[4])):
            return line
        return f"{found[1]}: # disabled by provision: {found[2]}"  # `:` keeps an `if` around it whole

    def edit(self, text: str) -> str:
        lines, end = list[str](), None
        for line in split_lines(text):
            lines.append(line if end else self._line(line))
            end = (None if re.match(end, line) else end) if end else _end_of_passage(line)
        return "".join(lines)
