"""Turns a variable of `shell_exports` into lines for a POSIX shell.

A value is text, except for a leading `~/` and references such as `$HOME`. Nothing in it is ever run.
"""

import re
import shlex

from provision.model.settings import ShellExport

VARIABLE_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
# Matches `$HOME` and `${HOME}`.
REFERENCE = re.compile(r"\$(?P<brace>\{)?(?P<name>[A-Za-z_]\w*)(?(brace)\})", re.ASCII)


def _as_word(text: str) -> str:
    """Return the text as one word of the shell's, in which only the references are filled in."""
    if text == "~" or text.startswith("~/"):
        text = "${HOME}" + text[1:]
    word = ""
    position = 0
    for reference in REFERENCE.finditer(text):
        if reference.start() > position:
            word += shlex.quote(text[position : reference.start()])
        word += f'"${reference["name"]}"'
        position = reference.end()
    if position < len(text) or not word:
        word += shlex.quote(text[position:])
    return word


def added_folders(export: ShellExport) -> tuple[list[str], list[str]] | None:
    """Return what a value such as `~/bin:$PATH` puts before and after the variable's own, or None for another value."""
    parts = export.value.split(":")
    for index, part in enumerate(parts):
        if part in (f"${export.name}", f"${{{export.name}}}"):
            return parts[:index], parts[index + 1 :]
    return None


def shell_lines(export: ShellExport) -> list[str]:
    """Return the lines that set the variable. A shell inside another reads them again, so no folder is added twice."""
    name = export.name
    added = added_folders(export)
    if added is None:
        return [f"export {name}={_as_word(export.value)}"]

    before, after = added
    values = [(word, f'{word}"${{{name}:+:${name}}}"') for word in map(_as_word, reversed(before))]
    values += [(word, f'"${{{name}:+${name}:}}"{word}') for word in map(_as_word, after)]
    return [f'case ":${{{name}-}}:" in *:{word}:*) ;; *) export {name}={value} ;; esac' for word, value in values]
