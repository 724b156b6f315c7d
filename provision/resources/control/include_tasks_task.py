"""The `include_tasks` task."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from provision.resources.arguments import arg
from provision.resources.control.base import Control


@dataclass(frozen=True, kw_only=True)
class IncludeTasks(Control):
    """Runs the tasks in a file. Its condition and loop decide whether and how often."""

    bare_argument: ClassVar[str] = "file"
    file: str = arg("text", "The file; may be the task's bare text")
    # This hides the method of that name, which no include has any use for.
    apply: Mapping[str, Any] | None = arg("mapping", "Keywords for every task in the file", None)  # type: ignore[assignment]


TASK = IncludeTasks
