"""Collects the steps that need a reboot, so that one reboot at the end serves them all."""

from provision.engine.hooks.base import Hook, Postponed
from provision.engine.host import Host
from provision.model.change import Change
from provision.resources.state import State
from provision.resources.system.reboot_task import Reboot
from provision.tasks.steps import Step


class AwaitsReboot(Postponed):
    """The step's change is the reboot."""


class RebootRequests(Hook):
    def __init__(self, host: Host) -> None:
        self.host = host
        self.steps: list[Step] = []
        self.changes: list[Change] = []

    def before_change(self, step: Step, change: Change, state: State) -> bool:
        if not change.reboot:
            return False
        state.reboot_due = True
        self.steps.append(step)
        self.changes.append(step.label(change))
        if isinstance(step.resource, Reboot):  # nothing else on the host would show that it is still owed
            self.host.journal.reboot_asked_in = self.host.boot_id
            self.host.journal.save()
        raise AwaitsReboot

    @property
    def tasks(self) -> list[Reboot]:
        """The `reboot` tasks among the steps, whose arguments say how to go about it."""
        return [step.resource for step in self.steps if isinstance(step.resource, Reboot)]

    def clear(self) -> None:
        self.steps = []
        self.changes = []
