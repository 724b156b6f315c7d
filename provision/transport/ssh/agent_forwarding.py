"""`ForwardAgent` for a paramiko channel. paramiko's own handler is not used: it knows only SSH_AUTH_SOCK, and polls."""

import contextlib
import select
import socket
import threading
from typing import Any

import paramiko

_READ_BYTES = 1 << 14


def forward_agent(session: paramiko.Channel, agent_socket: str) -> None:
    """Let the commands of a session use the ssh-agent that listens at `agent_socket` on this machine."""

    def on_connection(channel: paramiko.Channel) -> None:
        threading.Thread(target=_relay, args=(channel, agent_socket), daemon=True).start()

    session.request_forward_agent(on_connection)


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
