"""All hosts in parallel. Every host is planned before any is changed, and one that fails stops no other."""

import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Self

from provision.engine.applier import Applier
from provision.engine.guard import STILL_DRAINED, Consent
from provision.engine.host import Host
from provision.engine.in_service import candidate, outcome, was_left_out_of_service
from provision.engine.lock_file import LockFile
from provision.engine.lock_notes import notes_on_drift
from provision.engine.neighbours import Neighbours
from provision.engine.outlook import foresee
from provision.engine.planner import plan
from provision.engine.prepare import Target
from provision.engine.rollout import Outcome, Rollout
from provision.engine.shared_paths import clashes
from provision.engine.verifier import verify
from provision.inventory.settings import overridden_settings
from provision.model.change import Change
from provision.model.errors import HostError, InputError, NoPython, Problem, Unreachable, merge_problems
from provision.model.events import Emit, Event, HostReport
from provision.records.saved_plan import SavedPlan
from provision.stack.pins import pinned, pins_of

LOCKED_SETTINGS = ("driver", "cuda", "cudnn", "envs", "gpu", "roles")


def _keep_to(saved: SavedPlan, report: HostReport) -> None:
    """What the saved plan did not list as "may run" must not run."""
    report.changes = [each for each in report.changes if not each.may_run or saved.lists(report.name, each.id)]
    report.outlook.may_run = [each for each in report.outlook.may_run if saved.lists(report.name, each.id)]


class Fleet:
    def __init__(
        self, targets: list[Target], neighbours: Neighbours, emit: Emit, forks: int, lock: LockFile | None = None
    ) -> None:
        self.lock = lock
        self.shows_private = False  # the contents of private files
        self.targets = {target.name: target for target in targets}
        self._neighbours, self._connector, self._emit = neighbours, neighbours.connector, emit
        self._pool = ThreadPoolExecutor(forks)
        self.hosts: dict[str, Host] = {}
        self._bad_input: list[Problem] = []
        self._bad_input_stops_all = True
        self.reports = {name: HostReport(name) for name in self.targets}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        for host in list(self.hosts.values()):
            host.agent.close()
        self._neighbours.close()

    def _attempt(self, work: Callable[[str], None], name: str) -> None:
        report = self.reports[name]
        try:
            work(name)
            report.status = "pending" if report.pending else "changed" if report.changes else "ok"
        except HostError as error:
            if name in self.hosts and report.stack and not isinstance(error, Unreachable):
                from provision.engine.doctor import explain

                with suppress(HostError):
                    explain(self.hosts[name], error)
            report.status = "unreachable" if isinstance(error, Unreachable) else "failed"
            report.error = error.problem.on(name)
        except InputError as error:
            report.status, report.error = "failed", error.problems[0].on(name)
            self._bad_input += [problem.on(name) for problem in error.problems] * self._bad_input_stops_all
        except OSError as error:  # the host's own come as HostError
            self._emit(Event(name, "log", traceback.format_exc()))
            message = f"on this machine: {error.strerror or error}" + (f": {error.filename}" if error.filename else "")
            report.status, report.error = "failed", Problem(message, hint="see to that, then run it again").on(name)
        except Exception as error:  # a fault of ours must not take the other hosts down half-changed
            self._emit(Event(name, "log", traceback.format_exc()))
            hint = "this is a fault in provision; please report it with the log"
            report.status, report.error = (
                "failed",
                Problem(f"{type(error).__name__}: {error}", hint=hint).on(name),
            )
        report.preliminaries += self._connector.replaced_keys(name)
        if (host := self.hosts.get(name)) and report.status != "unreachable":
            host.end_downloads()
        self._emit(Event(name, "done", report.status))

    def each(self, names: Iterable[str], work: Callable[[str], None]) -> None:
        list(self._pool.map(partial(self._attempt, work), names))
        if self._bad_input:
            problems = merge_problems(sorted(self._bad_input, key=lambda problem: problem.hosts))
            if self.targets.keys() - {host for problem in problems for host in problem.hosts}:
                hint = f"{problems[-1].hint}\nhint: to go on with the other hosts, leave these out with --limit"
                problems[-1] = replace(problems[-1], hint=hint)
            raise InputError(*problems)

    def open(self, name: str, target: Target | None = None) -> Host:
        host = self.hosts[name] = Host(target or self.targets[name], self._neighbours, self._emit, self.reports[name])
        host.shows_private = self.shows_private
        host.read_facts()
        return host

    def _expand_under_lock(self, host: Host) -> None:
        lock, report = self.lock, host.report
        host.lock = lock.hosts.get(report.name) if lock else None
        host.is_lock_strict = bool(lock and lock.strict)
        if host.lock and host.target.is_update:
            from provision.engine.lock_driver import with_hosts_driver

            host.lock = with_hosts_driver(host, host.lock)
        host.expand()
        if not lock or host.target.is_update or not report.stack:
            return
        if host.honoured and host.honoured.lost:
            hint = "`provision lock` keeps the rest and chooses anew for these; then apply"
            raise InputError(
                Problem(f"parts of {lock.name} cannot stay on this host", (), tuple(host.honoured.lost), hint)
            )
        stale = host.honoured.stale if host.honoured else ["the host is not in it"] * lock.strict
        if stale and lock.strict:
            raise InputError(
                Problem(f"{lock.name} does not match the inventory", (), tuple(stale), "run `provision lock`")
            )
        report.warnings += [f"{lock.name} is not followed in all: {'; '.join(stale)}"] * bool(stale)

    def plan_host(self, host: Host, from_inventory: bool = True) -> None:
        report = host.report
        report.changes = plan(host)
        report.reboot = any(change.reboot for change in report.changes)
        foresee(host, report.changes, from_inventory)

    def plan(self, saved: SavedPlan | None, may_install_python: Callable[[str], bool]) -> None:
        """With a saved plan, any host on which this one differs stops the run."""

        def work(name: str) -> None:
            target, pins = self.targets[name], saved and saved.hosts[name]["pins"]
            target = replace(target, settings=pinned(target.settings, pins)) if pins else target
            try:
                host = self.open(name, target)
            except NoPython:
                if not may_install_python(name):
                    self.reports[name].pending.append("it has no Python to plan with; `apply` installs python3 first")
                    return
                self._emit(Event(name, "step", "installing python3"))
                self._connector.install_python(target.login, target.settings.mirror.proxy)
                self.reports[name].preliminaries.append("python3 was installed, to plan with")
                host = self.open(name, target)
            host.package_pins = saved.package_pins(name) if saved else {}
            self._expand_under_lock(host)
            self.plan_host(host)
            host.report.warnings += notes_on_drift(host)
            host.report.warnings += overridden_settings(target.inventory, name)
            if saved:
                _keep_to(saved, host.report)
            if saved and (moved := saved.moved(name, host.report.changes)):
                causes = (*moved[:20], *[f"and {len(moved) - 20} more"] * (len(moved) > 20))
                raise InputError(
                    Problem("things have moved since the plan was saved", causes=causes, hint="plan again")
                )

        self.each(self.targets, work)
        if problems := clashes(host for host in self.hosts.values() if not host.report.error):
            raise InputError(*problems)

    def add_to(self, saved: SavedPlan) -> None:
        for name, report in self.reports.items():
            if not report.error and name in self.hosts:
                pins = pins_of(report.stack) if report.stack else None
                saved.add(name, pins, report.changes, [each.id for each in report.outlook.may_run])

    def verify(self) -> None:
        def work(name: str) -> None:
            host = self.open(name)
            if self.lock and host.target.settings.envs:
                from provision.engine.lock_checks import envs_still_as_locked  # it brings the resolver

                host.lock = envs_still_as_locked(host, self.lock)
            host.expand()
            if host.resume_steps.changes:
                host.journal.refresh()
                host.report.warnings += [STILL_DRAINED] * host.journal.drained
            verify(host)

        self.each(self.targets, work)

    def status(self) -> None:
        from provision.engine.condition import condition

        def work(name: str) -> None:
            host, changes = self.open(name), None
            try:
                self._expand_under_lock(host)
                changes = plan(host) if host.target.roles else None
            finally:
                host.report.condition = condition(host, changes)

        self._bad_input_stops_all = False
        self.each(self.targets, work)

    def _record(self, host: Host) -> None:
        """What `-e` changed goes only into a new entry."""
        report, target = host.report, host.target
        if not self.lock or self.lock.strict or not report.stack or report.pending or not host.steps.is_whole:
            return
        is_overridden = any(name in target.inventory.extra_vars for name in LOCKED_SETTINGS)
        if host.honoured and (host.honoured.is_whole or is_overridden):
            return
        from provision.engine.locker import after_apply

        try:
            self.lock.save({report.name: after_apply(host)})
        except (HostError, InputError, OSError) as error:
            report.warnings.append(f"{self.lock.name} was not written ({error}); run `provision lock`")
            return
        report.warnings = [text for text in report.warnings if not text.startswith(self.lock.name)]
        report.warnings += [f"the versions are in {self.lock.name}; keep it with the inventory"]
        report.warnings += [f"not locked: {text}" for text in host.left_out]

    def carry_out(self, host: Host, planned: list[Change], consent: Consent) -> None:
        may_have_updated_driver = bool(self.lock and host.report.stack) and host.may_update_driver
        try:
            if Applier(host, planned, consent).run() and not host.target.is_update:
                self._record(host)
        finally:
            if self.lock and may_have_updated_driver and host.report.changes:
                from provision.engine.lock_driver import record_driver

                record_driver(host, self.lock)

    def _apply_to(self, consent: Consent, name: str) -> None:
        report = self.reports[name]
        planned, report.changes, report.reboot = report.changes, [], False
        self.carry_out(self.hosts[name], planned, consent)

    def _waves(self) -> Iterator[list[str]]:
        """A jump host goes after the hosts behind it, whose connections its reboot would cut."""
        waiting = {
            name: self.hosts[name].route
            for name, report in self.reports.items()
            if not report.error and name in self.hosts
        }
        while waiting:
            jumps = {(hop.hostname, hop.port) for route in waiting.values() for hop in route[:-1]}
            wave = [n for n, route in waiting.items() if not route or (route[-1].hostname, route[-1].port) not in jumps]
            yield wave or list(waiting)
            waiting = {name: route for name, route in waiting.items() if wave and name not in wave}

    def apply(self, consent: Consent, serial: int | None = None) -> None:
        def change(batch: list[str]) -> dict[str, Outcome]:
            self.each(batch, partial(self._apply_to, consent))
            return dict(zip(batch, self._pool.map(outcome, [self.hosts[name] for name in batch]), strict=True))

        self._bad_input_stops_all = False
        read = [name for name, host in self.hosts.items() if hasattr(host, "journal")]
        rollout = Rollout(serial, [name for name in read if was_left_out_of_service(self.hosts[name])])
        for wave in list(self._waves()):
            for name, reason in rollout.run([candidate(self.hosts[name]) for name in wave], change).items():
                report = self.reports[name]
                report.status, report.changes, report.reboot = "pending", [], False
                report.pending.append(f"not started, since {reason}")
