"""Carries out steps, each inside the hooks."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace

from provision.engine.desired_state import DesiredState
from provision.engine.examine import examine, raise_if_failed, result_without_change, run_probe
from provision.engine.hooks.base import Hook, Postponed
from provision.engine.hooks.reboot_requests import AwaitsReboot
from provision.engine.host import Host
from provision.engine.next_boot import for_next_kernel
from provision.engine.plan import Plan
from provision.model.change import Change
from provision.model.errors import HostError, bad_input
from provision.resources.state import LeftAsItWas, State
from provision.resources.system.commands import Runs
from provision.tasks.play import PlayTask
from provision.tasks.results import SKIPPED, Result
from provision.tasks.steps import Item, Step
from provision.tasks.walker import Walker


class StepRunner:
    def __init__(
        self,
        host: Host,
        desired: DesiredState,
        plan: Plan,
        hooks: Sequence[Hook],
        check_promise: Callable[[Step, Change], None] | None,
    ) -> None:
        self.host = host
        self.desired = desired
        self.plan = plan
        self.hooks = hooks
        self.check_promise = check_promise

    def run_item(self, walker: Walker, item: Item, state: State) -> None:
        """Run the steps of an item, and give the walker its result."""
        if item.depends_on:  # as under `update`, which passes over most roles' tasks
            message = f"`{item.title}` depends on {item.depends_on}, which this run does not have"
            raise bad_input(message, item.task.written.place, "move that task into this role")

        journal = self.host.journal
        newly_notified = [name for name in item.notify if name not in journal.handlers]
        result = Result()
        for step in item.steps:
            result = result.followed_by(self.run_step(step, state))
        result = walker.record(item, result)

        # Only its task's keywords can tell whether a command has changed anything.
        if result.output and (result.failed or result.changed is False):
            report = self.host.report
            report.changes = [change for change in report.changes if change.id != item.steps[0].id]
        raise_if_failed(self.host, item, result)

        # Handlers are noted before a change is made, when nobody knows yet what `changed_when` will say.
        if item.has_changed_when and result.changed is False:
            journal.forget_handlers(newly_notified)
        elif item.has_changed_when:
            journal.notify(item.notify)
            for hook in self.hooks:
                hook.after_changed_when(item.notify)

    def run_handlers(self, walker: Walker, state: State) -> None:
        """Run the handlers that this run or an earlier one has notified. One may notify a later one."""
        journal = self.host.journal
        handlers = walker.play.handlers
        for name in dict.fromkeys(handler.name for handler in handlers):
            if name not in journal.handlers:
                continue
            have_run = [self._run_handler(walker, handler, state) for handler in handlers if handler.name == name]
            if all(have_run):
                journal.forget_handlers([name])

    def _run_handler(self, walker: Walker, handler: PlayTask, state: State) -> bool:
        """Return False if the handler needs the result of a task that this run has left out. It then stays owed."""
        for item in walker.items(handler):
            if item.depends_on:
                warning = f"the handler `{handler.name}` has not run, since it depends on {item.depends_on}"
                self.host.report.warnings.append(f"{warning}; the next whole apply runs it")
                return False
            self.run_item(walker, item, state)
        return True

    def run_step(self, step: Step, state: State) -> Result:
        try:
            with ExitStack() as hooks:
                for hook in self.hooks:
                    hooks.enter_context(hook.around_step(step, state))
                with self.host.blaming(step):
                    return self._examine_and_change(step, state)
        except AwaitsReboot:
            return Result(changed=True)
        except Postponed:
            return SKIPPED
        except LeftAsItWas as reason:
            state.left_undone.append(str(reason))
            return SKIPPED

    def _examine_and_change(self, step: Step, state: State) -> Result:
        if step.is_probe:
            return run_probe(self.host, state, step)

        change = self._promised_change(step, state)
        for hook in self.hooks:
            if change and hook.before_change(step, change, state):
                state.forget()
                change = self._promised_change(step, state)
        if change is None:
            return result_without_change(state, step)

        adjusted = for_next_kernel(self.host, state, step)
        result = self._make_change(adjusted, change, state)

        state.load(adjusted.resource.reads())
        remaining = adjusted.resource.remaining(self.host.session(step), state)
        if remaining:
            raise HostError("the change did not take", [f"still to do: {remaining.summary}"])
        if result.changed:
            self.host.report.changes.append(self._as_shown(step, change))
        if result.values is None:
            result = replace(result, values=adjusted.resource.returned(state))
        return result

    def _promised_change(self, step: Step, state: State) -> Change | None:
        change = examine(self.host, state, for_next_kernel(self.host, state, step), self.desired.foreign_envs)
        if change and self.check_promise:
            self.check_promise(step, change)
        return change

    def _make_change(self, step: Step, change: Change, state: State) -> Result:
        session = self.host.session(step)
        with ExitStack() as hooks:
            hooks.callback(state.forget)
            for hook in self.hooks:
                hooks.enter_context(hook.around_change(step, change, state))
            self.host.network.expect(session, change.file_digests)
            if isinstance(step.resource, Runs) and step.keeps_output:
                return Result(changed=True, output=step.resource.run(session, returns_output=True))
            outcome = step.resource.apply(session, state, change)
            if outcome:
                return Result(changed=outcome.changed, values=outcome.values)
            return Result(changed=True)

    def _as_shown(self, step: Step, change: Change) -> Change:
        """Return a change that has been made, for the report. Only the plan has asked who may read its file."""
        planned = self.plan.by_id.get(step.id)
        is_private = not self.host.target.shows_private
        if planned and (planned.diff or planned.private):
            is_private = planned.private
        return replace(step.label(change), private=is_private)
