"""All hosts in parallel. Every host is planned before any is changed, and one that fails stops no other."""

import traceback
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Self

from provision.engine.applier import Applier, Consent
from provision.engine.host import Host
from provision.engine.planner import plan
from provision.engine.prepare import Target
from provision.engine.verifier import verify
from provision.model.errors import HostError, InputError, Problem, Unreachable, merge_problems
from provision.model.events import Emit, Event, HostReport
from provision.transport.connector import Connector


class Fleet:
    def __init__(self, targets: list[Target], connector: Connector, emit: Emit, forks: int) -> None:
        self._targets = {target.name: target for target in targets}
        self._connector, self._emit = connector, emit
        self._pool = ThreadPoolExecutor(forks)
        self._hosts: dict[str, Host] = {}
        self._bad_input: list[Problem] = []
        self._changing = False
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
            self._bad_input += [] if self._changing else [problem.on(name) for problem in error.problems]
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

    def _open(self, name: str) -> Host:
        host = self._hosts[name] = Host(self._targets[name], self._connector, self._emit, self.reports[name])
        host.study()
        return host

    def plan(self) -> None:
        def work(name: str) -> None:
            report = self.reports[name]
            report.changes = plan(self._open(name))
            report.reboot = any(change.reboot for change in report.changes)

        self._each(self._targets, work)

    def verify(self) -> None:
        self._each(self._targets, lambda name: verify(self._open(name)))

    def apply(self, consent: Consent) -> None:
        def work(name: str) -> None:
            report = self.reports[name]
            planned, report.changes, report.reboot = report.changes, [], False
            Applier(self._hosts[name], planned, consent).run()

        self._changing = True
        waiting = {name: self._hosts[name].route for name, report in self.reports.items() if not report.error}
        while waiting:
            # A jump host goes after the hosts behind it, whose connections its reboot would cut.
            jumps = {(hop.hostname, hop.port) for route in waiting.values() for hop in route[:-1]}
            wave = [n for n, route in waiting.items() if not route or (route[-1].hostname, route[-1].port) not in jumps]
            self._each(wave or list(waiting), work)
            waiting = {name: route for name, route in waiting.items() if wave and name not in wave}
