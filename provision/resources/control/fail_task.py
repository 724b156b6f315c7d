"""The `fail` task."""

from dataclasses import dataclass
from typing import ClassVar

from provision.model.change import Change
from provision.model.errors import HostError
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.state import State


@dataclass(frozen=True, kw_only=True)
class Fail(Resource):
    """Fails with a message. If the plan can tell that it will, the host is not changed at all."""

    is_in_ansible: ClassVar[bool] = True
    msg: str = arg("content", "What to say", "Failed as requested from task")

    def change(self, state: State) -> Change | None:
        raise HostError(self.msg)


TASK = Fail
