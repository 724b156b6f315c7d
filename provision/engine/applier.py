"""Carries a plan out on one host: changes, handlers, at most one reboot, checks."""

import getpass
import socket
import time
from dataclasses import dataclass, replace

from provision.engine.env_work import EnvWork
from provision.engine.guard import IF_STILL_IN_USE, HeldBack, stop_if_in_use
from provision.engine.host import Host
from provision.engine.planner import examine
from provision.engine.reboot import is_controller, reboot
from provision.engine.steps import Step
from provision.engine.verifier import NotVerified, verify
from provision.facts.gather import gather
from provision.model.change import Change
from provision.model.errors import HostError, Unreachable
from provision.records.journal import Journal
from provision.resources.apt_index import AptIndex
from provision.resources.kernel_module import KernelModule
from provision.resources.reboot import Reboot
from provision.resources.state import State


@dataclass(frozen=True)
class Consent:
    approved: bool = False  # by --yes, or on a terminal
    force: bool = False
    reboot: bool = True


class Applier:
    def __init__(self, host: Host, planned: list[Change], consent: Consent) -> None:
        self.host, self.consent = host, consent
        self.planned = {change.id: change for change in planned}
        self.awaiting_reboot: list[tuple[Step, Change]] = []
        self.envs = EnvWork(host, consent.force)
        self.not_done = list(host.steps.changes)

    def _take_over(self) -> None:
        host = self.host
        holder = f"{getpass.getuser()}@{socket.gethostname()} at {time.strftime('%Y-%m-%d %H:%M:%S %Z')}"
        self.journal = Journal(host.agent)
        self.journal.open(host.session().do("lock", holder=holder))
        self.state = State(host.agent, AptIndex())

    def _check_approval(self, step: Step, change: Change) -> None:
        planned = self.planned.get(step.id)
        if surprise := sorted(set(change.removals) - set(planned.removals if planned else ())):
            raise HeldBack(
                f"`{step.title}` would now remove {', '.join(surprise[:6])}, which the plan did not list; apply again"
            )
        if change.disruptive and not (planned and planned.disruptive):
            raise HeldBack(f"`{step.title}` would now disturb the stack, which the plan did not show; apply again")
        if change.disruptive and not change.env and not self.consent.force:
            stop_if_in_use(self.host, f"`{step.title}`", rebooting=False)

    def _carry_out(self, step: Step) -> None:
        host, state, resource = self.host, self.state, step.resource
        with host.blaming(step):
            if self.envs.is_held(step) or (change := examine(host, state, step)) is None:
                return
            if change.reboot:
                state.reboot_due = True
                self.awaiting_reboot.append((step, step.label(change)))
                if isinstance(resource, Reboot):  # nothing on the host would show that it is still owed
                    self.journal.reboot_asked_in = host.facts.boot_id
                    self.journal.save()
                return
            self._check_approval(step, change)
            if not self.envs.may_begin(step, change):
                return
            self.journal.intend(step.label(change), list(step.notify))
            resource.apply(host.session(step), state, change)
            state.forget()
            state.load(resource.reads())
            if left := resource.remaining(host.session(step), state):
                raise HostError("the change did not take", [f"still to do: {left.summary}"])
            host.report.changes.append(step.label(change))

    def _run_handlers(self) -> None:
        handlers = self.host.steps.handlers
        for name in dict.fromkeys(step.handles for step in handlers):
            if name in self.journal.handlers:
                for step in handlers:
                    if step.handles == name:
                        self._carry_out(step)
                self.journal.handlers.remove(str(name))
                self.journal.save()

    def _check_reboot_allowed(self) -> None:
        host, due = self.host, "a reboot is due"
        if is_controller(host):
            raise HeldBack(f"{due}, and provision never reboots the machine it runs on; reboot, then apply again")
        if not self.consent.reboot or host.target.settings.reboot == "never":
            raise HeldBack(f"{due}; reboot the host, then apply again to verify it")
        if not host.agent.is_root:
            raise HeldBack(f"{due}, and {host.agent.login} cannot use sudo; reboot the host, then apply again")
        if host.facts.driver_works and not self.consent.approved:
            raise HeldBack(f"{due} on a host that works; apply again with --yes")
        if not self.consent.force:
            stop_if_in_use(host, "the reboot", rebooting=True)

    def _follow_new_kernel(self) -> None:
        """A step may have installed a kernel, and that is the one whose modules must be there."""
        planned, actual = self.host.facts.kernel.next, gather(self.host.agent, {}).kernel.next

        def retarget(step: Step) -> Step:
            if isinstance(step.resource, KernelModule) and step.resource.kernel == planned:
                return replace(step, resource=replace(step.resource, kernel=actual))
            return step

        self.awaiting_reboot = [(retarget(step), change) for step, change in self.awaiting_reboot]
        for step in self.host.steps.changes if actual != planned else ():
            if isinstance(step.resource, KernelModule) and step.resource.state == "built":
                self._carry_out(retarget(step))

    def _reboot(self) -> None:
        host, waiting = self.host, self.awaiting_reboot
        self._check_reboot_allowed()
        timeouts = [step.resource.reboot_timeout for step, _ in waiting if isinstance(step.resource, Reboot)]
        reboot(host, max(timeouts, default=Reboot.reboot_timeout))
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
        host = self.host
        if not self.consent.approved and (risky := [c.summary for c in self.planned.values() if c.disruptive]):
            raise HeldBack(
                f"nothing was changed, since this disturbs what is installed: {risky[0]}; apply again with --yes"
            )
        self._take_over()
        self.state.load(read for step in host.steps.changes for read in step.resource.reads())
        for step in host.steps.changes:
            self._carry_out(step)
            del self.not_done[0]
        self._run_handlers()
        self._follow_new_kernel()
        if self.awaiting_reboot or self.journal.reboot_asked_in == host.facts.boot_id:
            self._reboot()

    def run(self) -> None:
        report = self.host.report
        report.warnings = [warning for warning in report.warnings if not warning.endswith(IF_STILL_IN_USE)]
        try:
            if self.planned:
                self._change()
            verify(self.host, self.envs.held)
        except HeldBack as held:
            report.pending += [str(held), *self.envs.settle(self.not_done)]
        except Unreachable:
            raise
        except HostError as error:
            notes = self.envs.settle(error.steps if isinstance(error, NotVerified) else self.not_done)
            error.problem = replace(error.problem, causes=(*error.problem.causes, *notes))
            raise
        else:
            self.envs.settle([])
