"""The controller's cache, and the tunnel by which a host reaches it over the agent's channel."""

import base64
import json
import os
import socket
import threading
from contextlib import suppress
from functools import cache
from typing import Any

from provision.model.errors import HostError
from provision.model.settings import CacheWish
from provision.remote.gateway import Gateway
from provision.remote.sites import Sites
from provision.remote.store import Store
from provision.remote.wire import encode, in_background
from provision.transport.agent import Agent, call

PIECE_BYTES = 1 << 20
_opening = threading.Lock()


@cache
def _store(folder: str, size: int, settings: str) -> Store:
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
    except OSError as error:
        raise HostError(f"cannot make the cache {folder}: {error.strerror}", hint="set its `path`") from None
    sites = Sites(json.loads(settings))
    sites.upstream.private_sites = set()  # hosts must not reach what only the controller can
    return Store(sites, folder, folder, size)


def cache_store(wish: CacheWish, settings: dict[str, Any]) -> Store:
    """Hosts with the same sources share one, so that each index is asked for once in a run."""
    with _opening:
        return _store(wish.folder, wish.size, json.dumps(settings))


class Tunnel:
    def __init__(self, agent: Agent, gateway: Gateway) -> None:
        self._agent, self._gateway = agent, gateway
        self._streams: dict[int, socket.socket] = {}

    def _send_back(self, number: int, stream: socket.socket) -> None:
        """One piece is on its way at a time, so a file of any size takes little memory."""
        with stream, suppress(HostError, OSError):
            while True:
                data = stream.recv(PIECE_BYTES)
                with suppress(BlockingIOError):
                    while 0 < len(data) < PIECE_BYTES and (more := stream.recv(PIECE_BYTES, socket.MSG_DONTWAIT)):
                        data += more
                if not self._agent.ask(call("tunnel_send", stream=number, data=encode(data))) or not data:
                    return

    def receive(self, number: int, data: str) -> None:
        if number not in self._streams and data:
            self._streams[number], theirs = socket.socketpair()
            theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, PIECE_BYTES)
            in_background(self._gateway.serve, theirs)
            in_background(self._send_back, number, self._streams[number])
        with suppress(KeyError, OSError):
            if data:
                self._streams[number].sendall(base64.b64decode(data))
            else:
                self._streams.pop(number).shutdown(socket.SHUT_WR)
