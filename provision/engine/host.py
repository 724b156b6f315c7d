"""A host that has been connected to and read: the first stage of every run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from provision import remote
from provision.downloads.network import Network
from provision.downloads.routes import routes_for
from provision.downloads.session import Session
from provision.engine.connection import Connection
from provision.engine.journal import Journal
from provision.engine.meetings import Meetings
from provision.engine.neighbours import Neighbours
from provision.engine.remedies import with_remedy
from provision.engine.targets import Target
from provision.facts.gather import Places, gather
from provision.model.errors import Citation, HostError, Problem, Unreachable
from provision.model.events import Emit, Event, HostReport
from provision.model.facts import Facts
from provision.model.our_files import ACCOUNTS_FOLDER, EXPORTS
from provision.model.settings import Settings
from provision.stack.accounts import former_accounts
from provision.stack.envs.conda_homes import candidate_prefixes, prefix_for_all
from provision.tasks.steps import HIDDEN, Step
from provision.transport.calls import Call
from provision.transport.client import Agent
from provision.transport.session import CommandFailed


@dataclass(frozen=True)
class Host:
    """What is asked of a host, what was found there, and the means to reach it.

    To work with other settings or facts, make another Host with `dataclasses.replace`.
    """

    target: Target
    facts: Facts
    connection: Connection
    journal: Journal
    network: Network
    neighbours: Neighbours
    report: HostReport
    emit: Emit
    meetings: Meetings
    other_host: Callable[[str], "Host"]  # connects to it, if this run has not done so

    @property
    def name(self) -> str:
        return self.target.name

    @property
    def agent(self) -> Agent:
        return self.connection.agent

    @property
    def boot_id(self) -> str:
        """The id of the boot that is running now, which is not the facts' once this run has rebooted the host."""
        return self.connection.new_boot_id or self.facts.boot_id

    def with_fresh_facts(self) -> "Host":
        self.announce("reading facts")
        return replace(self, facts=_gather(self.target, self.connection))

    def announce(self, text: str) -> None:
        self.emit(Event(self.name, "step", text))

    def session(self, step: Step | None = None) -> Session:
        """Return a session as the step's account, or without a step as the agent's own."""
        if step is None:
            account = "root" if self.agent.is_root else self.agent.login
            return Session(self.name, self.agent, self.emit, account, network=self.network)
        account = step.resource.account
        return Session(self.name, self.agent, self.emit, account, step.environment, step.secret, network=self.network)

    def can_act_for(self, step: Step) -> bool:
        return self.agent.is_root or step.resource.account == self.agent.login

    def lock_for_changes(self) -> None:
        """Take the host's lock, and read the journal again, since another run may have had the lock until now."""
        self.connection.take_lock(self.journal.folder, self.session().relay)
        self.journal.refresh()

    def end_downloads(self, discard_parts: bool = False) -> None:
        self.network.close(self.agent, discard_parts)
        for source, url in self.network.fastest.items():
            note = f"`mirror: auto` chose {url} for {source}"
            if note not in self.report.notes:
                self.report.notes.append(note)

    @contextmanager
    def blaming(self, step: Step) -> Iterator[None]:
        """Make an error inside say which task it came from, and add a remedy if one is known."""
        try:
            yield
        except Unreachable:
            raise
        except HostError as error:
            if error.problem.cites:  # it is from a step inside this one, such as a drain role's
                raise
            if step.secret:
                problem = Problem(f"the task failed {HIDDEN}")
            else:
                output = "\n".join(error.lines) if isinstance(error, CommandFailed) else ""
                is_download = bool(step.resource.fetches_with or step.resource.source_urls())
                problem = with_remedy(error.problem, output, is_download)
            error.problem = replace(problem, cites=(Citation(step.resource.origin.place, step.title),))
            raise


def _places_of(settings: Settings, account: str, login: str) -> Places:
    venvs = [env.venv for env in settings.envs if env.venv and account in settings.users_of(env, login)]
    return Places(candidate_prefixes(settings.conda, account), venvs)


def _shell_readers(agent: Agent, facts: Facts) -> list[str]:
    """Return every account that may read our exports, whichever inventory has set it up."""
    names = agent.ask(Call(remote.people.accounts_reading, script=EXPORTS))
    for path in sorted(facts.our_files):
        if path.startswith(f"{ACCOUNTS_FOLDER}/"):
            names.append(PurePosixPath(path).stem)
    return list(dict.fromkeys(names))


def _gather(target: Target, connection: Connection) -> Facts:
    agent = connection.agent
    settings = target.settings
    conda_for_all = prefix_for_all(settings.conda)
    places = {name: _places_of(settings, name, agent.login) for name in settings.accounts(agent.login)}
    early_probes, connection.early_probes = connection.early_probes, None
    facts = gather(agent, places, conda_for_all, lambda: connection.agent, early_probes)

    # Only the first reading tells which other accounts are to be let go of, and there are seldom any.
    readers = []
    if "shell" in settings.lets_go and EXPORTS in facts.our_files:
        readers = list(dict.fromkeys([*places, *_shell_readers(agent, facts)]))
    others = [name for name in (*readers, *former_accounts(settings, facts)) if name not in places]
    if others:
        places |= {name: _places_of(settings, name, agent.login) for name in others}
        facts = gather(agent, places, conda_for_all, lambda: connection.agent)
    return replace(facts, shell_readers=tuple(readers))


def read_host(
    target: Target,
    connection: Connection,
    neighbours: Neighbours,
    report: HostReport,
    emit: Emit,
    meetings: Meetings,
    other_host: Callable[[str], Host],
) -> Host:
    """Read a host's facts, in one round trip."""
    emit(Event(target.name, "step", "reading facts"))
    facts = _gather(target, connection)
    report.system = facts.system

    settings = target.settings
    channels = list(settings.conda.channels)
    for env in settings.envs:
        channels += env.channels
    routes = routes_for(settings.mirror, facts.arch, facts.apt_sources, channels)
    network = Network(settings.mirror, facts, routes)

    return Host(
        target, facts, connection, Journal(connection, facts), network, neighbours, report, emit, meetings, other_host
    )
