"""Logs in to the first hosts while the rest of provision loads and the input is checked.

The input may yet turn out to be wrong. So such a login changes nothing here or there: it sends no password, and the
connector keeps it from asking a question or recording a host's key until the run wants the connection.
"""

from collections.abc import Iterable
from concurrent.futures import Future
from importlib import import_module

from provision.engine.connection import Connection
from provision.facts.gather import read_probes
from provision.model.settings import Login
from provision.remote.wire import in_background
from provision.transport.bootstrap import agent_sources
from provision.transport.connector import Connector


class EarlyLogins:
    def __init__(self, connector: Connector) -> None:
        self._connector = connector
        self._started: dict[Login, Future[Connection]] = {}

    def start(self, logins: Iterable[Login]) -> None:
        self._connector.hold_back_decisions()
        for login in logins:
            if login.local or login.password is not None or login.become_password is not None:
                continue
            # Load paramiko before the login starts. In the login's thread, the import would take turns with all of
            # the main thread's imports, and would end no sooner than they do.
            import_module("provision.transport.ssh.connection")
            self._started[login] = Future()
            in_background(self._log_in, login, self._started[login])
        if self._started:
            # The agent is packed in this thread for the same reason. The logins then find the result cached.
            agent_sources()

    def _log_in(self, login: Login, outcome: Future[Connection]) -> None:
        try:
            connection = Connection(self._connector, login)
        except Exception as error:  # the host's own run reports it
            outcome.set_exception(error)
            return
        probes = connection.early_probes = Future()
        outcome.set_result(connection)
        try:
            probes.set_result(read_probes(connection.agent))
        except Exception as error:
            probes.set_exception(error)

    def connection_for(self, login: Login) -> Connection:
        """Return the connection that was begun early, or raise its error. If there is none, log in now."""
        self._connector.allow_decisions()
        started = self._started.pop(login, None)
        if started is None:
            return Connection(self._connector, login)
        return started.result()
