"""The runner of the walk that applies. It keeps the owed handlers and the report in line with each item's result."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from provision.engine.consent import Consent, HeldBack
from provision.engine.host_runner import HostRunner
from provision.engine.step_runner import StepRunner
from provision.model.errors import bad_input
from provision.model.fact_names import CHANGEABLE_FACT_VARIABLES
from provision.resources.state import State
from provision.tasks.fact_variables import fact_variables
from provision.tasks.playbook import Playbook
from provision.tasks.results import Result
from provision.tasks.runner import HandlerWaits
from provision.tasks.steps import Item


class ItemRunner(HostRunner):
    is_applying = True

    def __init__(self, steps: StepRunner, playbook: Playbook, consent: Consent, state: Callable[[], State]) -> None:
        """`state` returns the current one, since a reboot replaces it."""
        super().__init__(steps.host, playbook)
        self.steps = steps
        self.consent = consent
        self.state = state
        self._owed_before_item: list[str] | None = None

    def after_meeting(self) -> None:
        self.state().forget()

    def facts_for_later_play(self) -> Mapping[str, Any]:
        host = self.host.with_fresh_facts()
        facts = fact_variables(host.facts, as_root=host.agent.is_root)
        return {name: facts[name] for name in CHANGEABLE_FACT_VARIABLES if name in facts}

    def run(self, item: Item) -> Result:
        if self._owed_before_item is None:  # otherwise this is a further try
            self._owed_before_item = list(self.host.journal.handlers)
        result = Result()
        for step in item.steps:
            result = result.followed_by(self.steps.run_step(step, self.state()))
        return result

    def may_run(self, item: Item) -> None:
        """While applying, only a task that this run has left out can leave a result unknown, as under `update`."""
        if item.task.is_handler:
            warning = f"the handler `{item.task.name}` has not run, since it depends on {item.depends_on}"
            self.host.report.warnings.append(f"{warning}; the next whole apply runs it")
            raise HandlerWaits
        message = f"`{item.title}` depends on {item.depends_on}, which this run does not have"
        raise bad_input(message, item.task.written.place, "move that task into this role")

    def _unlist(self, item: Item) -> None:
        report = self.host.report
        ids = {step.id for step in item.steps}
        report.changes = [change for change in report.changes if change.id not in ids]

    def try_again(self, item: Item, delay: float) -> bool:
        self._unlist(item)
        self.host.announce(f"{item.task.role.name}: {item.title}, trying again")
        self.pause(delay)
        return True

    def conclude(self, item: Item, result: Result) -> None:
        journal = self.host.journal
        owed_before, self._owed_before_item = self._owed_before_item, None
        newly_notified = [name for name in item.notify if owed_before is not None and name not in owed_before]

        # Only its task's keywords can tell whether a command has changed anything.
        ends_the_run = result.failed and not item.may_fail
        if result.output and (ends_the_run or result.changed is False):
            self._unlist(item)
        if ends_the_run:
            return

        # Handlers are noted before a change is made, when nobody knows yet how it will turn out.
        if result.failed or result.changed is False:
            journal.forget_handlers(newly_notified)
            return
        journal.notify(item.notify)
        if item.has_changed_when:
            for hook in self.steps.hooks:
                hook.after_changed_when(item.notify)

    def is_notified(self, names: Collection[str]) -> bool:
        return any(name in names for name in self.host.journal.handlers)

    def handled(self, names: Collection[str]) -> None:
        self.host.journal.forget_handlers(names)

    def pause(self, seconds: float) -> None:
        if self.consent.stop.wait(seconds):
            raise HeldBack("stopped while waiting; run it again to finish")
        self.state().forget()
