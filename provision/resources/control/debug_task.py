"""The `debug` task."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.control.base import Control


@dataclass(frozen=True, kw_only=True)
class Debug(Control):
    """Shows a message or a variable, under the host's plan and under its result."""

    msg: Any = arg("any", "The message", None)
    var: str | None = arg("text", "A variable or an expression to show, in place of `msg`", None)
    verbosity: int = arg("number", "With more than 0, it is shown only under -v", 0)

    def expand(self) -> Iterable[Resource]:
        self.exclusive("msg", "var")
        return [self]


TASK = Debug
