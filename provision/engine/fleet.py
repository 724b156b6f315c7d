"""Works on all hosts in parallel, and owns their connections. A host that fails stops no other.

Hosts wait for each other between two calls of this class. Where plays make them wait in mid-run, each has a thread of
its own, and `Meetings` keeps to `--forks`.
"""

import threading
import traceback
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple, Self

from provision.engine.connection import Connection, StartAgain
from provision.engine.consent import Consent
from provision.engine.early_logins import EarlyLogins
from provision.engine.host import Host, read_host
from provision.engine.in_service import candidate, outcome, was_left_out_of_service
from provision.engine.meetings import Meetings
from provision.engine.neighbours import Neighbours
from provision.engine.peers import hosts_to_follow
from provision.engine.plan import Plan
from provision.engine.rollout import Outcome, Rollout
from provision.engine.targets import Target, as_delegate
from provision.model.errors import HostError, InputError, Problem, Unreachable, merge_problems
from provision.model.events import Emit, Event, HostReport
from provision.tasks.fact_variables import fact_variables


class Planned(NamedTuple):
    host: Host
    plan: Plan


# One host's run. It yields its plan, waits until every host has one, and is then sent the user's consent.
HostRun = Generator[Planned, Consent, None]


def _ignore(event: Event) -> None:
    """Take the events of a host that is not one of the run's own."""


class Fleet:
    def __init__(
        self, targets: list[Target], neighbours: Neighbours, early_logins: EarlyLogins, emit: Emit, forks: int
    ) -> None:
        self.targets = {target.name: target for target in targets}
        self.reports = {
            target.name: HostReport(target.name, has_all_checks=target.playbook.has_all_checks) for target in targets
        }
        self.hosts: dict[str, Host] = {}  # those whose facts have been read
        self.connector = neighbours.connector
        self.emit = emit
        self._neighbours = neighbours
        self._early_logins = early_logins
        self._meetings = Meetings(self.targets, forks)
        may_wait = any(playbook.may_wait for target in targets for playbook in target.playbooks)
        self._pool = ThreadPoolExecutor(len(targets) if may_wait else forks)
        self._delegates: dict[str, Host | HostError] = {}  # those that are not among the targets
        self._opening_delegate = threading.Lock()
        self._connections: list[Connection] = []
        self._runs: dict[str, HostRun] = {}
        self._planned: dict[str, Planned] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        for connection in list(self._connections):
            connection.close()
        self._neighbours.close()

    def connect(self, target: Target, wants_root: bool = False) -> Connection:
        """Connect to a host. With `wants_root`, a user at a terminal is asked for a password if sudo needs one."""
        self.emit(Event(target.name, "step", "connecting"))
        connection = self._early_logins.connection_for(target.login)
        self._connections.append(connection)
        if wants_root:
            connection.ask_for_sudo()
        return connection

    def read_facts(self, target: Target, connection: Connection) -> Host:
        report = self.reports[target.name]
        host = read_host(target, connection, self._neighbours, report, self.emit, self._meetings, self._other_host)
        self.hosts[target.name] = host
        self._meetings.note_facts(target.name, cache(partial(fact_variables, host.facts)))
        return host

    def _other_host(self, name: str) -> Host:
        """Return a host that a task is delegated to. One of this run's own is shared, since that holds its lock."""
        if name in self.targets:
            self._meetings.wait_for_facts([name])
            if name not in self.hosts:
                raise Unreachable("its facts could not be read")
            return self.hosts[name]

        with self._opening_delegate:
            if name not in self._delegates:
                try:
                    self._delegates[name] = self._open_delegate(name)
                except HostError as error:  # every host's task would otherwise wait for the same timeout
                    self._delegates[name] = error
            found = self._delegates[name]
        if isinstance(found, HostError):
            raise Unreachable(found.problem.message)
        return found

    def _open_delegate(self, name: str) -> Host:
        target = as_delegate(next(iter(self.targets.values())), name, self._neighbours.login_of)
        connection = Connection(self.connector, target.login)
        self._connections.append(connection)
        host = read_host(
            target, connection, self._neighbours, HostReport(name), _ignore, self._meetings, self._other_host
        )
        self._meetings.facts[name] = cache(partial(fact_variables, host.facts))
        return host

    def open(self, name: str, wants_root: bool = False) -> Host:
        """Connect to a host and read its facts."""
        target = self.targets[name]
        return self.read_facts(target, self.connect(target, wants_root))

    def each(self, names: Iterable[str], work: Callable[[str], None], bad_input_stops_all: bool = True) -> None:
        """Do the work for each host, and put its outcome in the host's report. Return when all have ended."""
        names = list(names)
        self._meetings.expect(names)

        def take_turn(name: str) -> list[Problem]:
            with self._meetings.working_on(name):
                return self._attempt(work, name)

        problems = []
        for own_problems in self._pool.map(take_turn, names):
            problems += own_problems
        if problems and bad_input_stops_all:
            raise self._input_error(problems)

    def plan(self, names: Iterable[str], run: Callable[[str], HostRun]) -> list[Planned]:
        """Take each host's run as far as its plan. Return the plans that could be made."""

        def until_planned(name: str) -> None:
            self._runs[name] = run(name)
            planned = next(self._runs[name], None)
            if planned:
                self._planned[name] = planned

        self.each(names, until_planned)
        return [self._planned[name] for name in self.targets if name in self._planned]

    def apply(self, consent: Consent, serial: int | None = None) -> None:
        """Take the planned hosts' runs to their end, in the order that the rollout decides."""

        def until_done(name: str) -> None:
            self._clear_plan(name)
            with suppress(StopIteration):
                self._runs[name].send(consent)

        def change(batch: list[str]) -> dict[str, Outcome]:
            self.each(batch, until_done, bad_input_stops_all=False)
            outcomes = self._pool.map(outcome, [self._planned[name].host for name in batch])
            return dict(zip(batch, outcomes, strict=True))

        rollout = Rollout(serial, [name for name, host in self.hosts.items() if was_left_out_of_service(host)])
        follows = {
            name: hosts_to_follow(self._meetings, name, self.targets[name].playbook.fleetwide) for name in self._planned
        }
        self._meetings.start_applying(name for name in self.targets if name not in self._planned)
        for wave in self._waves(frozenset().union(*follows.values())):
            candidates = [replace(candidate(*self._planned[name]), follows=follows[name]) for name in wave]
            for name, reason in rollout.run(candidates, change).items():
                self.leave_pending(name, f"not started, since {reason}")

    def leave_pending(self, name: str, reason: str) -> None:
        """Report that a host's plan has not been carried out."""
        self._clear_plan(name)
        self.reports[name].status = "pending"
        self.reports[name].pending.append(reason)

    def _clear_plan(self, name: str) -> None:
        """From here on the report lists the changes that were made, and not those that were planned."""
        self.reports[name].changes = []
        self.reports[name].reboot = False

    def _waves(self, awaited: frozenset[str]) -> Iterator[list[str]]:
        """Yield the planned hosts in groups. A jump host goes after those behind it, whom its reboot would cut off.

        That gives way to the order of the plays, which has others wait for the `awaited` hosts.
        """
        routes = {name: self._planned[name].host.connection.route for name in self.targets if name in self._planned}
        while routes:
            jump_hosts: set[tuple[str, int]] = set()
            for route in routes.values():
                jump_hosts.update((hop.hostname, hop.port) for hop in route[:-1])
            wave = []
            for name, route in routes.items():
                if not route or name in awaited or (route[-1].hostname, route[-1].port) not in jump_hosts:
                    wave.append(name)
            wave = wave or list(routes)  # they are each other's jump hosts, so no order helps
            yield wave
            routes = {name: route for name, route in routes.items() if name not in wave}

    def _work_until_done(self, work: Callable[[str], None], name: str) -> None:
        try:
            work(name)
        except StartAgain:
            self.hosts.pop(name, None)
            report = self.reports[name]
            for remarks in (report.warnings, report.notes, report.pending, report.messages):
                remarks.clear()
            work(name)

    def _attempt(self, work: Callable[[str], None], name: str) -> list[Problem]:
        """Do one host's work. Return the problems, if it found the user's input to be wrong."""
        report = self.reports[name]
        bad_input = []
        try:
            self._work_until_done(work, name)
            report.status = report.status_after_success()
        except Exception as error:  # even a fault of ours must not take the other hosts down half-changed
            report.status = "unreachable" if isinstance(error, Unreachable) else "failed"
            report.error = self._problem_in(name, error).on(name)
            self._meetings.note_stopped(name)
            if isinstance(error, InputError):
                bad_input = [problem.on(name) for problem in error.problems]

        report.preliminaries += self.connector.replaced_keys(name)
        if name in self.hosts and report.status != "unreachable":
            self.hosts[name].end_downloads()
        self.emit(Event(name, "done", report.status))
        return bad_input

    def _problem_in(self, name: str, error: Exception) -> Problem:
        if isinstance(error, HostError):
            return error.problem
        if isinstance(error, InputError):
            return error.problems[0]
        self.emit(Event(name, "log", traceback.format_exc()))
        if not isinstance(error, OSError):
            hint = "this is a fault in provision; please report it with the log"
            return Problem(f"{type(error).__name__}: {error}", hint=hint)
        # A host's own errors come as HostError.
        message = f"on this machine: {error.strerror or error}"
        if error.filename:
            message += f": {error.filename}"
        return Problem(message, hint="see to that, then run it again")

    def _input_error(self, problems: list[Problem]) -> InputError:
        merged = merge_problems(sorted(problems, key=lambda problem: problem.hosts))
        affected = {host for problem in merged for host in problem.hosts}
        if self.targets.keys() - affected:
            hint = f"{merged[-1].hint}\nhint: to go on with the other hosts, leave these out with --limit"
            merged[-1] = replace(merged[-1], hint=hint)
        return InputError(*merged)
