"""Reads the `export` lines of a shell's file without running it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from provision.model.exports import REFERENCE

_EXPORT = re.compile(r"export\s+(?P<assignments>[A-Za-z_]\w*=.*)")
# An export that is only a part of its line, such as `[ -d /data ] && export DATA=/data`.
_EXPORT_IN_A_LINE = re.compile(r"(?:^|[;&|]|\bthen)\s*(?:export|declare -x)\s+([A-Za-z_]\w*)")
_UNSET = re.compile(r"unset(?: -v)?(?P<names>(?: +\w+)+) *(#.*)?")
_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-?\s*['"]?(?P<end>[A-Za-z_]\w*)""")
# The line in which provision adds a folder to a list once.
_OUR_GUARDED_EXPORT = re.compile(r"case .* \*\) (?P<export>export .*) ;; esac")
# `NAME=word`. The word ends at a space or an operator outside quotes, and at an escape or a backtick.
_ASSIGNMENT = re.compile(r"""\s*(?P<name>[A-Za-z_]\w*)=(?P<word>(?:'[^']*'|"[^"\\`]*"|[^\s'";&|<>()\\`])*)""")
_QUOTED_OR_BARE = re.compile(r"""'(?P<single>[^']*)'|"(?P<double>[^"]*)"|(?P<bare>[^'"]+)""")
# The `; export` in `export A=1; export B=2`.
_NEXT_EXPORT = re.compile(r"\s*(?:;|&&)\s*export(?=\s+[A-Za-z_]\w*=)")
_END_OF_COMMAND = re.compile(r"\s*;?\s*(#.*)?")
# `${PATH:+:$PATH}` and `${PATH:+$PATH:}`, which only keep a stray `:` out of an empty list.
_IF_SET = re.compile(r"\$\{(?P<name>\w+):\+(?P<before>:?)\$\{?(?P=name)\}?(?P<after>:?)\}")
_BLOCK_START = re.compile(r"(?:^|[;&|]\s*)(?:if|case|for|while|until)\s|\{$")
_BLOCK_END = re.compile(r"(?:^|;\s*)(?:fi|esac|done|\})(?=\s|;|$)")


@dataclass(frozen=True)
class Export:
    name: str
    value: str | None  # as `shell_exports` would have it, or None if only running the line would tell
    is_conditional: bool = False
    is_unset: bool = False  # the line takes an earlier export back


def _value_of(word: str) -> str | None:
    value = ""
    for part in _QUOTED_OR_BARE.finditer(word):
        if part["single"] is not None:
            if REFERENCE.search(part["single"]):  # the inventory would take it for a reference
                return None
            value += part["single"]
            continue
        text = _IF_SET.sub(r"\g<before>${\g<name>}\g<after>", part["double"] or part["bare"] or "")
        if "$" in REFERENCE.sub("", text):
            return None
        # Braces keep a reference apart from the text of the next part.
        value += REFERENCE.sub(r"${\g<name>}", text)
    return re.sub(r"\$\{(\w+)\}(?!\w)", r"$\1", value)


def _exports_in_line(assignments: str, is_conditional: bool) -> list[Export]:
    exports = []
    position = 0
    while found := _ASSIGNMENT.match(assignments, position):
        exports.append(Export(found["name"], _value_of(found["word"]), is_conditional))
        position = found.end()
        if another := _NEXT_EXPORT.match(assignments, position):
            position = another.end()
    if not _END_OF_COMMAND.fullmatch(assignments, position):
        exports[-1] = Export(exports[-1].name, None, is_conditional)
        exports += [Export(name, None, is_conditional) for name in _EXPORT_IN_A_LINE.findall(assignments, position)]
    return exports


def _command_lines(text: str) -> Iterator[str]:
    """Yield the lines that are neither comments nor the text of a here-document."""
    end = None
    for line in map(str.strip, text.splitlines()):
        if end is not None:
            end = None if line == end else end
        elif not line.startswith("#"):
            yield line
            if start := _HERE_DOCUMENT.search(line):
                end = start["end"]


def exports_in(text: str) -> list[Export]:
    exports = []
    depth = 0
    for line in _command_lines(text):
        if guarded := _OUR_GUARDED_EXPORT.fullmatch(line):
            line = guarded["export"]
        if export := _EXPORT.fullmatch(line):
            exports += _exports_in_line(export["assignments"], is_conditional=depth > 0)
        elif unset := _UNSET.fullmatch(line):
            exports += [Export(name, None, is_unset=True) for name in unset["names"].split() if depth == 0]
        else:
            exports += [Export(name, None, is_conditional=True) for name in _EXPORT_IN_A_LINE.findall(line)]
            depth = max(depth + len(_BLOCK_START.findall(line)) - len(_BLOCK_END.findall(line)), 0)
    return exports
