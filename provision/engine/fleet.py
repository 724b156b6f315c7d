"""All hosts in parallel. Every host is planned before any is changed, and one that fails stops no other."""

import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Self

from provision.engine.applier import Applier
from provision.engine.condition import condition
from provision.engine.guard import Consent
from provision.engine.host import Host
from provision.engine.outlook import foresee
from provision.engine.planner import plan
from provision.engine.prepare import Target
from provision.engine.rollback import Rollback
from provision.engine.verifier import verify
from provision.inventory.settings import overridden_settings
from provision.model.change import abridged
from provision.model.errors import HostError, InputError, Problem, Unreachable, merge_problems
from provision.model.events import Emit, Event, HostReport
from provision.records.saved_plan import SavedPlan
from provision.stack.pins import pinned, pins_of
from provision.transport.connector import Connector


class Fleet:
    def __init__(self, targets: list[Target], connector: Connector, emit: Emit, forks: int) -> None:
        self._targets = {target.name: target for target in targets}
        self._connector, self._emit = connector, emit
        self._pool = ThreadPoolExecutor(forks)
        self._hosts: dict[str, Host] = {}
        self._bad_input: list[Problem] = []
        self._bad_input_stops_all = True
        self._rollbacks: dict[str, Rollback] = {}
        self.reports = {name: HostReport(name) for name in self._targets}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        for host in list(self._hosts.values()):
            host.agent.close()

    def _attempt(self, work: Callable[[str], None], name: str) -> None:
        report = self.reports[name]
        try:
            work(name)
            report.status = "pending" if report.pending else "changed" if report.changes else "ok"
        except HostError as error:
            report.status = "unreachable" if isinstance(error, Unreachable) else "failed"
            report.error = error.problem.on(name)
        except InputError as error:
            report.status, report.error = "failed", error.problems[0].on(name)
            self._bad_input += [problem.on(name) for problem in error.problems] * self._bad_input_stops_all
        except Exception as error:  # a fault of ours must not take the other hosts down half-changed
            self._emit(Event(name, "log", traceback.format_exc()))
            hint = "this is a fault in provision; please report it with the log"
            report.status, report.error = (
                "failed",
                Problem(f"{type(error).__name__}: {error}", hint=hint).on(name),
            )
        self._emit(Event(name, "done", report.status))

    def _each(self, names: Iterable[str], work: Callable[[str], None]) -> None:
        list(self._pool.map(partial(self._attempt, work), names))
        if self._bad_input:
            problems = merge_problems(sorted(self._bad_input, key=lambda problem: problem.hosts))
            if self._targets.keys() - {host for problem in problems for host in problem.hosts}:
                hint = f"{problems[-1].hint}\nhint: to go on with the other hosts, leave these out with --limit"
                problems[-1] = replace(problems[-1], hint=hint)
            raise InputError(*problems)

    def _open(self, name: str, target: Target | None = None) -> Host:
        host = self._hosts[name] = Host(target or self._targets[name], self._connector, self._emit, self.reports[name])
        host.read_facts()
        return host

    def _plan(self, host: Host, from_inventory: bool = True) -> None:
        report = host.report
        report.changes = plan(host)
        report.reboot = any(change.reboot for change in report.changes)
        foresee(host, report.changes, from_inventory)

    def plan(self, saved: SavedPlan | None = None) -> None:
        """With a saved plan, any host on which this one differs stops the run."""

        def work(name: str) -> None:
            target, pins = self._targets[name], saved and saved.hosts[name]["pins"]
            host = self._open(name, replace(target, settings=pinned(target.settings, pins)) if pins else target)
            host.package_pins = saved.package_pins(name) if saved else {}
            host.expand()
            self._plan(host)
            host.report.warnings += overridden_settings(target.inventory, name)
            if saved and (moved := saved.moved(name, host.report.changes)):
                causes = (*moved[:20], *[f"and {len(moved) - 20} more"] * (len(moved) > 20))
                raise InputError(
                    Problem("things have moved since the plan was saved", causes=causes, hint="plan again")
                )

        self._each(self._targets, work)

    def add_to(self, saved: SavedPlan) -> None:
        for name, report in self.reports.items():
            if not report.error:
                saved.add(name, pins_of(report.stack) if report.stack else None, report.changes)

    def plan_rollback(self) -> None:
        def work(name: str) -> None:
            host = self._open(name)
            host.expand()
            self._rollbacks[name] = Rollback(host)
            self._rollbacks[name].prepare()
            self._plan(host, from_inventory=False)

        self._each(self._targets, work)

    def verify(self) -> None:
        def work(name: str) -> None:
            host = self._open(name)
            host.expand()
            verify(host)

        self._each(self._targets, work)

    def status(self) -> None:
        def work(name: str) -> None:
            host, changes = self._open(name), None
            try:
                host.expand()
                changes = plan(host) if host.target.roles else None
            finally:
                host.report.condition = condition(host, changes)

        self._bad_input_stops_all = False
        self._each(self._targets, work)

    def _apply_to(self, consent: Consent, name: str) -> None:
        report, rollback = self.reports[name], self._rollbacks.get(name)
        planned, report.changes, report.reboot = report.changes, [], False
        if rollback is None:
            Applier(self._hosts[name], planned, consent).run()
        elif rollback.record and Applier(self._hosts[name], planned, consent, rollback.expect_former_stack).run():
            rollback.finish()

    def _waves(self) -> Iterator[list[str]]:
        """A jump host goes after the hosts behind it, whose connections its reboot would cut."""
        waiting = {name: self._hosts[name].route for name, report in self.reports.items() if not report.error}
        while waiting:
            jumps = {(hop.hostname, hop.port) for route in waiting.values() for hop in route[:-1]}
            wave = [n for n, route in waiting.items() if not route or (route[-1].hostname, route[-1].port) not in jumps]
            yield wave or list(waiting)
            waiting = {name: route for name, route in waiting.items() if wave and name not in wave}

    def apply(self, consent: Consent, serial: int | None = None) -> None:
        self._bad_input_stops_all, failed = False, list[str]()
        for wave in list(self._waves()):
            for batch in (
                wave[start : start + (serial or len(wave))] for start in range(0, len(wave), serial or len(wave))
            ):
                if not failed:
                    self._each(batch, partial(self._apply_to, consent))
                    failed = [name for name in batch if serial and self.reports[name].error]
                    continue
                for report in map(self.reports.__getitem__, batch):
                    report.status, report.changes, report.reboot = "pending", [], False
                    report.pending.append(f"not started, since {abridged(failed)} failed")
