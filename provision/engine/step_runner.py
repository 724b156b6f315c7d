"""Carries out steps, each inside the hooks."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from provision.engine.delegation import on_delegate, refuse_disturbance
from provision.engine.desired_state import DesiredState
from provision.engine.examine import examine, look_only, result_without_change, run_probe
from provision.engine.hooks.base import Hook, Postponed
from provision.engine.hooks.reboot_requests import AwaitsReboot
from provision.engine.host import Host
from provision.engine.next_boot import for_next_kernel
from provision.engine.plan import Plan
from provision.model.change import Change
from provision.model.errors import HostError, Unreachable
from provision.resources.apt.index import AptIndex
from provision.resources.state import LeftAsItWas, State, StoppedMidway
from provision.resources.system.commands import Runs
from provision.tasks.results import SKIPPED, Result
from provision.tasks.steps import Step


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

    def run_step(self, step: Step, state: State) -> Result:
        if step.delegate:
            return self._run_delegated(step, state)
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

    def _run_delegated(self, step: Step, own_state: State) -> Result:
        """The hooks look after this host, so they have no part in a step on another."""
        with on_delegate(self.host, step) as delegate:
            state = State(delegate.agent, AptIndex({}))
            if step.is_probe:
                return run_probe(delegate, state, step)
            if step.only_looks:
                return look_only(delegate, state, step)

            def check(step: Step, change: Change) -> None:
                refuse_disturbance(step, change)
                if self.check_promise:
                    self.check_promise(step, change)
                if not delegate.target.login.local:
                    delegate.connection.take_lock(delegate.journal.folder, delegate.session().relay)
                self.host.journal.notify(step.notify)

            own_state.forget()
            runner = StepRunner(replace(delegate, report=self.host.report), self.desired, self.plan, (), check)
            try:
                return runner._examine_and_change(step, state)
            finally:
                state.apt.close(delegate.session())

    def _examine_and_change(self, step: Step, state: State) -> Result:
        if step.is_probe:
            return run_probe(self.host, state, step)
        if step.only_looks:
            return look_only(self.host, state, step)

        change = self._promised_change(step, state)
        for hook in self.hooks:
            if change and hook.before_change(step, change, state):
                state.forget()
                change = self._promised_change(step, state)
        if change is None:
            return result_without_change(state, step)

        adjusted = for_next_kernel(self.host, state, step)
        try:
            result = self._make_change(adjusted, change, state)
        except Unreachable:
            raise
        except (HostError, StoppedMidway):
            with suppress(HostError):
                self._list_finished_parts(step, change, state)
            raise

        state.load(adjusted.resource.reads())
        remaining = adjusted.resource.remaining(self.host.session(step), state)
        if remaining:
            raise HostError("the change did not take", [f"still to do: {remaining.summary}"])
        if result.changed:
            self.host.report.changes += self._as_shown(step, change)
        if result.values is None:
            result = replace(result, values=adjusted.resource.returned(state))
        return result

    def _list_finished_parts(self, step: Step, change: Change, state: State) -> None:
        """Report the files that a step had changed by the time it failed or stopped."""
        if not change.parts:
            return
        state.load(step.resource.reads())
        remaining = step.resource.change(state)
        unfinished = {part.path for part in remaining.parts} if remaining else set()
        finished = tuple(part for part in change.parts if part.path not in unfinished)
        if finished:
            self.host.report.changes += self._as_shown(step, replace(change, parts=finished))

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

    def _as_shown(self, step: Step, change: Change) -> list[Change]:
        """Return a change that has been made, for the report. Only the plan has asked who may read its files."""
        planned = self.plan.by_id.get(step.id)
        shown = replace(step.label(change), work=None)  # the report is kept until every host has ended
        if not shown.parts:
            return [replace(shown, private=self._is_private(planned) or step.hides_diff)]
        planned_parts = {part.path: part for part in planned.parts} if planned else {}
        parts = []
        for part in shown.parts:
            parts.append(replace(part, private=self._is_private(planned_parts.get(part.path)), work=None))
        return replace(shown, parts=tuple(parts)).itemised()

    def _is_private(self, planned: Change | None) -> bool:
        if planned and (planned.before != planned.after or planned.private):
            return planned.private
        return not self.host.target.shows_private
