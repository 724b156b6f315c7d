"""Chooses how to reach a host (locally, with paramiko, or with the system's `ssh`) and starts the agent there."""

import os
import shlex
import threading
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from provision.model.controller_system import IS_WINDOWS
from provision.model.errors import HostError, NotLetIn, Unreachable
from provision.model.settings import Login
from provision.transport import first_python
from provision.transport.bootstrap import agent_command
from provision.transport.channel import Channel
from provision.transport.client import Agent
from provision.transport.local import ProcessChannel, local_python
from provision.transport.ssh.config import Hop, route_to
from provision.transport.ssh.known_hosts import RunKeys, remove_host
from provision.transport.ssh.system_ssh import HostKeyChanged, SystemChannel, needs_system_ssh
from provision.transport.sudo_passwords import SudoPasswords

if TYPE_CHECKING:
    from provision.transport.ssh.connection import Trust

T = TypeVar("T")
# sshd drops logins at random once ten are pending, which matters at a shared jump host.
MAX_PENDING_LOGINS = 8


class Connector:
    """Makes all the connections of one run."""

    def __init__(
        self,
        ssh_config: str | None = None,
        ask: Callable[[str], bool] | None = None,
        ask_secret: Callable[[str], str] | None = None,
        new_keys: Iterable[str] = (),
        has_several_hosts: bool = False,
    ) -> None:
        """`ask` and `ask_secret` prompt the user, if there is a terminal. `new_keys` are from `--new-host-key`."""
        self._ssh_config = ssh_config
        self._ask = ask
        self._ask_secret = ask_secret
        self.sudo_passwords = SudoPasswords(ask_secret, has_several_hosts)
        self._host_keys = RunKeys(frozenset(new_keys))
        self._trust: Trust | None = None
        self._trust_lock = threading.Lock()
        # The hosts that only the system's ssh got into, by name, each with the login that worked.
        self._system_ssh_logins: dict[str, Login] = {}
        # By the address and port of a route's first hop.
        self._login_slots: dict[tuple[str, int], threading.Semaphore] = {}

    def hold_back_decisions(self) -> None:
        """Make a login wait where it would ask the user something, or might record a host's key."""
        self._host_keys.may_decide.clear()

    def allow_decisions(self) -> None:
        self._host_keys.may_decide.set()

    def _ask_passphrase(self, prompt: str) -> str:
        assert self._ask_secret
        self._host_keys.may_decide.wait()
        return self._ask_secret(prompt)

    def route(self, login: Login) -> list[Hop]:
        """Return the jump hosts and then the host itself. The local machine has an empty route."""
        if login.local:
            return []
        return route_to(login, self._ssh_config)

    def connect(self, login: Login, route: list[Hop]) -> Agent:
        """Log in to a host, and start the agent there."""
        login = self.sudo_passwords.added_to(login)
        if login.local and IS_WINDOWS:
            raise HostError("this host is the Windows machine itself", hint="run provision in Ubuntu under WSL2")
        if login.local:
            channel = ProcessChannel(agent_command(local_python(login), login))
            return Agent(channel, login)
        command = shlex.join(agent_command(login.python or "python3", login))
        first_hop = (route[0].hostname, route[0].port)
        with self._login_slots.setdefault(first_hop, threading.Semaphore(MAX_PENDING_LOGINS)):
            return self._run_over_ssh(login, route, command, lambda channel: Agent(channel, login))

    def install_python(self, login: Login, proxy: str | None) -> None:
        """Install python3 with apt, on a host where the agent cannot start without it."""

        def install(channel: Channel) -> None:
            with closing(channel):
                first_python.install_python(channel, proxy, login.become_password)

        self._run_over_ssh(login, self.route(login), first_python.COMMAND, install)

    def replaced_keys(self, host: str) -> list[str]:
        """Return a note for the user if this run has replaced the host's key. Each note is returned only once."""
        return self._host_keys.replacement_notes.pop(host, [])

    def _run_over_ssh(self, login: Login, route: list[Hop], command: str, use: Callable[[Channel], T]) -> T:
        """Start `command` on the host, and return what `use` makes of its channel.

        `use` is called from here because the system's ssh shows a failed login only once its channel is read.
        """
        if login.name in self._system_ssh_logins:
            login = self.sudo_passwords.added_to(self._system_ssh_logins[login.name])
            return self._run_with_system_ssh(login, route, command, use)
        if needs_system_ssh(route, login, self._ssh_config):
            return self._run_with_system_ssh(login, route, command, use)
        try:
            channel = self._open_with_paramiko(login, route, command)
        except NotLetIn as refusal:
            return self._fall_back_to_system_ssh(refusal, login, route, command, use)
        return use(channel)

    def _open_with_paramiko(self, login: Login, route: list[Hop], command: str) -> Channel:
        with self._trust_lock:
            from provision.transport.ssh.connection import SshChannel, Trust  # paramiko is slow to import

            if self._trust is None:
                self._trust = Trust(self._ask, self._ask_passphrase if self._ask_secret else None, self._host_keys)
        return SshChannel(route, login, self._trust, command)

    def _fall_back_to_system_ssh(
        self, refusal: NotLetIn, login: Login, route: list[Hop], command: str, use: Callable[[Channel], T]
    ) -> T:
        """Try the system's ssh where paramiko could not log in, and keep to it for this host if it works."""
        from provision.transport.ssh.connection import NoCommonAlgorithm  # paramiko is slow to import

        has_tried_credentials = not isinstance(refusal, NoCommonAlgorithm)
        if has_tried_credentials:
            login = replace(login, password=None)  # a wrong password is tried only once
        try:
            result = self._run_with_system_ssh(login, route, command, use)
        except Unreachable:
            if has_tried_credentials:
                raise refusal from None  # it lists the keys that were tried, which ssh's error does not
            raise
        self._system_ssh_logins[login.name] = login
        return result

    def _run_with_system_ssh(self, login: Login, route: list[Hop], command: str, use: Callable[[Channel], T]) -> T:
        self._host_keys.may_decide.wait()  # ssh may record a key, or ask for a touch of a security key
        host = route[-1]
        may_replace_key = self._host_keys.may_replace(login.name, host.key_name)

        def run() -> T:
            channel = SystemChannel(route, login, self._ssh_config, command, accept_new_key=may_replace_key)
            try:
                return use(channel)
            except HostError as error:
                channel.close()
                raise channel.login_error() or error from None

        try:
            result = run()
        except HostKeyChanged:
            if not may_replace_key:
                raise
            for file in host.known_hosts:
                if os.path.isfile(file):
                    remove_host(host.key_name, file)
            result = run()
            self._host_keys.replacement_notes[login.name] = ["its key was replaced by the one that it offers now"]
        if may_replace_key:
            # We have not seen the key that ssh took. The entry keeps it from being replaced a second time.
            self._host_keys.accepted[host.key_name] = ""
        return result
