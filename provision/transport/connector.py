"""Picks the channel for a host and starts the agent on it."""

import shlex
import threading
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import TYPE_CHECKING, TypeVar

from provision.model.errors import HostError, NotLetIn, Unreachable
from provision.model.settings import Login
from provision.transport import first_python
from provision.transport.agent import Agent, Channel, agent_command
from provision.transport.known_hosts import RunKeys
from provision.transport.local import ProcessChannel, local_python
from provision.transport.ssh_config import Hop, route_to
from provision.transport.system_ssh import SystemChannel, is_needed

if TYPE_CHECKING:
    from provision.transport.ssh import Trust

T = TypeVar("T")
# sshd drops logins at random once ten are pending, which matters at a shared jump host.
PENDING_LOGINS = 8


class Connector:
    def __init__(
        self,
        ssh_config: str | None = None,
        ask: Callable[[str], bool] | None = None,
        ask_secret: Callable[[str], str] | None = None,
        new_keys: Iterable[str] = (),
    ) -> None:
        self._keys = RunKeys(frozenset(new_keys))
        self._ssh_config = ssh_config
        self._for_openssh: set[str] = set()
        self._prompts = (ask, ask_secret)
        self._trust: Trust | None = None
        self._lock = threading.Lock()
        self._turns: dict[tuple[str, int], threading.Semaphore] = {}

    def route(self, login: Login) -> list[Hop]:
        return [] if login.local else route_to(login, self._ssh_config)

    def _by_openssh(self, login: Login, route: list[Hop], command: str, use: Callable[[Channel], T]) -> T:
        channel = SystemChannel(route, login, self._ssh_config, command)
        try:
            return use(channel)
        except HostError as error:
            channel.close()
            raise channel.refusal() or error from None

    def _over_ssh(self, login: Login, route: list[Hop], command: str, use: Callable[[Channel], T]) -> T:
        if login.name in self._for_openssh or (not login.password and is_needed(route, login, self._ssh_config)):
            return self._by_openssh(login, route, command, use)
        with self._lock:
            from provision.transport.ssh import SshChannel, Trust  # paramiko is slow to import

            self._trust = self._trust or Trust(*self._prompts, self._keys)
        try:
            channel = SshChannel(route, login, self._trust, command)
        except NotLetIn as error:
            try:
                result = self._by_openssh(login, route, command, use)
            except Unreachable:
                raise error from None
            self._for_openssh.add(login.name)
            return result
        return use(channel)

    def connect(self, login: Login, route: list[Hop]) -> Agent:
        if login.local:
            return Agent(ProcessChannel(agent_command(local_python(login), login)), login)
        command = shlex.join(agent_command(login.python or "python3", login))
        with self._turns.setdefault((route[0].hostname, route[0].port), threading.Semaphore(PENDING_LOGINS)):
            return self._over_ssh(login, route, command, lambda channel: Agent(channel, login))

    def install_python(self, login: Login, proxy: str | None) -> None:
        def install(channel: Channel) -> None:
            with closing(channel):
                first_python.install_python(channel, proxy, login.become_password)

        self._over_ssh(login, self.route(login), first_python.COMMAND, install)

    def replaced_keys(self, host: str) -> list[str]:
        """In words, once."""
        return self._keys.replaced.pop(host, [])
