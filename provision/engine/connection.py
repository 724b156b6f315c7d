"""The connection to one host, which outlasts the agent that a reboot ends."""

import getpass
import socket
import threading
import time
from concurrent.futures import Future
from typing import Any

from provision import remote
from provision.model.errors import WrongSudoPassword
from provision.model.settings import Login
from provision.remote.sudo import NO_SUDO
from provision.transport.calls import Call
from provision.transport.client import Agent, OnEvent
from provision.transport.connector import Connector


def this_person() -> str:
    """Return who is running provision, for the host's lock and records."""
    return f"{getpass.getuser()}@{socket.gethostname()}"


class StartAgain(Exception):
    """A sudo password has been typed. What was read without root may be incomplete, so the host's work starts anew."""


class Connection:
    def __init__(self, connector: Connector, login: Login) -> None:
        self._connector = connector
        self._login = login
        self._agent_with_lock: Agent | None = None
        self._taking_lock = threading.Lock()  # another host's thread may delegate a task to this one
        self.new_boot_id: str | None = None  # after a reboot
        # What `read_probes` gives, if it was begun before the run needed it. It serves only the first reading of facts.
        self.early_probes: Future[dict[str, Any]] | None = None
        self.route = connector.route(login)
        self.agent = self._first_agent()

    def _first_agent(self) -> Agent:
        passwords = self._connector.sudo_passwords
        while True:
            try:
                return self._connector.connect(self._login, self.route)
            except WrongSudoPassword:
                if not passwords.was_typed_for(self._login) or not passwords.find_one_for(self._login):
                    raise

    def ask_for_sudo(self) -> None:
        """Raise StartAgain if the agent is not root, and the user gives a password with which it may become root."""
        passwords = self._connector.sudo_passwords
        if self.agent.is_root or self.agent.sudo_error == NO_SUDO or passwords.was_typed_for(self._login):
            return
        if passwords.find_one_for(self._login):
            self.close()
            raise StartAgain

    def reconnect(self) -> None:
        self.agent = self._connector.connect(self._login, self.route)

    def take_lock(self, folder: str, on_event: OnEvent) -> None:
        """Take the host's lock, so that no other run changes it. The lock lasts as long as the agent does."""
        with self._taking_lock:
            if self._agent_with_lock is self.agent:
                return
            holder = f"{this_person()} at {time.strftime('%Y-%m-%d %H:%M:%S %Z')}"
            self.agent.ask(Call.with_events(remote.jobs.lock, holder=holder, folder=folder), on_event)
            self._agent_with_lock = self.agent

    def close(self) -> None:
        self.agent.close()
