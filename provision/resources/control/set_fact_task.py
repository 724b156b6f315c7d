"""The `set_fact` task."""

from dataclasses import dataclass

from provision.resources.control.base import Control


@dataclass(frozen=True, kw_only=True)
class SetFact(Control):
    """Sets variables for the host's later tasks. Each argument is the name of a variable, with its value."""


TASK = SetFact
