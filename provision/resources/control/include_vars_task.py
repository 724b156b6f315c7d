"""The `include_vars` task."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.control.base import Control


@dataclass(frozen=True, kw_only=True)
class IncludeVars(Control):
    """Sets variables from a file, or from the files in a folder, for the host's later tasks."""

    bare_argument: ClassVar[str] = "file"
    file: str | None = arg("text", "A file in the role's vars/; may be the task's bare text", None)
    dir: str | None = arg("text", "A folder, in place of `file`", None)
    name: str | None = arg("name", "Put the variables into one mapping of this name", None)
    depth: int = arg("number", "With `dir`: how many levels to read; 0 means all", 0)
    files_matching: str | None = arg("regex", "With `dir`: read only the files whose names match", None)
    ignore_files: tuple[str, ...] = arg("list", "With `dir`: patterns for the ends of names to leave out", ())
    extensions: tuple[str, ...] = arg("list", "With `dir`: the endings of variable files", ("yaml", "yml", "json"))
    ignore_unknown_extensions: bool = arg("bool", "With `dir`: leave out other files, instead of failing", False)
    hash_behaviour: str = arg("name", "How mappings are combined", "replace", choices=("replace",))

    def expand(self) -> Iterable[Resource]:
        self.exclusive("file", "dir", required=True)
        return [self]


TASK = IncludeVars
