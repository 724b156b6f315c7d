"""Lets one host at a time change a path that several share."""

from collections.abc import Iterator
from contextlib import contextmanager

from provision.engine.hooks.base import Hook
from provision.engine.host import Host
from provision.engine.plan import Plan
from provision.engine.shared_paths import shared_name, turn_at
from provision.resources.state import State
from provision.tasks.steps import Step


class SharedTurns(Hook):
    def __init__(self, host: Host, plan: Plan) -> None:
        self.host = host
        self.plan = plan

    @contextmanager
    def around_step(self, step: Step, state: State) -> Iterator[None]:
        planned = self.plan.change_for(step)
        path = planned.path if planned else None
        with turn_at(self.host, step.resource.account, path):
            if shared_name(self.host, path):
                state.forget()  # another host may have had its turn since this was read
            yield
