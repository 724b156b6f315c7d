"""Carries a plan out on one host: fetch, drain, changes, handlers, at most one reboot, checks, resume."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Protocol

from provision.engine.downloads_first import fetch_for, fetch_packages, takes_something_away
from provision.engine.env_work import EnvWork
from provision.engine.fetch_ahead import FetchAhead
from provision.engine.guard import STILL_DRAINED, Consent, HeldBack, stop_if_in_use
from provision.engine.host import Host
from provision.engine.next_boot import (
    for_next_kernel,
    has_brought_a_kernel,
    hold_back_if_menu_has_shifted,
    notes_on_next_boot,
    require_safe_boot,
)
from provision.engine.planner import examine
from provision.engine.promise import Promise
from provision.engine.reboot import reboot, why_not_to_reboot, why_the_user_must_reboot
from provision.engine.recorder import Recorder
from provision.engine.shared_paths import shared_name, turn_at
from provision.engine.steps import Step, Steps
from provision.engine.verifier import NotVerified, verify
from provision.engine.way_back import way_back
from provision.facts.kernel import KERNELS
from provision.model.change import Change
from provision.model.errors import HostError, Unreachable
from provision.records.journal import Journal
from provision.resources.apt_index import AptIndex
from provision.resources.kernel_module import KernelModule
from provision.resources.reboot import Reboot
from provision.resources.state import LeftAsItWas, State


class Undoing(Protocol):
    """What a rollback adds to a run."""

    def begin(self) -> None:
        """Called under the host's lock, before the first step."""

    def expect_former_stack(self) -> None:
        """Called before the checks."""


class Applier:
    def __init__(self, host: Host, planned: list[Change], consent: Consent, undoing: Undoing | None = None) -> None:
        """A rollback is not itself recorded."""
        self.host, self.consent, self.undoing = host, consent, undoing
        self.promise = Promise(host, planned, is_saved=consent.exact)
        self.planned = self.promise.changes
        self.awaiting_reboot: list[tuple[Step, Change]] = []
        self.envs = EnvWork(host, consent, planned)
        self.not_done = list(host.steps.changes)
        self.recorder: Recorder | None = None
        self.state: State | None = None
        self.notes: list[str] = []
        self.was_unfinished = False  # an earlier run had left its record open
        self.has_drained = self.is_draining = self.is_apart = self.has_all_downloads = False

    @property
    def journal(self) -> Journal:
        return self.host.journal

    def _take_over(self) -> State:
        host, had_record = self.host, bool(self.recorder and self.recorder.has_begun)
        person = host.lock_for_changes()
        if self.state is None:
            self.was_unfinished = self.journal.open_record is not None
        self.state = State(host.agent, AptIndex(host.package_pins))
        self.state.awaited_boot, self.state.notes = self.journal.awaited_boot, self.notes
        self.recorder = None if self.undoing else Recorder(host, self.journal, person, self.consent.began, self.state)
        if self.recorder and had_record:
            self.recorder.take_up_after_reboot()
        return self.state

    def _check_approval(self, step: Step, change: Change) -> None:
        if not self.is_apart:
            self.promise.check(step, change, self.envs.has_begun(change))

    def _fetch_first(self, state: State, step: Step, change: Change) -> None:
        """A failed download must leave the host as it was. Nor is a GPU's time without a driver spent on downloads."""
        if not self.recorder:
            return
        self.recorder.keep_packages(step, change)
        fetch_packages(self.host, state, step, change)
        if self.has_all_downloads:
            return
        for later in self.not_done:
            if later.id in self.planned and not self.envs.is_held(later):
                with self.host.blaming(later):
                    fetch_for(self.host, state, later, self.planned[later.id])
        self.has_all_downloads = True

    def _owing_marks(self, step: Step) -> Callable[[Sequence[str], Sequence[str]], None]:
        earlier = self.journal.marks or {"held": [], "automatic": []}

        def owe(held: Sequence[str], automatic: Sequence[str]) -> None:
            # The driver's role holds its own packages, and may mean to let some of them go.
            held = [] if step.role == "driver" else held
            marks = {"held": [*earlier["held"], *held], "automatic": [*earlier["automatic"], *automatic]}
            if (marks if any(marks.values()) else None) != self.journal.marks:
                self.journal.marks = marks if any(marks.values()) else None
                self.journal.save()

        return owe

    def _run_apart(self, steps: Steps) -> None:
        """Drain and resume roles. What they do is not part of the stack, so it is not recorded."""
        recorder, self.recorder, self.is_apart = self.recorder, None, True
        try:
            for step in steps.changes:
                self._carry_out(step)
            self._run_handlers(steps.handlers)
        finally:
            self.recorder, self.is_apart = recorder, False

    def _make_way(self, what: str, rebooting: bool) -> None:
        if not self.has_drained and (self.host.drain_steps.changes or self.host.resume_steps.changes):
            self.has_drained = self.journal.drained = True
            self.journal.save()
            self.is_draining = True
            self._run_apart(self.host.drain_steps)
            self.is_draining = False
        stop_if_in_use(self.host, self.consent, what, rebooting)

    @property
    def _will_reboot(self) -> bool:
        return self.promise.has_reboot and not why_not_to_reboot(self.host, self.consent)

    def _stop_if_asked(self, what: str) -> None:
        if self.consent.stop.is_set():
            done = len(self.host.report.changes)
            raise HeldBack(
                f"stopped before {what}, with {done} of {len(self.planned)} changes made; run it again to finish"
            )

    def _carry_out(self, step: Step) -> None:
        host, state = self.host, self.state
        assert state
        as_written, step = step, for_next_kernel(host, state, step)
        resource = step.resource
        if step.id in self.planned:
            self._stop_if_asked(f"`{step.title}`")
        # Drain roles run inside another step, which has the turn already.
        shared = None if self.is_apart else self.planned.get(step.id)
        with turn_at(host, step, shared), host.blaming(step):
            if shared and shared_name(host, shared.path):
                state.forget()  # another host may have had its turn since this was read
            if self.envs.is_held(step) or (change := examine(host, state, step)) is None:
                return
            if change.reboot:
                state.reboot_due = True
                self.awaiting_reboot.append((as_written, step.label(change)))
                if isinstance(resource, Reboot):  # nothing on the host would show that it is still owed
                    self.journal.reboot_asked_in = host.facts.boot_id
                    self.journal.save()
                return
            self._check_approval(step, change)
            if takes_something_away(change):
                self._fetch_first(state, step, change)
            if change.interrupts:
                self._make_way(f"`{step.title}`", self._will_reboot)
                # The wait may have been long.
                state.forget()
                if (change := examine(host, state, step)) is None:
                    return
                self._check_approval(step, change)
            if not self.envs.may_begin(step, change):
                return
            self.journal.notify(step.notify)
            state.owe_marks = self._owing_marks(step)
            host.network.expect(host.session(step), {file.url: file.sha256 for file in change.files if file.sha256})
            try:
                with self.recorder.around(step, change) if self.recorder else nullcontext():
                    resource.apply(host.session(step), state, change)
            except LeftAsItWas as reason:
                state.left_undone.append(str(reason))
                return
            finally:
                state.forget()
            state.load(resource.reads())
            if left := resource.remaining(host.session(step), state):
                raise HostError("the change did not take", [f"still to do: {left.summary}"])
            host.report.changes.append(self.promise.as_shown(step, change))

    def _run_handlers(self, handlers: list[Step]) -> None:
        for name in dict.fromkeys(step.handles for step in handlers):
            if name in self.journal.handlers:
                for step in handlers:
                    if step.handles == name:
                        self._carry_out(step)
                self.journal.handlers.remove(str(name))
                self.journal.save()

    def _follow_new_kernel(self) -> None:
        """A step may have installed a kernel, and that is the one whose modules must be there."""
        host, state = self.host, self.state
        assert state
        for step in host.steps.changes if state.kernel.next != host.facts.kernel.next else ():
            if isinstance(step.resource, KernelModule) and step.resource.state == "built":
                self._carry_out(step)
        if "" in self.planned and has_brought_a_kernel(host, state.kernel):
            self.journal.reboot_asked_in = host.facts.boot_id
            self.journal.save()

    def _check_against_real_kernel(self) -> None:
        """The checks were written out for the kernel that was to boot next when the run began."""
        host, state = self.host, self.state
        assert state
        host.note_next_boot(notes_on_next_boot(host, state.kernel))
        if state.kernel.next != host.facts.kernel.next and not self.undoing:
            kernel = replace(host.facts.kernel, running=state.kernel.running, next=state.kernel.next)
            host.facts = replace(host.facts, kernel=kernel)
            host.expand(quietly=True)

    def _reboot(self) -> None:
        host, state, waiting = self.host, self.state, self.awaiting_reboot
        assert state
        require_safe_boot(host, state.kernel)
        hold_back_if_menu_has_shifted(host, state.kernel)
        if any(isinstance(step.resource, KernelModule) for step, _ in waiting):
            self.journal.awaited_boot = {"after": host.facts.boot_id, "inputs": state.kernel.inputs}
            self.journal.save()
        host.awaits_users_reboot = why_the_user_must_reboot(host, self.consent) is not None
        if not self.promise.has_reboot:
            raise HeldBack("a reboot is due, which the plan did not show; run it again")
        if reason := why_not_to_reboot(host, self.consent):
            raise HeldBack(reason)
        self._stop_if_asked("the reboot")
        self._make_way("the reboot", rebooting=True)
        # The wait may have been long enough for automatic updates to bring a kernel.
        state.forget()
        require_safe_boot(host, state.kernel)
        timeouts = [step.resource.reboot_timeout for step, _ in waiting if isinstance(step.resource, Reboot)]
        reboot(host, max(timeouts, default=Reboot.reboot_timeout), self.consent.force)
        host.report.reboot = True
        host.report.changes += [change for _, change in waiting] or [self.planned[""]]
        self._take_over()
        self.awaiting_reboot = []
        for step, _ in waiting:
            if not isinstance(step.resource, Reboot):
                self._carry_out(step)
        if self.awaiting_reboot:
            causes = [change.summary for _, change in self.awaiting_reboot]
            raise HostError("the reboot did not bring what it was for", causes, "see `dmesg` on the host")

    def _change(self) -> None:
        host, consent, planned = self.host, self.consent, self.planned.values()
        if not consent.approved and (risky := [change.summary for change in planned if change.disruptive]):
            message = f"nothing was changed, since this disturbs what is installed: {risky[0]}"
            raise HeldBack(f"{message}; run it again with --yes")
        first = next((change for change in planned if change.interrupts and not change.reboot), None)
        if first and not consent.wait and not host.drain_steps.changes:  # those two may yet clear the way
            stop_if_in_use(host, consent, f"nothing was changed, since `{first.task}`", self._will_reboot)
        state = self._take_over()
        state.load([KERNELS, *(read for step in host.steps.changes for read in step.resource.reads())])
        if self.undoing:
            self.undoing.begin()
        else:
            self.promise.check_files(state)
        # Once the changes are made, nothing on the host shows that a module waits for a boot. The plan knows.
        state.reboot_due = any(change.reboot for change in planned)
        self.journal.notify(host.notified)
        ahead = FetchAhead(host, self.planned, self.not_done)
        try:
            for step in host.steps.changes:
                self._carry_out(step)
                del self.not_done[0]
        finally:
            ahead.stop()
            host.note_left_undone(state.left_undone)
        if self.journal.marks:
            self.journal.marks = None
            self.journal.save()
        if host.steps.is_whole:
            self.envs.complete(state)
        self._run_handlers(host.steps.handlers)
        self._follow_new_kernel()
        if self.awaiting_reboot or self.journal.reboot_asked_in == host.facts.boot_id:
            self._reboot()
        self._check_against_real_kernel()

    def _settle(self, unfinished: Iterable[Step], is_checked: bool = False) -> list[str]:
        if self.state is None:
            return []
        notes = self.envs.settle(self.state, unfinished, is_checked and self.host.steps.is_whole)
        if self.recorder:
            self.recorder.note_settled_envs()
        return notes

    def _drain_note(self) -> list[str]:
        return [STILL_DRAINED] if self.journal.drained and not self.is_draining else []

    def _close(self) -> None:
        """The checks have passed: the record is whole, and after all of them the host may take work again."""
        host, is_whole = self.host, self.host.steps.is_whole
        host.end_downloads(discard_parts=True)
        is_open = self.journal.open_record or self.journal.drained or self.journal.awaited_boot
        if not is_open or (self.state is None and not is_whole):
            return
        if self.state is None:
            self._take_over()
        if is_whole:
            if self.journal.drained:
                self._run_apart(host.resume_steps)
            self.journal.drained, self.journal.awaited_boot = False, None
        # A run of some tags finishes its own work, but not that of an earlier run.
        if is_whole or not self.was_unfinished:
            self.journal.open_record = None
        self.journal.save()
        if self.recorder and self.journal.open_record is None:
            self.recorder.close()

    def _check(self) -> None:
        host = self.host
        self._stop_if_asked("the checks")
        if self.undoing:
            self.undoing.expect_former_stack()
        unproven = verify(host, self.envs.held)
        host.report.pending += self._settle(unproven, is_checked=True)
        if not unproven or self.undoing:
            self._close()
        host.is_verified = not unproven
        host.report.pending += self._drain_note()

    def _after_failure(self, error: HostError) -> list[str]:
        notes = []
        with suppress(HostError):  # on a full disk it cannot; the next run does
            notes += self._settle(error.steps if isinstance(error, NotVerified) else self.not_done)
        notes += self._drain_note()
        if self.recorder and self.recorder.has_effect:
            with suppress(HostError):
                notes.append(way_back(self.host, self.recorder.record))
        return notes

    def run(self) -> bool:
        """Whether all changes were made, and no check failed."""
        try:
            if self.planned:
                self._change()
            self._check()
            return True
        except HeldBack as held:
            self.host.report.pending += [str(held), *self._settle(self.not_done), *self._drain_note()]
            return False
        except Unreachable:
            raise
        except HostError as error:
            error.problem = replace(error.problem, causes=(*error.problem.causes, *self._after_failure(error)))
            raise
        finally:
            self.host.report.warnings += self.notes
            if self.state:
                with suppress(HostError):
                    self.state.apt.close(self.host.session())
