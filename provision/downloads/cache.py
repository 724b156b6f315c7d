"""The controller's cache, and the tunnel by which a host reaches it over the agent's channel."""

import base64
import json
import os
import socket
import threading
from contextlib import suppress
from functools import cache
from typing import Any

from provision import remote
from provision.model.errors import HostError
from provision.model.settings import CacheSpec
from provision.remote.gateway import Gateway
from provision.remote.sites import Sites
from provision.remote.store import Store
from provision.remote.wire import encode, in_background
from provision.transport.calls import Call
from provision.transport.client import Agent

CHUNK_BYTES = 1 << 20
_store_lock = threading.Lock()


def cache_store(spec: CacheSpec, settings: dict[str, Any]) -> Store:
    """Return the cache for a host with these settings for `Sites`.

    Hosts with the same settings share one `Store`, so that each index is asked for once in a run.
    """
    with _store_lock:
        return _open_store(spec.folder, spec.size, json.dumps(settings))


@cache
def _open_store(folder: str, size: int, settings_json: str) -> Store:
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
    except OSError as error:
        hint = "choose another folder with `mirror: {cache: {path: FOLDER}}`"
        raise HostError(f"cannot make the cache {folder}: {error.strerror}", hint=hint) from None
    sites = Sites(json.loads(settings_json))
    sites.upstream.private_sites = set()  # hosts must not reach what only the controller can
    return Store(sites, folder, folder, size)


def _read_chunk(stream: socket.socket) -> bytes:
    """Wait for data, then add whatever else is ready, since each chunk costs a round trip. Return b"" at the end."""
    chunk = stream.recv(CHUNK_BYTES)
    with suppress(BlockingIOError):
        while 0 < len(chunk) < CHUNK_BYTES:
            more = stream.recv(CHUNK_BYTES, socket.MSG_DONTWAIT)
            if not more:
                break
            chunk += more
    return chunk


class Tunnel:
    """Carries the connections that a host's tools make to a gateway on the controller. The agent numbers them."""

    def __init__(self, agent: Agent, gateway: Gateway) -> None:
        self._agent = agent
        self._gateway = gateway
        self._streams: dict[int, socket.socket] = {}

    def receive(self, number: int, data: str) -> None:
        """Pass a tool's data, in base64, to the gateway. Empty data means that the tool has finished sending."""
        if not data:
            self._end_stream(number)
            return
        if number not in self._streams:
            self._open_stream(number)
        with suppress(OSError):
            self._streams[number].sendall(base64.b64decode(data))

    def _open_stream(self, number: int) -> None:
        our_end, gateway_end = socket.socketpair()
        gateway_end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, CHUNK_BYTES)
        self._streams[number] = our_end
        in_background(self._gateway.serve, gateway_end)
        in_background(self._send_replies, number, our_end)

    def _end_stream(self, number: int) -> None:
        stream = self._streams.pop(number, None)
        if stream:
            with suppress(OSError):
                stream.shutdown(socket.SHUT_WR)

    def _send_replies(self, number: int, stream: socket.socket) -> None:
        """Send what the gateway writes to the host, one chunk at a time, so a file of any size takes little memory."""
        with stream, suppress(HostError, OSError):
            while True:
                chunk = _read_chunk(stream)
                # The last, empty chunk is sent too: it tells the agent that the reply has ended.
                is_still_open = self._agent.ask(Call(remote.relay.tunnel_send, stream=number, data=encode(chunk)))
                if not chunk or not is_still_open:
                    return
