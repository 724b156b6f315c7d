"""Picks the channel for a host and starts the agent on it."""

import shlex
import threading
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import TYPE_CHECKING

from provision.model.settings import Login
from provision.transport import first_python
from provision.transport.agent import Agent, Channel, agent_command
from provision.transport.known_hosts import RunKeys
from provision.transport.local import LocalChannel
from provision.transport.ssh_config import Hop, route_to

if TYPE_CHECKING:
    from provision.transport.ssh import Trust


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
        self._prompts = (ask, ask_secret)
        self._trust: Trust | None = None
        self._lock = threading.Lock()

    def route(self, login: Login) -> list[Hop]:
        return [] if login.local else route_to(login, self._ssh_config)

    def _channel(self, login: Login, route: list[Hop], command: str) -> Channel:
        with self._lock:
            from provision.transport.ssh import SshChannel, Trust  # paramiko is slow to import

            self._trust = self._trust or Trust(*self._prompts, self._keys)
        return SshChannel(route, login, self._trust, command)

    def connect(self, login: Login, route: list[Hop]) -> Agent:
        if login.local:
            return Agent(LocalChannel(login), login)
        return Agent(self._channel(login, route, shlex.join(agent_command(login.python or "python3"))), login)

    def install_python(self, login: Login, proxy: str | None) -> None:
        with closing(self._channel(login, self.route(login), first_python.COMMAND)) as channel:
            first_python.install_python(channel, proxy, login.become_password)

    def replaced_keys(self, host: str) -> list[str]:
        """In words, once."""
        return self._keys.replaced.pop(host, [])
