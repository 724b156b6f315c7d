from dataclasses import dataclass

from provision.facts.kernel import KERNELS
from provision.model.change import Change
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.state import State
from provision.transport.agent import Call


@dataclass(frozen=True, kw_only=True)
class Reboot(Resource):
    """Asks for the host's one reboot, which comes after all changes and handlers and before the checks."""

    msg: str = arg("text", "Why", "a role asks for it")
    reboot_timeout: int = arg("number", "Seconds to wait for the host", 600)

    def change(self, state: State) -> Change | None:
        return Change("~", f"reboot: {self.msg}", reboot=True)


@dataclass(frozen=True, kw_only=True)
class RebootIfDue(Resource):
    """Asks for the host's one reboot if another kernel boots next, or a package has asked for one."""

    def reads(self) -> list[Call]:
        return [KERNELS]

    def change(self, state: State) -> Change | None:
        kernel = state.kernel
        if kernel.next != kernel.running:
            return Change("~", f"reboot to start kernel {kernel.next}", reboot=True)
        if kernel.reboot_required:
            return Change("~", "reboot: an updated package asks for it", reboot=True)
        if state.packages_will_change:
            return Change("~", "reboot, if an updated package asks for it", reboot=True, provisional=True)
        return None
