"""Picks the channel for a host and starts the agent on it."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from provision.model.settings import Login
from provision.transport.agent import Agent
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
    ) -> None:
        self._ssh_config = ssh_config
        self._prompts = (ask, ask_secret)
        self._trust: Trust | None = None
        self._lock = threading.Lock()

    def route(self, login: Login) -> list[Hop]:
        return [] if login.local else route_to(login, self._ssh_config)

    def connect(self, login: Login, route: list[Hop]) -> Agent:
        if login.local:
            return Agent(LocalChannel(login), login)
        with self._lock:
            from provision.transport.ssh import SshChannel, Trust  # paramiko is slow to import

            self._trust = self._trust or Trust(*self._prompts)
        return Agent(SshChannel(route, login, self._trust), login)
