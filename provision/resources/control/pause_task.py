"""The `pause` task."""

from collections.abc import Iterable
from dataclasses import dataclass

from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.control.base import Control


@dataclass(frozen=True, kw_only=True)
class Pause(Control):
    """Waits while applying. It cannot ask anything, since `apply` must do just what the plan showed."""

    seconds: int | None = arg("number", "How long to wait", None)
    minutes: int | None = arg("number", "The same, in minutes", None)
    prompt: str | None = arg("text", "What to show meanwhile", None)
    echo: bool = arg("bool", "Has no effect, since nothing is typed", True)

    def expand(self) -> Iterable[Resource]:
        self.exclusive("seconds", "minutes")
        if self.seconds is None and self.minutes is None:
            hint = "`apply` asks for consent itself; pass an answer with -e, or give the task `seconds`"
            raise self.origin.error("`pause` cannot wait for an answer", hint)
        return [self]

    @property
    def duration(self) -> int:
        return self.seconds or 60 * (self.minutes or 0)


TASK = Pause
