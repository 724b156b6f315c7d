"""The `meta` task."""

from dataclasses import dataclass
from typing import ClassVar

from provision.resources.arguments import arg
from provision.resources.control.base import Control

_ACTIONS = (
    *("flush_handlers", "end_role", "end_host", "end_play", "end_batch"),
    *("noop", "reset_connection", "refresh_inventory"),
)


@dataclass(frozen=True, kw_only=True)
class Meta(Control):
    """Runs the notified handlers now, or ends the role or the play for this host."""

    bare_argument: ClassVar[str] = "action"
    action: str = arg("name", "What to do; it is the task's bare text", choices=_ACTIONS)


TASK = Meta
