"""One host for the length of a run: its connection, facts, steps and report."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

from provision.diagnose.rules import with_remedy
from provision.engine.prepare import Target
from provision.engine.role_variables import StackView, fact_variables
from provision.engine.roles import Role
from provision.engine.steps import HIDDEN, Selection, Step, Steps, expand_roles
from provision.facts.gather import gather
from provision.model.errors import Citation, HostError, InputError, Problem, Unreachable
from provision.model.events import Emit, Event, HostReport
from provision.records.journal import Journal
from provision.stack.conda_homes import candidate_prefixes
from provision.stack.resolve import resolve
from provision.transport.connector import Connector
from provision.transport.session import CommandFailed, Session


class Host:
    """Connects, and works out what the host should have. Changes nothing."""

    def __init__(self, target: Target, connector: Connector, emit: Emit, report: HostReport) -> None:
        self.target, self.connector, self.emit, self.report = target, connector, emit, report
        self.foreign_envs: dict[str, InputError] = {}
        self.package_pins: dict[str, str] = {}
        self.notified: tuple[str, ...] = ()  # handlers that are due whatever the steps do
        self.announce("connecting")
        self.route = connector.route(target.login)
        self.agent = connector.connect(target.login, self.route)
        self.journal = Journal(self.agent)

    def read_facts(self) -> None:
        settings = self.target.settings
        self.announce("reading facts")
        prefixes: dict[str, Sequence[str]] = {
            name: candidate_prefixes(settings.conda, name) for name in settings.accounts(self.agent.login)
        }
        self.facts = gather(self.agent, prefixes)
        self.report.system = self.facts.system

    def expand(self) -> None:
        target, variables = self.target, fact_variables(self.facts, cache(self._view))

        def steps(roles: list[Role], selection: Selection) -> Steps:
            return expand_roles(target.inventory, target.name, roles, selection, variables, self.agent.login)

        self.steps = steps(target.roles, target.selection)
        self.drain_steps, self.resume_steps = (
            steps(target.drain_roles, Selection()),
            steps(target.resume_roles, Selection()),
        )

    def _view(self) -> StackView:
        settings, facts = self.target.settings, self.facts
        stack = resolve(settings, facts, self.target.tables)
        warnings = list(stack.warnings)
        for name in settings.accounts(facts.login):
            if not (account := facts.accounts.get(name)) or not account.home_exists:
                what = f"the home of {name}" if account else f"the account {name}"
                self.report.pending.append(f"{what} does not exist; make it, then apply again")
            elif not account.shell.endswith("bash"):
                warnings.append(f"{name}'s shell is {account.shell}; the exports reach, and are checked in, bash alone")
        self.report.pending = list(dict.fromkeys(self.report.pending))
        view = StackView(settings, facts, stack, self.target.tables)
        self.report.stack, self.report.warnings = stack, [*warnings, *view.name_clashes()]
        self.foreign_envs = view.foreign_envs()
        return view

    def announce(self, text: str) -> None:
        self.emit(Event(self.target.name, "step", text))

    def session(self, step: Step | None = None) -> Session:
        if step is None:
            return Session(self.target.name, self.agent, self.emit, "root" if self.agent.is_root else self.agent.login)
        return Session(self.target.name, self.agent, self.emit, step.resource.account, step.environment, step.secret)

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
            output = "\n".join(error.lines) if isinstance(error, CommandFailed) else ""
            problem = Problem(f"the task failed {HIDDEN}") if step.secret else with_remedy(error.problem, output)
            error.problem = replace(problem, cites=(Citation(step.resource.origin.place, step.title),))
            raise
