"""The `stale_exports` task: disables the lines of a shell's start-up file that point at another CUDA toolkit."""

import re
from dataclasses import dataclass

from provision.resources.arguments import arg
from provision.resources.files.edited_file import EditedFile, split_lines

# Matches a whole line such as `export PATH=/usr/local/cuda-11.8/bin:$PATH  # for nvcc`.
_EXPORT = re.compile(
    r"(?P<indent>\s*)"
    r"(?P<command>export +(?P<variable>CUDA_(?:HOME|PATH|ROOT)|PATH|LD_LIBRARY_PATH)=(?P<value>\S+) *(?:#.*)?\s*)"
)
# Matches a path such as /usr/local/cuda-11.8/lib64, and captures the toolkit's version.
_TOOLKIT_PATH = re.compile(r"/usr/local/cuda-(\d+\.\d+)[\w/.-]*")
_QUOTES_AND_SEPARATORS = re.compile(r"""["':}]""")
# Matches `function name` and `name()`.
_FUNCTION_START = re.compile(r"(?P<indent>\s*)(?:function +[\w:.-]+|[\w:.-]+ *\( *\))")
_CLOSING_BRACE_AT_END = re.compile(r"[;\s]\}\s*(#.*)?$")
# Matches `cat <<END` and `cat <<-'END'`, but not `cat <<<text`.
_HERE_DOCUMENT_START = re.compile(r"[^#]*(?<!<)<<-? *[\\\"']?(?P<delimiter>\w+)")


def _end_of_block_opened_by(line: str) -> re.Pattern[str] | None:
    """If the line opens a function or a here document, return a pattern for the line that closes it."""
    here_document = _HERE_DOCUMENT_START.match(line)
    if here_document:
        return re.compile(rf"\s*{here_document['delimiter']}\s*$")
    function = _FUNCTION_START.match(line)
    if function and not _CLOSING_BRACE_AT_END.search(line):
        return re.compile(function["indent"] + r"[})]")
    return None


def _adds_only_toolkits(variable: str, value: str) -> bool:
    """Return whether an exported value has nothing in it but toolkits' paths and the variable's former value."""
    rest = _TOOLKIT_PATH.sub("", value)
    former_value = rf"\$\{{?{variable}\b(:[+-])?"  # $PATH, or the start of ${PATH} or of ${PATH:+...}
    rest = re.sub(former_value, "", rest)
    return not _QUOTES_AND_SEPARATORS.sub("", rest)


@dataclass(frozen=True, kw_only=True)
class StaleExports(EditedFile):
    """Disables a start-up file's exports of another toolkit. It leaves functions, and lines that do anything more."""

    toolkit: str = arg("name", "The version of the toolkit whose exports may stay")

    def if_missing(self) -> str:
        return "skip"

    def _disabled_if_stale(self, line: str) -> str:
        export = _EXPORT.fullmatch(line)
        if not export:
            return line
        names_another_toolkit = any(version != self.toolkit for version in _TOOLKIT_PATH.findall(export["value"]))
        if not names_another_toolkit or not _adds_only_toolkits(export["variable"], export["value"]):
            return line
        # `:` does nothing. Without it, an `if` around this line could be left empty, which is a syntax error.
        return f"{export['indent']}: # disabled by provision: {export['command']}"

    def edit(self, text: str) -> str:
        edited = []
        # This is set inside a function or a here document, whose lines are not run at start-up.
        end_of_block: re.Pattern[str] | None = None
        for line in split_lines(text):
            if end_of_block is None:
                edited.append(self._disabled_if_stale(line))
                end_of_block = _end_of_block_opened_by(line)
            else:
                edited.append(line)
                if end_of_block.match(line):
                    end_of_block = None
        return "".join(edited)


TASK = StaleExports
