"""The host's end of a run's downloads: one account's gateway, or the tunnel to the controller's cache.

Where a function takes `network`, that is the settings for `Sites`.
"""

import base64
import contextlib
import itertools
import os
import shutil
import socket
import ssl
import tempfile
import threading
import time
from typing import Any, Callable, Dict, List, Optional

from provision.remote import download, keeper
from provision.remote.gateway import Gateway, server_context
from provision.remote.probes import read
from provision.remote.sites import sites_for
from provision.remote.store import Store
from provision.remote.wire import Emit, encode, in_background

_BACKLOG = 64
_TUNNEL_BLOCK_BYTES = 1 << 16
_SYSTEM_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"


class _Held:
    """What this agent holds for downloads. Each thing is made on first use, and given up in `end_downloads`."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.scratch = None  # type: Optional[str]
        self.store = None  # type: Optional[Store]
        self.listener = None  # type: Optional[socket.socket]
        self.keepers = []  # type: List[int]  # the descriptors that `keeper.start` returned
        self.tunnel_clients = {}  # type: Dict[int, socket.socket]  # by stream number


_held = _Held()


def _scratch() -> str:
    """Return the run's temporary folder."""
    with _held.lock:
        if _held.scratch is None:
            _held.scratch = tempfile.mkdtemp(prefix="provision-")
            os.chmod(_held.scratch, 0o711)  # apt's helpers read the certificates as another account
        return _held.scratch


def _kept_scratch() -> str:
    """Return the run's temporary folder, with a keeper for it. Use this for files that a command will be told of."""
    if not _held.keepers:
        _held.keepers.append(keeper.start(_scratch(), None))
    return _scratch()


def _store_for(network: Dict[str, Any]) -> Store:
    """Return the run's store, which is made from the settings of the first call."""
    pages_folder = _scratch() + "/pages"
    with _held.lock:
        if _held.store is None:
            _held.store = Store(sites_for(network), os.path.expanduser(network["folder"]), pages_folder)
        return _held.store


def clock() -> float:
    """Return this host's time, in seconds since 1970."""
    return time.time()


def _listen(emit: Emit, serve: Callable[[socket.socket], None]) -> None:
    """Listen on a free loopback port, emit that `port`, and serve each client in a thread until `end_downloads`."""
    listener = socket.socket()
    _held.listener = listener
    listener.bind(("127.0.0.1", 0))
    listener.listen(_BACKLOG)
    _held.keepers.append(keeper.start(_scratch(), listener))
    emit({"port": keeper.port_of(listener)})
    with listener, contextlib.suppress(OSError):
        while True:
            client, _ = listener.accept()
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            in_background(serve, client)


def gateway(emit: Emit, network: Dict[str, Any], token: str, identity: str, sites: List[str]) -> None:
    """Run a gateway on this host until `end_downloads`. The first event has its `port`, and later ones its progress.

    It intercepts `sites`, for which it shows `identity`: a key and its certificate.
    """
    context = server_context(identity, _scratch())
    contexts = dict.fromkeys(sites, context)
    server = Gateway(_store_for(network), token, contexts.get, closed=False, emit=emit)
    _listen(emit, server.serve)


def tunnel(emit: Emit) -> None:
    """Forward a port on this host to the controller until `end_downloads`. The first event has the `port`.

    Each later event has a connection's number as `stream`, and `data` from it in base64. Empty data ends the stream.
    """
    stream_numbers = itertools.count()

    def forward(client: socket.socket) -> None:
        stream = next(stream_numbers)
        _held.tunnel_clients[stream] = client
        with client, contextlib.suppress(OSError):
            while True:
                data = client.recv(_TUNNEL_BLOCK_BYTES)
                if not data:
                    break
                emit({"stream": stream, "data": encode(data)})
        del _held.tunnel_clients[stream]
        emit({"stream": stream, "data": ""})

    _listen(emit, forward)


def tunnel_send(stream: int, data: str) -> bool:
    """Send `data` (base64) to a client of the tunnel; empty data ends the stream. Return False if it has gone."""
    client = _held.tunnel_clients.get(stream)
    if client is None:
        return False
    try:
        if data:
            client.sendall(base64.b64decode(data))
        else:
            client.shutdown(socket.SHUT_WR)
    except OSError:
        return False
    return True


def tool_files(certificates: str, ca_files: List[str], apt_config: str) -> str:
    """Write `ca.pem` and `apt.conf` for this run's commands, and return their folder.

    ca.pem has `certificates`, the system's, and those in `ca_files`. In `apt_config`, @FOLDER@ stands for the folder.
    """
    folder = _kept_scratch()
    system_file = ssl.get_default_verify_paths().cafile or _SYSTEM_CERTIFICATES
    texts = [certificates]
    for path in [system_file] + ca_files:
        texts.append(read(os.path.expanduser(path)))
    with open(folder + "/ca.pem", "w", encoding="utf-8") as file:
        file.write("\n".join(texts))
    # apt.conf is private, since it has the gateway's token.
    with os.fdopen(os.open(folder + "/apt.conf", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write(apt_config.replace("@FOLDER@", folder))
    return folder


def private_folder() -> str:
    """Return a new folder for one command's passwords. It goes when the run ends, or a command that outlives it."""
    return tempfile.mkdtemp(dir=_kept_scratch())


def sizes(network: Dict[str, Any], urls: List[str]) -> List[Optional[int]]:
    """Return each file's size in bytes, `download.GONE` if its source lacks it, or None if that is not known."""
    return download.sizes_in(_store_for(network), urls)


def search(network: Dict[str, Any], searches: List[List[str]]) -> List[Dict[str, Any]]:
    """Search pages for regular expressions. `download.search_in` describes the searches and their results."""
    return download.search_in(_store_for(network), searches)


def peek(network: Dict[str, Any], url: str, headers: Dict[str, str], limit: int) -> Dict[str, Any]:
    """Return a part of a file. `download.peek_in` describes the result."""
    return download.peek_in(_store_for(network), url, headers, limit)


def expect(network: Dict[str, Any], digests: Dict[str, str]) -> None:
    """Tell the store which SHA-256 the file at each of these URLs must have."""
    _store_for(network).expect(digests)


def add_credentials(network: Dict[str, Any], secrets: Dict[str, str]) -> None:
    """Have passwords and tokens added to requests. `secrets` maps the start of a URL to the same with its secret."""
    _store_for(network).sites.secrets.update(secrets)


def fetch_ahead(network: Dict[str, Any], url: str, must_have: bool) -> None:
    """Fetch a package into the store before a tool asks for it. With `must_have`, fail if it cannot be had."""
    _store_for(network).fetch_ahead(url, must_have)


def evict(network: Dict[str, Any], complaint: str) -> bool:
    """Drop the packages that a tool's error names, and try their mirrors last. Return whether there were any."""
    return _store_for(network).evict(complaint)


def _is_left_to_keeper(folder: str, listener: Optional[socket.socket], is_asked_for: bool) -> bool:
    """Return whether a command may still count on the run's folder and port."""
    if not _held.keepers:
        return False
    if not is_asked_for:  # the connection was lost, and a command may be starting that does not show yet
        return True
    return keeper.is_in_use(folder, keeper.port_of(listener))


def end_downloads(discard_parts: bool = False, is_asked_for: bool = False) -> Dict[str, str]:
    """Give up the port and the temporary folder. Return the mirror that measuring chose, by each source's official URL.

    `discard_parts` also removes unfinished downloads. `is_asked_for` is False when the agent calls this as it ends.
    """
    with _held.lock:
        listener = _held.listener
        folder = _held.scratch
        store = _held.store
        _held.listener = None
        _held.scratch = None
        _held.store = None
    if folder and not _is_left_to_keeper(folder, listener, is_asked_for):
        shutil.rmtree(folder, ignore_errors=True)
        if listener:
            listener.shutdown(socket.SHUT_RDWR)
    while _held.keepers:
        os.close(_held.keepers.pop())
    if store is None:
        return {}
    if discard_parts:
        shutil.rmtree(store.folder, ignore_errors=True)
    return dict(store.sites.chosen)
