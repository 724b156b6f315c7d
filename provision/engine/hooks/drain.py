"""Before the first step that stops GPU jobs, runs the drain roles and makes sure that nobody is using the host."""

from collections.abc import Callable

from provision.engine.consent import Consent
from provision.engine.desired_state import DesiredState
from provision.engine.guard import STILL_DRAINED, stop_if_in_use
from provision.engine.hooks.base import Hook
from provision.engine.host import Host
from provision.engine.plan import Plan
from provision.engine.reboot import will_reboot
from provision.model.change import Change
from provision.resources.state import State
from provision.tasks.outline import Outline
from provision.tasks.steps import Step


class Drain(Hook):
    def __init__(
        self, host: Host, desired: DesiredState, plan: Plan, consent: Consent, run_play: Callable[[Outline], None]
    ) -> None:
        self.host = host
        self.desired = desired
        self.plan = plan
        self.consent = consent
        self.run_play = run_play
        self._has_begun = False
        self._is_draining = False

    def before_change(self, step: Step, change: Change, state: State) -> bool:
        if not change.interrupts:
            return False
        self.make_way(f"`{step.title}`", will_reboot(self.host, self.plan, self.consent))
        return True

    def make_way(self, what: str, rebooting: bool) -> None:
        """Drain the host if that has not been done, and raise HeldBack if it is in use all the same."""
        has_roles = self.desired.drain.has_work or self.desired.resume.has_work
        if has_roles and not self._has_begun:
            self._has_begun = True
            self.host.journal.drained = True
            self.host.journal.save()
            self._is_draining = True
            self.run_play(self.desired.drain)
            self._is_draining = False  # not reached if a drain role fails, and then the host may not be drained
        stop_if_in_use(self.host, self.consent, what, rebooting)

    def notes(self) -> list[str]:
        if self.host.journal.drained and not self._is_draining:
            return [STILL_DRAINED]
        return []
