"""A loopback relay that makes a host seem far away."""

import queue
import shutil
import socket
import time
from contextlib import contextmanager, suppress

from provision.remote.wire import in_background
from tests.sandbox import ssh_files


def _pass_on(source, target, delay):
    held = queue.SimpleQueue()

    def deliver():
        with suppress(OSError):
            for due, data in iter(held.get, None):
                time.sleep(max(due - time.monotonic(), 0))
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    in_background(deliver)
    with suppress(OSError):
        while data := source.recv(1 << 16):
            held.put((time.monotonic() + delay, data))
    held.put(None)


def _serve(listener, address, round_trip):
    with suppress(OSError):
        while True:
            near = listener.accept()[0]
            time.sleep(round_trip)  # TCP's own handshake
            far = socket.create_connection(address)
            for source, target in ((near, far), (far, near)):
                source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                in_background(_pass_on, source, target, round_trip / 2)


@contextmanager
def far_away(sandbox, name, round_trip, folder):
    """An SSH config that reaches the host through the relay."""
    host = sandbox.hosts[name]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        in_background(_serve, listener, (host["address"], host["port"]), round_trip)
        folder.mkdir()
        shutil.copy(sandbox.directory / ssh_files.KEY_FILES["login"], folder)
        ssh_files.write_configs(folder, {name: host | {"address": "127.0.0.1", "port": listener.getsockname()[1]}})
        yield folder / "ssh_config"
