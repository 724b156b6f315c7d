"""The `import_tasks` task."""

from dataclasses import dataclass
from typing import ClassVar

from provision.resources.arguments import arg
from provision.resources.control.base import Control


@dataclass(frozen=True, kw_only=True)
class ImportTasks(Control):
    """Puts the tasks in a file in its place. Its keywords apply to each of them."""

    ansible_names: ClassVar[tuple[str, ...]] = ("include",)
    bare_argument: ClassVar[str] = "file"
    file: str = arg("text", "The file; may be the task's bare text")


TASK = ImportTasks
