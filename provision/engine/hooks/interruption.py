"""Stops between steps once the user has pressed Ctrl-C."""

from collections.abc import Iterator
from contextlib import contextmanager

from provision.engine.consent import Consent, HeldBack
from provision.engine.hooks.base import Hook
from provision.engine.host import Host
from provision.engine.plan import Plan
from provision.resources.state import State, StoppedMidway
from provision.tasks.steps import Step


class Interruption(Hook):
    def __init__(self, host: Host, plan: Plan, consent: Consent) -> None:
        self.host = host
        self.plan = plan
        self.consent = consent

    def stop_if_asked(self, before: str) -> None:
        if self.consent.stop.is_set():
            progress = f"{len(self.host.report.changes)} of {len(self.plan.itemised_changes)} changes made"
            raise HeldBack(f"stopped before {before}, with {progress}; run it again to finish")

    @contextmanager
    def around_step(self, step: Step, state: State) -> Iterator[None]:
        if self.plan.change_for(step):
            self.stop_if_asked(f"`{step.title}`")
        state.is_asked_to_stop = self.consent.stop.is_set
        try:
            yield
        except StoppedMidway:
            self.stop_if_asked(f"the rest of `{step.title}`")
