"""`ForwardAgent` on a paramiko channel. paramiko's own handler knows only SSH_AUTH_SOCK, and polls."""

import contextlib
import select
import socket
import threading
from typing import Any

import paramiko


def _relay(channel: paramiko.Channel, agent_socket: str) -> None:
    with contextlib.suppress(OSError, EOFError), channel, socket.socket(socket.AF_UNIX) as agent:
        agent.connect(agent_socket)
        ends: list[Any] = [channel, agent]
        while True:
            for source in select.select(ends, [], [])[0]:
                if not (data := source.recv(1 << 14)):
                    return
                (agent if source is channel else channel).sendall(data)


def forward_agent(session: paramiko.Channel, agent_socket: str) -> None:
    def on_connection(channel: paramiko.Channel) -> None:
        threading.Thread(target=_relay, args=(channel, agent_socket), daemon=True).start()

    session.request_forward_agent(on_connection)
