"""Asking the inventory's other hosts whether they run programs from an env in a shared folder."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from provision import remote
from provision.facts.activity import describe_process
from provision.facts.files import joined_text
from provision.facts.parsers import network_mounts
from provision.model.errors import HostError, InputError, Unreachable
from provision.model.settings import Login
from provision.transport.calls import Call
from provision.transport.client import Agent
from provision.transport.connector import Connector

AT_ONCE = 20


@dataclass(frozen=True)
class SharedEnv:
    name: str  # the server's, as in `files:/export/home/ann/envs/work`
    folder: str  # on the host that is to change it
    account: str
    history: tuple[int, int] | None  # the size and time of conda's history, by which another mount is recognised


@dataclass
class Answers:
    processes: list[str] = field(default_factory=list)
    unasked: list[str] = field(default_factory=list)


def history_of(agent: Agent, account: str, folder: str) -> tuple[int, int] | None:
    """Return the size and time of an env's history file, or None if it cannot be read."""
    call = Call(remote.files.describe, path=f"{folder}/conda-meta/history").as_account(account)
    [answer] = agent.batch([call])
    found = answer.get("value", {})
    if "size" not in found:
        return None
    return found["size"], int(found["modified"])


def _own_folders_for(agent: Agent, env: SharedEnv) -> list[str]:
    """Return the folders at which a host has mounted the env."""
    found = agent.ask(Call(remote.files.find, patterns=["/proc/mounts"], content=4 << 20, follow=True))
    folders = []
    for mount, source in network_mounts(joined_text(found)).items():
        export = source.rstrip("/") + "/"
        if env.name.startswith(export):
            folders.append(mount + env.name.removeprefix(export))
    return folders


def _processes_using(agent: Agent, env: SharedEnv) -> list[str]:
    processes = []
    folders = _own_folders_for(agent, env)
    for folder in folders:
        processes += agent.ask(Call(remote.envs.processes_in, prefix=folder))
    if not folders:  # it may be the file server itself, or know that by another name
        processes = agent.ask(Call(remote.envs.processes_in, prefix=env.folder))
        if processes and history_of(agent, env.account, env.folder) != env.history:
            return []  # that is another env at the same path
    return [describe_process(process) for process in processes]


class Neighbours:
    """The inventory's hosts, reached over connections of their own, since --limit may have left them out of the run."""

    def __init__(self, names: Iterable[str], connector: Connector, login_of: Callable[[str], Login] | None) -> None:
        """Without `login_of`, as under --local, no other host can be reached."""
        self.names = list(names)
        self.connector = connector
        self.login_of = login_of
        self.begun: set[str] = set()  # shared envs that this run is changing already
        self._agents: dict[str, Agent | None] = {}
        self._asking = threading.Lock()

    def _agent(self, name: str) -> Agent | None:
        if name not in self._agents and self.login_of:
            try:
                login = self.login_of(name)
                self._agents[name] = self.connector.connect(login, self.connector.route(login))
            except (HostError, InputError):
                self._agents[name] = None
        return self._agents.get(name)

    def _ask_one(self, env: SharedEnv, name: str) -> list[str] | None:
        """Return the host's processes that use the env, or None if it cannot be reached."""
        for _ in range(2):
            agent = self._agent(name)
            if agent is None:
                return None
            try:
                return [f"{process} on {name}" for process in _processes_using(agent, env)]
            except Unreachable:  # it may have been rebooted since it was last asked
                agent.close()
                del self._agents[name]
        return None

    def ask(self, env: SharedEnv, asker: str) -> Answers:
        """Ask every host but the `asker` what it runs from the env."""
        answers = Answers()
        if env.name in self.begun:
            return answers
        others = [name for name in self.names if name != asker]
        with self._asking, ThreadPoolExecutor(AT_ONCE) as pool:
            for name, processes in zip(others, pool.map(partial(self._ask_one, env), others), strict=True):
                if processes is None:
                    answers.unasked.append(name)
                else:
                    answers.processes += processes
        return answers

    def close(self) -> None:
        for agent in list(self._agents.values()):
            if agent:
                agent.close()
