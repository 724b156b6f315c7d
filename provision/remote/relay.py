"""The host's end of a run's downloads: one account's gateway, or the tunnel to the controller's cache."""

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
from provision.remote.sites import Emit, sites_for
from provision.remote.store import Store
from provision.remote.wire import encode, in_background

_held = {}  # type: Dict[str, Any]
_keepers = []  # type: list[int]
_starting = threading.Lock()
_tunnelled = {}  # type: Dict[int, socket.socket]


def scratch() -> str:
    with _starting:
        if "scratch" not in _held:
            _held["scratch"] = tempfile.mkdtemp(prefix="provision-")
            os.chmod(_held["scratch"], 0o711)  # apt's helpers read the certificates as another account
        return str(_held["scratch"])


def _kept_scratch() -> str:
    """Return the scratch folder, for files that a command will be told of."""
    if not _keepers:
        _keepers.append(keeper.start(scratch(), None))
    return scratch()


def clock() -> float:
    return time.time()


def store_for(network: Dict[str, Any]) -> Store:
    made = Store(sites_for(network), os.path.expanduser(network["folder"]), scratch() + "/pages")
    return _held.setdefault("store", made)  # type: ignore[no-any-return]


def _accept_all(emit: Emit, serve: Callable[[socket.socket], None]) -> None:
    listener = _held["listener"] = socket.socket()
    listener.bind(("127.0.0.1", 0))
    listener.listen(64)
    _keepers.append(keeper.start(scratch(), listener))
    emit({"port": listener.getsockname()[1]})
    with listener, contextlib.suppress(OSError):
        while True:
            client = listener.accept()[0]
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            in_background(serve, client)


def gateway(emit: Emit, network: Dict[str, Any], token: str, identity: str, sites: List[str]) -> None:
    context = server_context(identity, scratch())
    _accept_all(emit, Gateway(store_for(network), token, dict.fromkeys(sites, context).get, False, emit).serve)


def tunnel(emit: Emit) -> None:
    numbers = itertools.count()

    def forward(client: socket.socket) -> None:
        number = next(numbers)
        _tunnelled[number] = client
        with client, contextlib.suppress(OSError):
            for data in iter(lambda: client.recv(1 << 16), b""):
                emit({"stream": number, "data": encode(data)})
        del _tunnelled[number]
        emit({"stream": number, "data": ""})

    _accept_all(emit, forward)


def tunnel_send(stream: int, data: str) -> bool:
    """No data ends the stream. False if its reader has gone."""
    try:
        client = _tunnelled[stream]
        client.sendall(base64.b64decode(data)) if data else client.shutdown(socket.SHUT_WR)
    except (KeyError, OSError):
        return False
    return True


def tool_files(certificates: str, ca_files: List[str], apt_config: str) -> str:
    """The folder that has `ca.pem` and `apt.conf`."""
    folder, system = _kept_scratch(), ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt"
    with open(folder + "/ca.pem", "w", encoding="utf-8") as file:
        file.write("\n".join([certificates] + [read(os.path.expanduser(path)) for path in [system] + ca_files]))
    with os.fdopen(os.open(folder + "/apt.conf", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write(apt_config.replace("@FOLDER@", folder))
    return folder


def private_folder() -> str:
    """Make a folder for one command's passwords. It goes at the end of the run, or of a command that outlives it."""
    return tempfile.mkdtemp(dir=_kept_scratch())


def sizes(network: Dict[str, Any], urls: List[str]) -> List[Optional[int]]:
    return download.sizes_in(store_for(network), urls)


def search(network: Dict[str, Any], searches: List[List[str]]) -> List[Dict[str, Any]]:
    return download.search_in(store_for(network), searches)


def expect(network: Dict[str, Any], digests: Dict[str, str]) -> None:
    store_for(network).expect(digests)


def confide(network: Dict[str, Any], secrets: Dict[str, str]) -> None:
    store_for(network).sites.secrets.update(secrets)


def fetch_ahead(network: Dict[str, Any], url: str, must_have: bool) -> None:
    store_for(network).fetch_ahead(url, must_have)


def distrust(network: Dict[str, Any], complaint: str) -> bool:
    return store_for(network).distrust(complaint)


def end_downloads(discard_parts: bool = False, is_asked_for: bool = False) -> Dict[str, str]:
    """Returns the mirror that measuring chose for each source.

    Unless the controller asks for it, the connection was lost, and a command may be starting that does not show yet.
    """
    listener, folder, store = (_held.pop(name, None) for name in ("listener", "scratch", "store"))
    port = listener.getsockname()[1] if listener else None
    is_left_to_keeper = _keepers and (not is_asked_for or keeper.is_in_use(folder, port))
    if folder and not is_left_to_keeper:
        shutil.rmtree(folder, ignore_errors=True)
        if listener:
            listener.shutdown(socket.SHUT_RDWR)
    while _keepers:
        os.close(_keepers.pop())
    if store and discard_parts:
        shutil.rmtree(store.folder, ignore_errors=True)
    return dict(store.sites.chosen) if store else {}


OPERATIONS = [tunnel_send, tool_files, private_folder, clock, sizes, search, expect, confide]  # type: list[Any]
OPERATIONS += [fetch_ahead, distrust, end_downloads]
