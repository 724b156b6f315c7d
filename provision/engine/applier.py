"""Carries a plan out on one host: fetch, drain, changes, handlers, at most one reboot, checks, resume."""

import getpass
import socket
import time
from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from dataclasses import replace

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
from provision.engine.reboot import reboot, why_not_to_reboot
from provision.engine.recorder import Recorder
from provision.engine.shared_paths import turn_at
from provision.engine.steps import Step, Steps
from provision.engine.verifier import NotVerified, verify
from provision.engine.way_back import way_back
from provision.facts.kernel import KERNELS
from provision.model.change import Change, abridged
from provision.model.errors import HostError, Unreachable
from provision.records.journal import Journal
from provision.resources.apt_files import ARCHIVES, download
from provision.resources.apt_index import AptIndex
from provision.resources.kernel_module import KernelModule
from provision.resources.reboot import Reboot
from provision.resources.state import LeftAsItWas, State


class Applier:
    def __init__(
        self, host: Host, planned: list[Change], consent: Consent, before_checks: Callable[[], None] | None = None
    ) -> None:
        """With `before_checks` the run is a rollback, and is not itself recorded."""
        self.host, self.consent, self.before_checks = host, consent, before_checks
        self.planned = {change.id: change for change in planned}
        self.awaiting_reboot: list[tuple[Step, Change]] = []
        self.envs = EnvWork(host, consent)
        self.not_done = list(host.steps.changes)
        self.recorder: Recorder | None = None
        self.state: State | None = None
        self.journal = host.journal
        self.has_drained = self.is_draining = False

    def _take_over(self) -> State:
        host, person = self.host, f"{getpass.getuser()}@{socket.gethostname()}"
        host.session().do("lock", holder=f"{person} at {time.strftime('%Y-%m-%d %H:%M:%S %Z')}")
        self.journal = Journal(host.agent)
        self.journal.refresh()
        self.recorder = None if self.before_checks else Recorder(host, self.journal, person, self.consent.began)
        self.state = State(host.agent, AptIndex(host.package_pins))
        self.state.awaited_boot = self.journal.awaited_boot
        return self.state

    def _check_approval(self, step: Step, change: Change) -> None:
        planned, again = self.planned.get(step.id), "which the plan did not show; apply again"
        if surprise := sorted(set(change.removals) - set(planned.removals if planned else ())):
            raise HeldBack(f"`{step.title}` would now remove {abridged(surprise)}, {again}")
        if change.disruptive and not (planned and planned.disruptive) and not self.envs.has_begun(change):
            raise HeldBack(f"`{step.title}` would now disturb the stack, {again}")
        extra = [str(move) for move in change.packages if not planned or move not in planned.packages]
        if extra and self.consent.exact and not (planned and planned.provisional):
            raise HeldBack(f"`{step.title}` would now make the change {abridged(extra)}, {again}")

    def _fetch_first(self, state: State, step: Step, change: Change) -> None:
        """From a new driver to the reboot the GPU is of no use, so that time is not spent downloading."""
        session = self.host.session(step)
        if self.recorder:
            self.recorder.keep_packages(step, change)
        if incoming := {move.name: move.after for move in change.packages if move.after and self.recorder}:
            download(session, incoming, ARCHIVES, state.apt.options)
        for later in (self.planned.get(each.id) for each in self.not_done[1:] if self.recorder):
            if later and later.files:
                incoming = {move.name: move.after for move in later.packages if move.after}
                try:
                    download(session, incoming, ARCHIVES, state.apt.options)
                except Unreachable:
                    raise
                except HostError as error:  # as when a later step has yet to add their repository
                    session.say("output", f"not fetched ahead: {error}")

    def _run_apart(self, steps: Steps) -> None:
        """Drain and resume roles. What they do is not part of the stack, so it is not recorded."""
        recorder, self.recorder = self.recorder, None
        try:
            for step in steps.changes:
                self._carry_out(step)
            self._run_handlers(steps.handlers)
        finally:
            self.recorder = recorder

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
        return any(c.reboot for c in self.planned.values()) and not why_not_to_reboot(self.host, self.consent)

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
        with turn_at(host, self.planned.get(step.id)), host.blaming(step):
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
            if change.interrupts:
                self._fetch_first(state, step, change)
                self._make_way(f"`{step.title}`", self._will_reboot)
                # The wait may have been long.
                state.forget()
                if (change := examine(host, state, step)) is None:
                    return
                self._check_approval(step, change)
            if not self.envs.may_begin(step, change):
                return
            self.journal.notify(step.notify)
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
            host.report.changes.append(step.label(change))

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
        if state.kernel.next != host.facts.kernel.next and not self.before_checks:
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
        self._run_handlers(host.steps.handlers)
        self._follow_new_kernel()
        if self.awaiting_reboot or self.journal.reboot_asked_in == host.facts.boot_id:
            self._reboot()
        self._check_against_real_kernel()

    def _settle(self, unfinished: Iterable[Step]) -> list[str]:
        if (notes := self.envs.settle(unfinished)) and self.recorder:
            self.recorder.note_envs()
        return notes + [STILL_DRAINED] * (self.journal.drained and not self.is_draining)

    def _close(self) -> None:
        """The host is verified: its record is whole, and it may take work again."""
        self.envs.settle([])
        self.host.end_downloads(discard_parts=True)
        is_open = self.journal.open_record or self.journal.drained or self.journal.awaited_boot
        if is_open and self.host.steps.is_whole:
            if self.state is None:
                self._take_over()
            if self.journal.drained:
                self._run_apart(self.host.resume_steps)
            self.journal.open_record, self.journal.drained = None, False
            self.journal.awaited_boot = None
            self.journal.save()

    def run(self) -> bool:
        """Whether it got as far as verifying the host."""
        report = self.host.report
        try:
            if self.planned:
                self._change()
            self._stop_if_asked("the checks")
            if self.before_checks:
                self.before_checks()
            verify(self.host, self.envs.held)
            self._close()
            return True
        except HeldBack as held:
            report.pending += [str(held), *self._settle(self.not_done)]
            return False
        except Unreachable:
            raise
        except HostError as error:
            notes = []
            with suppress(HostError):  # on a full disk it cannot; the next run does
                notes = self._settle(error.steps if isinstance(error, NotVerified) else self.not_done)
            if self.recorder and self.recorder.has_effect:
                with suppress(HostError):
                    notes.append(way_back(self.host, self.recorder.record))
            error.problem = replace(error.problem, causes=(*error.problem.causes, *notes))
            raise
        finally:
            if self.state:
                with suppress(HostError):
                    self.state.apt.close(self.host.session())
