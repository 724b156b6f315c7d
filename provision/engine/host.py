"""One host for the length of a run: its connection, facts, steps and report."""

import getpass
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

from provision.artifacts.network import Network
from provision.diagnose.rules import with_remedy
from provision.engine.fact_variables import fact_variables
from provision.engine.neighbours import Neighbours
from provision.engine.path_variables import asking
from provision.engine.prepare import Target
from provision.engine.roles import Role
from provision.engine.steps import HIDDEN, Selection, Step, Steps, expand_roles
from provision.facts.gather import gather
from provision.model.errors import Citation, HostError, InputError, Problem, Unreachable
from provision.model.events import Emit, Event, HostReport
from provision.model.lock import HostLock
from provision.records.history import History
from provision.records.journal import Journal
from provision.resources.declared_urls import declared_urls
from provision.resources.state import State
from provision.stack.conda_homes import candidate_prefixes
from provision.stack.routes import routes_for
from provision.transport.agent import Agent
from provision.transport.session import CommandFailed, Session

if TYPE_CHECKING:
    from provision.engine.role_variables import StackView
    from provision.stack.locking import Honoured


class Host:
    """Connects, and works out what the host should have. Changes nothing."""

    journal: Journal
    planning_state: State  # what the plan read

    def __init__(self, target: Target, neighbours: Neighbours, emit: Emit, report: HostReport) -> None:
        self.target, self.neighbours, self.emit, self.report = target, neighbours, emit, report
        self.connector = connector = neighbours.connector
        self.shows_private = False  # the contents of private files
        self.foreseen_steps: set[str] = set()  # the plan knew exactly what these would find
        self.has_had_driver = False
        self.is_verified = self.awaits_users_reboot = False
        self.foreign_envs: dict[str, InputError] = {}
        self.package_pins: dict[str, str] = {}
        self.lock: HostLock | None = None
        self.honoured: Honoured | None = None
        self.left_out: list[str] = []  # of its lock
        self.notified: tuple[str, ...] = ()  # handlers that are due whatever the steps do
        self.is_lock_strict = False
        self._locked_through: Agent | None = None
        self._boot_notes: list[str] = []
        self.announce("connecting")
        self.route = connector.route(target.login)
        self.agent = connector.connect(target.login, self.route)

    def read_facts(self) -> None:
        settings = self.target.settings
        self.announce("reading facts")
        prefixes: dict[str, Sequence[str]] = {
            name: candidate_prefixes(settings.conda, name) for name in settings.accounts(self.agent.login)
        }
        self.facts = gather(self.agent, prefixes)
        self.report.system = self.facts.system
        if not hasattr(self, "network"):
            self.journal = Journal(self.agent, self.facts)
            channels = [*settings.conda.channels, *(channel for env in settings.envs for channel in env.channels)]
            routes = routes_for(settings.mirror, self.facts.arch, self.facts.apt_sources, channels)
            self.network = Network(settings.mirror, self.facts, routes, self._named_sources)

    def _named_sources(self) -> list[str]:
        groups = (self.steps, self.drain_steps, self.resume_steps)
        resources = [step.resource for group in groups for step in (*group.changes, *group.handlers)]
        return [url for resource in resources for url in declared_urls(resource)]

    def end_downloads(self, discard_parts: bool = False) -> None:
        if hasattr(self, "network"):
            self.network.close(self.agent, discard_parts)
            notes = [f"`mirror: auto` chose {url} for {source}" for source, url in self.network.fastest.items()]
            self.report.warnings += [note for note in notes if note not in self.report.warnings]

    def expand(self, quietly: bool = False) -> None:
        """`quietly` leaves the report as it is."""
        self.view = cache(partial(self._view, HostReport("") if quietly else self.report))
        target, variables = self.target, fact_variables(self.facts, lambda: self.view().variables())

        login, variables_of = self.agent.login, asking(self.agent)

        def steps(roles: list[Role], selection: Selection) -> Steps:
            return expand_roles(target.inventory, target.name, roles, selection, variables, login, variables_of)

        self.steps = steps(target.roles, target.selection)
        self.report.has_all_checks = self.steps.is_whole
        self.drain_steps, self.resume_steps = (
            steps(target.drain_roles, Selection()),
            steps(target.resume_roles, Selection()),
        )

    def _view(self, report: HostReport) -> "StackView":
        from provision.engine.role_variables import StackView  # slow to import, and many a role has no use for it
        from provision.stack.locking import honour
        from provision.stack.resolve import resolve

        settings, facts = self.target.settings, self.facts
        self.honoured = honour(settings, facts, self.target.tables, self.lock) if self.lock else None
        stack = self.honoured.stack if self.honoured else resolve(settings, facts, self.target.tables)
        self.network.expected = dict(self.lock.files) if self.lock else {}
        warnings = list(stack.warnings)
        for name in settings.accounts(facts.login):
            if not (account := facts.accounts.get(name)) or not account.home_exists:
                what = f"the home of {name}" if account else f"the account {name}"
                report.pending.append(f"{what} does not exist; make it, then apply again")
            elif not account.shell.endswith(("bash", "zsh")):
                warnings.append(f"{name}'s shell is {account.shell}; the exports reach bash and zsh alone")
        report.pending = list(dict.fromkeys(report.pending))
        view = StackView(
            settings,
            facts,
            stack,
            self.target.tables,
            self.honoured,
            self.may_update_driver,
            self._replaced_by_unfinished_run,
        )
        report.stack, report.warnings = stack, [*warnings, *view.name_clashes()]
        self.foreign_envs = view.foreign_envs()
        return view

    def _replaced_by_unfinished_run(self) -> list[str]:
        """Return the packages that the host had before an unfinished apply changed or removed them."""
        journal = Journal(self.agent, self.facts)
        journal.refresh()
        if not journal.open_record:
            return []
        record = History(self.agent, journal).read(journal.open_record)
        return [name for name, (before, _) in record.packages.items() if before]

    @property
    def may_update_driver(self) -> bool:
        """`update` may; so may `apply`, where a kernel has come that only a newer release has a signed module for."""
        from provision.stack.packaging import has_kernel_left_its_module

        return self.target.is_update or (has_kernel_left_its_module(self.facts) and not self.is_lock_strict)

    def note_left_undone(self, reasons: list[str]) -> None:
        """An update that cannot be made is work that remains for `update`, and only worth a warning to `apply`."""
        notes = self.report.pending if self.target.is_update else self.report.warnings
        notes += [reason for reason in dict.fromkeys(reasons) if reason not in notes]

    def note_next_boot(self, notes: list[str]) -> None:
        """These take the place of the plan's, once the changes have been made."""
        self.report.warnings = [text for text in self.report.warnings if text not in self._boot_notes] + notes
        self._boot_notes = notes

    def lock_for_changes(self) -> str:
        """Take the host's lock and read its journal afresh. Returns who holds the lock."""
        person = f"{getpass.getuser()}@{socket.gethostname()}"
        holder = f"{person} at {time.strftime('%Y-%m-%d %H:%M:%S %Z')}"
        if self._locked_through is not self.agent:
            self.session().do("lock", holder=holder, folder=self.journal.folder)
            self._locked_through = self.agent
        self.journal = Journal(self.agent, self.facts)
        self.journal.refresh()
        return person

    def announce(self, text: str) -> None:
        self.emit(Event(self.target.name, "step", text))

    def session(self, step: Step | None = None) -> Session:
        own = "root" if self.agent.is_root else self.agent.login
        session = Session(self.target.name, self.agent, self.emit, own, self.network)
        if step is None:
            return session
        return replace(session, account=step.resource.account, environment=step.environment, secret=step.secret)

    def can_act_for(self, step: Step) -> bool:
        return self.agent.is_root or step.resource.account == self.agent.login

    @contextmanager
    def blaming(self, step: Step) -> Iterator[None]:
        """Errors inside say which task they came from."""
        try:
            yield
        except Unreachable:
            raise
        except HostError as error:
            if error.problem.cites:  # from a step inside this one, such as a drain role's
                raise
            output = "\n".join(error.lines) if isinstance(error, CommandFailed) else ""
            problem = Problem(f"the task failed {HIDDEN}") if step.secret else with_remedy(error.problem, output)
            error.problem = replace(problem, cites=(Citation(step.resource.origin.place, step.title),))
            raise
