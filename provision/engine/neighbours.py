"""Asking the inventory's other hosts whether they run programs from an env in a shared folder."""

import base64
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from provision.facts.parsers import network_mounts
from provision.model.errors import HostError, InputError, Unreachable
from provision.model.settings import Login
from provision.transport.agent import Agent, call
from provision.transport.connector import Connector

AT_ONCE = 20


@dataclass(frozen=True)
class SharedEnv:
    name: str  # the server's, as in `files:/export/home/ann/envs/work`
    folder: str  # on the host that is to change it
    account: str
    history: object  # the size and time of conda's history, by which another mount of it is recognised


@dataclass
class Answers:
    processes: list[str] = field(default_factory=list)
    unasked: list[str] = field(default_factory=list)


def history_of(agent: Agent, account: str, folder: str) -> object:
    answer = agent.batch([call("describe", account, path=f"{folder}/conda-meta/history")])[0].get("value", {})
    return (answer["size"], int(answer["modified"])) if "size" in answer else None


class Neighbours:
    """They are reached over connections of their own, since --limit may have left them out of the run."""

    def __init__(self, names: Iterable[str], connector: Connector, login_of: Callable[[str], Login] | None) -> None:
        """Without `login_of`, as under --local, no other host can be reached."""
        self.names, self.connector, self.login_of = list(names), connector, login_of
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

    def _processes(self, agent: Agent, env: SharedEnv) -> list[str]:
        found = agent.ask(call("find", patterns=["/proc/mounts"], content=4 << 20, follow=True))
        mounts = network_mounts(base64.b64decode(found[0]["content"]).decode(errors="replace"))
        folders = []
        for point, source in mounts.items():
            if env.name.startswith(source.rstrip("/") + "/"):
                folders.append(point + env.name.removeprefix(source.rstrip("/") + "/"))
        processes = [each for folder in folders for each in agent.ask(call("processes_in", prefix=folder))]
        if not folders:  # it may be the file server itself, or know that by another name
            processes = agent.ask(call("processes_in", prefix=env.folder))
            if processes and history_of(agent, env.account, env.folder) != env.history:
                return []
        return [f"pid {each['pid']} ({each['command']})" for each in processes]

    def _ask_one(self, env: SharedEnv, name: str) -> list[str] | None:
        for _ in range(2):
            if (agent := self._agent(name)) is None:
                return None
            try:
                return [f"{process} on {name}" for process in self._processes(agent, env)]
            except Unreachable:  # it may have been rebooted since it was last asked
                agent.close()
                del self._agents[name]
        return None

    def ask(self, env: SharedEnv, asker: str) -> Answers:
        others, answers = [name for name in self.names if name != asker], Answers()
        if env.name in self.begun:
            return answers
        with self._asking, ThreadPoolExecutor(AT_ONCE) as pool:
            for name, processes in zip(others, pool.map(partial(self._ask_one, env), others), strict=True):
                if processes is None:
                    answers.unasked.append(name)
                else:
                    answers.processes += processes
        return answers

    def close(self) -> None:
        for agent in filter(None, list(self._agents.values())):
            agent.close()
