"""Picks the channel for a host and starts the agent on it."""

import os
import shlex
import threading
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from provision.model.errors import HostError, NotLetIn, Unreachable, Untrusted
from provision.model.settings import Login
from provision.transport import first_python
from provision.transport.agent import Agent, Channel, agent_command
from provision.transport.known_hosts import RunKeys, forget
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
        self._for_openssh: dict[str, Login] = {}  # hosts that only the system's ssh got into, and how
        self._prompts = (ask, ask_secret)
        self._trust: Trust | None = None
        self._lock = threading.Lock()
        self._turns: dict[tuple[str, int], threading.Semaphore] = {}

    def route(self, login: Login) -> list[Hop]:
        return [] if login.local else route_to(login, self._ssh_config)

    def _by_openssh(self, login: Login, route: list[Hop], command: str, use: Callable[[Channel], T]) -> T:
        hop = route[-1]
        # A key is replaced once in a run, so that a reboot cannot bring another machine.
        may_renew = login.name in self._keys.renewed and hop.key_name not in self._keys.accepted
        try:
            result = self._use(SystemChannel(route, login, self._ssh_config, command, may_renew), use)
        except Untrusted as error:
            if not may_renew or f"Host key for {hop.key_name} has changed" not in " ".join(error.problem.causes):
                raise
            for file in filter(os.path.isfile, hop.known_hosts):
                forget(hop.key_name, file)
            result = self._use(SystemChannel(route, login, self._ssh_config, command, takes_new_key=True), use)
            self._keys.replaced[login.name] = ["its key was replaced by the one that it offers now"]
        if may_renew:
            self._keys.accepted[hop.key_name] = ""
        return result

    def _use(self, channel: SystemChannel, use: Callable[[Channel], T]) -> T:
        try:
            return use(channel)
        except HostError as error:
            channel.close()
            raise channel.refusal() or error from None

    def _over_ssh(self, login: Login, route: list[Hop], command: str, use: Callable[[Channel], T]) -> T:
        if login.name in self._for_openssh:
            return self._by_openssh(self._for_openssh[login.name], route, command, use)
        if is_needed(route, login, self._ssh_config):
            return self._by_openssh(login, route, command, use)
        with self._lock:
            from provision.transport.ssh import NoCommonAlgorithm, SshChannel, Trust  # paramiko is slow to import

            self._trust = self._trust or Trust(*self._prompts, self._keys)
        try:
            channel = SshChannel(route, login, self._trust, command)
        except NotLetIn as error:
            has_not_tried = isinstance(error, NoCommonAlgorithm)
            if not has_not_tried:
                login = replace(login, password=None)  # a wrong password is tried only once
            try:
                result = self._by_openssh(login, route, command, use)
            except Unreachable:
                if has_not_tried:
                    raise
                raise error from None
            self._for_openssh[login.name] = login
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
