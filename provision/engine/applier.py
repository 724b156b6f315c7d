"""Carries a plan out on one host: its tasks, its handlers and its reboot. Then it closes the run."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from provision.engine.consent import Consent, HeldBack
from provision.engine.desired_state import DesiredState
from provision.engine.fetch_ahead import fetching_ahead
from provision.engine.first_reads import reads_of
from provision.engine.guard import stop_if_in_use
from provision.engine.hooks.base import Hook
from provision.engine.hooks.downloads_first import DownloadsFirst
from provision.engine.hooks.drain import Drain
from provision.engine.hooks.envs import EnvGuard
from provision.engine.hooks.interruption import Interruption
from provision.engine.hooks.reboot_requests import RebootRequests
from provision.engine.hooks.shared_turns import SharedTurns
from provision.engine.hooks.write_ahead import WriteAhead
from provision.engine.host import Host
from provision.engine.item_runner import ItemRunner
from provision.engine.next_boot import (
    has_brought_a_kernel,
    hold_back_if_menu_has_shifted,
    is_module_build,
    notes_on_next_boot,
    require_safe_boot,
)
from provision.engine.plan import OWED_REBOOT, Plan, note_left_undone
from provision.engine.promise import Promise
from provision.engine.reboot import reboot, wait_before_reboot, why_not_to_reboot, why_the_user_must_reboot, will_reboot
from provision.engine.step_runner import StepRunner
from provision.engine.verifier import NotVerified
from provision.facts.kernel import KERNELS
from provision.model.change import abridged
from provision.model.errors import HostError, InputError, Unreachable, as_host_error
from provision.model.facts import Kernel
from provision.resources.apt.index import AptIndex
from provision.resources.state import State
from provision.resources.system.kernel_module_task import KernelModule
from provision.resources.system.reboot_task import Reboot
from provision.tasks.outline import Outline
from provision.tasks.results import Result
from provision.tasks.steps import Item, Step


class Applier:
    """Use it as `with applier.running():`, around `make_changes`, the checks and `finish`."""

    def __init__(
        self, host: Host, desired: DesiredState, plan: Plan, consent: Consent, history: Hook, is_rollback: bool = False
    ) -> None:
        """`history` is the hook that records an apply, or that looks after the record which a rollback undoes."""
        self.host = host
        self.desired = desired
        self.plan = plan
        self.consent = consent
        self.history = history
        self.is_rollback = is_rollback

        self.due_checks = plan.due_checks
        self.kernel: Kernel = host.facts.kernel  # as it is after the changes
        self.is_complete = False  # all changes were made, and no check failed
        self._state: State | None = None  # None until the host's lock has been taken
        self._to_do = {step.id: step for step in plan.steps}
        self._notes: list[str] = []
        self._was_unfinished = False  # an earlier run had left its record open

        self._interruption = Interruption(host, plan, consent)
        self._reboots = RebootRequests(host)
        self._envs = EnvGuard(host, plan, consent)
        self._drain = Drain(host, desired, plan, consent, self._run_apart)
        self._promise = Promise(host, plan, self._envs.begun, consent.approved)
        write_ahead = WriteAhead(host.journal)

        hooks = [self._interruption, SharedTurns(host, plan), self._reboots, self._envs, write_ahead, history]
        if desired.resolution and plan.state.unseen_folders:
            from provision.engine.new_homes import NewHomes  # slow to import

            hooks.insert(1, NewHomes(host, desired, desired.resolution))
        if not is_rollback:  # a rollback restores from the copies that the apply has kept
            hooks.append(DownloadsFirst(host, plan, self._to_do, self._envs.is_held))
        hooks.append(self._drain)
        self.runner = StepRunner(host, desired, plan, hooks, self._promise.check)

        # The drain and resume roles run inside another step, which has the turn at a shared path. What they do is
        # no part of the stack, so it is neither recorded nor held against the plan.
        hooks_apart = [self._interruption, self._reboots, self._envs, write_ahead, self._drain]
        self._runner_apart = StepRunner(host, desired, plan, hooks_apart, None)

    @property
    def state(self) -> State:
        assert self._state, "the host's lock has not been taken"
        return self._state

    @property
    def held_envs(self) -> list[str]:
        """The folders of the envs that were not changed because they are in use."""
        return self._envs.held

    @contextmanager
    def running(self) -> Iterator[None]:
        """Leave the host sound, and say how it stands, if the work inside is held back or fails."""
        try:
            yield
        except HeldBack as reason:
            self.host.meetings.note_stopped(self.host.name)
            self.host.report.pending += [str(reason), *self._settle(self._to_do.values()), *self._drain.notes()]
        except Unreachable:
            raise
        except (HostError, InputError) as error:
            failure = as_host_error(error)
            failure.problem = replace(failure.problem, causes=(*failure.problem.causes, *self._after_failure(failure)))
            raise failure from None
        finally:
            self.host.report.warnings += self._notes
            if self._state:
                with suppress(HostError):
                    self._state.apt.close(self.host.session())

    def make_changes(self) -> None:
        if self.plan.changes:
            self._require_consent()
            self._begin()
            self._run_tasks_and_handlers()
            self._reboot_if_due()
            self._note_next_boot()
        self._interruption.stop_if_asked("the checks")

    def finish(self, unproven: list[Step]) -> None:
        """Close the run once no check has failed. `unproven` are the checks that could not prove their subject."""
        report = self.host.report
        report.pending += self._settle(unproven, is_checked=self.desired.main.playbook.has_all_checks)
        if not unproven or self.is_rollback:
            self._close()
        report.has_passed_checks = not unproven
        report.pending += self._drain.notes()
        self.is_complete = True

    def _require_consent(self) -> None:
        """Stop before anything is changed if the run would be held back part of the way through."""
        if not self.consent.approved:
            for change in self.plan.changes:
                if change.disruptive:
                    reason = f"this disturbs what is installed: {change.summary}"
                    raise HeldBack(f"nothing was changed, since {reason}; run it again with --yes")
            if self.plan.unproven:
                reason = f"the saved plan cannot prove {abridged(self.plan.unproven)} unchanged"
                raise HeldBack(f"nothing was changed, since {reason}; read the plan, then run it again with --yes")

        if self.consent.wait or self.desired.drain.has_work:
            return  # either may yet clear the way
        for change in self.plan.changes:
            if change.interrupts and not change.reboot and not change.may_run:
                rebooting = will_reboot(self.host, self.plan, self.consent)
                stop_if_in_use(self.host, self.consent, f"nothing was changed, since `{change.task}`", rebooting)
                return

    def _take_lock(self) -> None:
        journal = self.host.journal
        self.host.lock_for_changes()
        if self._state is None:
            self._was_unfinished = journal.open_record is not None
        self._state = State(self.host.agent, AptIndex(dict(self.plan.package_pins)))
        self._state.awaited_boot = journal.awaited_boot
        self._state.notes = self._notes
        self.history.after_lock(self._state)

    def _begin(self) -> None:
        self._take_lock()
        reads = [KERNELS]
        for step in self.plan.steps:
            reads += step.resource.reads()
        self.state.load(reads)
        self.history.before_first_step(self.state)
        if not self.host.meetings.planning[self.host.name].changes_by_others.exists:  # they may have begun already
            self._promise.check_files(self.state)
        # Once the changes are made, nothing on the host shows that a module waits for a boot. The plan knows.
        self.state.reboot_due = any(change.reboot and not change.may_run for change in self.plan.changes)
        self.host.journal.notify(self.desired.due_handlers)

    def _run_tasks_and_handlers(self) -> None:
        report = self.host.report
        report.messages = []
        report.has_run_tasks = True
        walker = self.desired.main.walker(_MainRunner(self))
        try:
            with fetching_ahead(self.host, self.plan, self._to_do):
                walker.walk()
        finally:
            note_left_undone(self.host, self.state.left_undone)
        self.due_checks = walker.due_checks

    def read_ahead(self, items: list[Item]) -> None:
        """Read in one round trip for these items, and for all the steps that follow as far as the next change."""
        calls = reads_of(self.host, items)
        if self.state.has_read(calls):
            return
        has_passed_items = False
        own_ids = {step.id for item in items for step in item.steps}
        for step in self._to_do.values():
            has_passed_items = has_passed_items or step.id in own_ids
            if has_passed_items:
                calls += step.resource.reads()
                if step.id in self.plan.by_id:
                    break
        self.state.load(calls)

    def note_done(self, item: Item) -> None:
        for step in item.steps:
            self._to_do.pop(step.id, None)

    def finish_tasks(self) -> None:
        """Do what comes between the last task and the last handlers."""
        for step in self.desired.own_steps:
            self.runner.run_step(step, self.state)
            del self._to_do[step.id]
        self._to_do.clear()  # those whose condition turned out to be false

        journal = self.host.journal
        if journal.marks:
            journal.marks = None
            journal.save()
        if self.desired.main.playbook.has_all_checks:
            self._envs.complete(self.state)

    def _run_apart(self, outline: Outline) -> None:
        outline.walker(ItemRunner(self._runner_apart, outline.playbook, self.consent, lambda: self.state)).walk()

    def reboot_in_the_middle(self, for_any_reason: bool) -> None:
        if for_any_reason or self.host.journal.reboot_asked_in == self.host.boot_id:
            self._reboot_if_due()

    def _reboot_if_due(self) -> None:
        self._follow_new_kernel()
        if self._reboots.steps or self.host.journal.reboot_asked_in == self.host.boot_id:
            note_left_undone(self.host, self.state.left_undone)
            self._reboot()
            self.state.reboot_due = self._is_reboot_to_come()

    def _is_reboot_to_come(self) -> bool:
        return any(change.reboot and not change.may_run and change.id in self._to_do for change in self.plan.changes)

    def _follow_new_kernel(self) -> None:
        """A step may have installed a kernel, and that is the one whose modules must be there."""
        host = self.host
        if self.state.kernel.next != host.facts.kernel.next:
            for step in self.plan.steps:
                if is_module_build(step) and step.id not in self._to_do:
                    self.runner.run_step(step, self.state)
        is_first_boot = host.boot_id == host.facts.boot_id
        if (
            is_first_boot
            and OWED_REBOOT in self.plan.by_id
            and has_brought_a_kernel(host, self.desired, self.state.kernel)
        ):
            host.journal.reboot_asked_in = host.boot_id
            host.journal.save()

    def _prepare_reboot(self) -> None:
        """Raise unless a reboot is safe, planned and allowed, and interrupts nobody."""
        host = self.host
        state = self.state
        require_safe_boot(host, self.desired, state.kernel)
        hold_back_if_menu_has_shifted(host, state.kernel)
        if any(isinstance(step.resource, KernelModule) for step in self._reboots.steps):
            host.journal.awaited_boot = {"after": host.boot_id, "inputs": state.kernel.inputs}
            host.journal.save()

        host.report.awaits_users_reboot = why_the_user_must_reboot(host, self.consent) is not None
        if not self.plan.has_reboot:
            raise HeldBack("a reboot is due, which the plan did not show; run it again")
        reason = why_not_to_reboot(host, self.consent)
        if reason:
            raise HeldBack(reason)
        self._interruption.stop_if_asked("the reboot")
        self._drain.make_way("the reboot", rebooting=True)

        # The wait may have been long enough for automatic updates to bring a kernel.
        state.forget()
        require_safe_boot(host, self.desired, state.kernel)

    def _reboot(self) -> None:
        wait_before_reboot(self.host, self._reboots.tasks)  # first, so that the guard looks at who is there afterwards
        self._prepare_reboot()
        reboot(self.host, self._reboots.tasks, self.consent.force)
        report = self.host.report
        report.reboot = True
        report.reboots_made += 1
        report.changes += self._reboots.changes or [change for change in self.plan.changes if change.reboot][:1]

        # The steps that were waiting, such as for a module to load, must now have nothing to do.
        waiting = [step for step in self._reboots.steps if not isinstance(step.resource, Reboot)]
        self._reboots.clear()
        self._take_lock()
        for step in waiting:
            self.runner.run_step(step, self.state)
        if self._reboots.changes:
            causes = [change.summary for change in self._reboots.changes]
            raise HostError("the reboot did not bring what it was for", causes, "see `dmesg` on the host")

    def _note_next_boot(self) -> None:
        """Replace the plan's warnings about the next boot with those that hold now."""
        self.kernel = self.state.kernel
        report = self.host.report
        report.warnings = [text for text in report.warnings if text not in self.plan.boot_warnings]
        report.warnings += notes_on_next_boot(self.host, self.kernel)

    def _settle(self, unfinished: Iterable[Step], is_checked: bool = False) -> list[str]:
        if self._state is None:
            return []
        notes = self._envs.settle(self._state, unfinished, is_checked)
        self.history.after_envs_settled()
        return notes

    def _close(self) -> None:
        """Close the run's record. After all the checks, the host may also take work again."""
        journal = self.host.journal
        has_all_checks = self.desired.main.playbook.has_all_checks
        self.host.end_downloads(discard_parts=True)
        if not (journal.open_record or journal.drained or journal.awaited_boot):
            return
        if self._state is None:
            if not has_all_checks:
                return
            self._take_lock()

        if has_all_checks:
            if journal.drained:
                self._run_apart(self.desired.resume)
            journal.drained = False
            journal.awaited_boot = None
        # A run of some tags finishes its own work, but not that of an earlier run.
        if has_all_checks or not self._was_unfinished:
            journal.open_record = None
        journal.save()
        if journal.open_record is None:
            self.history.after_verified()

    def _after_failure(self, error: HostError) -> list[str]:
        unfinished = error.steps if isinstance(error, NotVerified) else self._to_do.values()
        notes = []
        with suppress(HostError):  # on a full disk it cannot be done, and the next run does it
            notes += self._settle(unfinished)
        notes += self._drain.notes()
        with suppress(HostError):
            notes += self.history.notes_on_failure()
        return notes


class _MainRunner(ItemRunner):
    """Runs the host's own plays, and hands the applier what concerns the run as a whole."""

    def __init__(self, applier: Applier) -> None:
        super().__init__(applier.runner, applier.desired.main.playbook, applier.consent, lambda: applier.state)
        self.applier = applier

    def run(self, item: Item) -> Result:
        self.applier.read_ahead([item])
        return super().run(item)

    def conclude(self, item: Item, result: Result) -> None:
        super().conclude(item, result)
        if not result.failed or item.may_fail:
            self.applier.note_done(item)

    def before_last_handlers(self) -> None:
        self.applier.finish_tasks()

    def reboot_here(self, for_any_reason: bool) -> None:
        self.applier.reboot_in_the_middle(for_any_reason)
