"""The `reboot_if_due` task."""

from dataclasses import dataclass
from typing import Any

from provision.facts.kernel import KERNELS
from provision.model.change import Change
from provision.resources.base import Resource
from provision.resources.state import State
from provision.transport.calls import Call


@dataclass(frozen=True, kw_only=True)
class RebootIfDue(Resource):
    """Asks for the host's one reboot if another kernel boots next, or a package has asked for one."""

    def reads(self) -> list[Call[Any]]:
        return [KERNELS]

    def change(self, state: State) -> Change | None:
        kernel = state.kernel
        if kernel.next != kernel.running:
            return Change("~", f"reboot to start kernel {kernel.next}", actions=("reboot", kernel.next), reboot=True)
        if kernel.reboot_required:
            return Change("~", "reboot: an updated package asks for it", actions=("reboot",), reboot=True)
        if state.packages_will_change:
            return Change(
                "~", "reboot, if an updated package asks for it", actions=("reboot",), reboot=True, provisional=True
            )
        return None


TASK = RebootIfDue
