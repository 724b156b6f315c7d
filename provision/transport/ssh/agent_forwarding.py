"""`ForwardAgent` for a paramiko channel. paramiko's own handler is not used: it knows only SSH_AUTH_SOCK, and polls."""

import contextlib
import select
import socket
import threading
from typing import Any

import paramiko

_READ_BYTES = 1 << 14


class AgentForwarding:
    """Lets the commands of a session use the ssh-agent that listens at `agent_socket` on this machine."""

    def __init__(self, session: paramiko.Channel, agent_socket: str) -> None:
        self._agent_socket = agent_socket
        self._lock = threading.Lock()
        self._is_closed = False
        session.request_forward_agent(self._on_connection)

    def close(self) -> None:
        """Relay no further connections.

        paramiko's thread can outlive its connection, and must not start a thread just as the program ends.
        """
        with self._lock:
            self._is_closed = True

    def _on_connection(self, channel: paramiko.Channel) -> None:
        with self._lock:
            if not self._is_closed:
                threading.Thread(target=_relay, args=(channel, self._agent_socket), daemon=True).start()


def _relay(channel: paramiko.Channel, agent_socket: str) -> None:
    """Copy data both ways between one of the host's connections and the ssh-agent, until either side closes."""
    with contextlib.suppress(OSError, EOFError), channel, socket.socket(socket.AF_UNIX) as agent:
        agent.connect(agent_socket)
        ends: list[Any] = [channel, agent]
        while True:
            readable, _, _ = select.select(ends, [], [])
            for source in readable:
                data = source.recv(_READ_BYTES)
                if not data:
                    return
                destination = agent if source is channel else channel
                destination.sendall(data)
