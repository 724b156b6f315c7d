"""The `plain_exports` task."""

import re
from dataclasses import dataclass, replace
from typing import Any

from provision.model.change import Change
from provision.model.our_files import ACCOUNTS_FOLDER, EXPORTS
from provision.resources.files.attributes import EDIT_LIMIT
from provision.resources.files.edited_file import EditedFile, split_lines
from provision.resources.state import State
from provision.transport.calls import Call

_OUR_BLOCK = re.compile(r"(?ms)^# BEGIN provision\r?\n.*?^# END provision\r?$\n?")
# In env.sh: the conda for an account that has no file of its own.
_FALLBACK_CONDA = re.compile(r"\|\| provision_own=(\S+)")


def _without_our_lines(script: str) -> str:
    """Return a script of ours without its heading, and without the lines that read the account's own file."""
    lines = split_lines(script)
    return "".join(line for line in lines if "provision_own" not in line and not line.startswith("# Written by"))


@dataclass(frozen=True, kw_only=True)
class PlainExports(EditedFile):
    """Replaces provision's block in a start-up file with the lines that it reads, which are then the account's own."""

    lines: str = ""  # filled in from what has been read

    def if_missing(self) -> str:
        return "skip"

    @property
    def _script_reads(self) -> list[Call[Any]]:
        return [self.describe(path, content=EDIT_LIMIT) for path in (EXPORTS, f"{ACCOUNTS_FOLDER}/{self.account}.sh")]

    def reads(self) -> list[Call[Any]]:
        return [self.file_read, *self._script_reads]

    def change(self, state: State) -> Change | None:
        common, own = (state.file(read) for read in self._script_reads)
        lines = _without_our_lines(common.text) + _without_our_lines(own.text)
        fallback = _FALLBACK_CONDA.search(common.text)
        if fallback and not own.exists:
            lines += f"if [ -r {fallback[1]} ]; then . {fallback[1]}; fi\n"
        return EditedFile.change(replace(self, lines=lines), state)

    def edit(self, text: str) -> str:
        return _OUR_BLOCK.sub(lambda _block: self.lines, text)


TASK = PlainExports
