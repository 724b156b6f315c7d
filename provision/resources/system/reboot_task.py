"""The `reboot` task."""

from dataclasses import dataclass
from typing import ClassVar

from provision.model.change import Change
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.state import State


@dataclass(frozen=True, kw_only=True)
class Reboot(Resource):
    """Asks for the host's one reboot, which comes after all changes and handlers and before the checks."""

    is_in_ansible: ClassVar[bool] = True
    msg: str = arg("text", "Why", "a role asks for it")
    reboot_timeout: int = arg("number", "Seconds to wait for the host", 600)

    def change(self, state: State) -> Change | None:
        return Change("~", f"reboot: {self.msg}", actions=("reboot",), reboot=True)


TASK = Reboot
