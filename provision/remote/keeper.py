"""A process that holds a run's port and folder for as long as a command still counts on them.

A command outlives a lost connection, and goes on trusting the certificates in that folder and the proxy on that port.
If either were given up, any account on the host could put its own in their place.
"""

import contextlib
import os
import select
import shutil
import socket
import time
from typing import List, Optional

_POLL_SECONDS = 0.5
# A command that was being started as the agent ended takes a moment to show.
_GRACE_SECONDS = 1


def port_of(listener: Optional[socket.socket]) -> Optional[int]:
    if listener is None:
        return None
    _host, port = listener.getsockname()
    return int(port)


def _was_told_of(pid: str, texts: List[bytes]) -> bool:
    for name in ("cmdline", "environ"):
        with contextlib.suppress(OSError), open("/proc/{}/{}".format(pid, name), "rb") as file:
            content = file.read()
            if any(text in content for text in texts):
                return True
    return False


def is_in_use(folder: str, port: Optional[int]) -> bool:
    """Return whether any process was told of the folder or the port, in its arguments or its environment."""
    texts = [os.fsencode(folder + "/")]
    if port:
        texts.append("@127.0.0.1:{}\0".format(port).encode())  # the end of the proxy's URL
    pids = [name for name in os.listdir("/proc") if name.isdigit()]
    return any(_was_told_of(pid, texts) for pid in pids)


def _hang_up_on_caller(listener: Optional[socket.socket]) -> bool:
    """Wait a moment for a connection, and close it. Return whether one came.

    Nobody is left to answer it, and the tool would otherwise wait for ever.
    """
    if listener is None:
        time.sleep(_POLL_SECONDS)
        return False
    readable, _, _ = select.select([listener], [], [], _POLL_SECONDS)
    if not readable:
        return False
    client, _ = listener.accept()
    client.close()
    return True


def _outlast_commands(folder: str, listener: Optional[socket.socket]) -> None:
    """Wait until no command uses the folder or the port any more, and then remove the folder."""
    port = port_of(listener)
    last_used = time.monotonic()
    while os.path.isdir(folder) and time.monotonic() - last_used < _GRACE_SECONDS:
        if _hang_up_on_caller(listener) or is_in_use(folder, port):
            last_used = time.monotonic()
    shutil.rmtree(folder, ignore_errors=True)


def _close_all_but(descriptors: List[int]) -> None:
    for name in os.listdir("/proc/self/fd"):
        if int(name) not in descriptors:
            with contextlib.suppress(OSError):
                os.close(int(name))


def start(folder: str, listener: Optional[socket.socket]) -> int:
    """Start a keeper, and return a descriptor. The keeper takes over once that is closed, however this process ends."""
    keepers_end, agents_end = os.pipe()
    if os.fork():
        os.close(keepers_end)
        return agents_end
    try:
        os.setsid()
        needed = [keepers_end]
        if listener:
            needed.append(listener.fileno())
        _close_all_but(needed)  # above all, the SSH channel and the host's lock must not stay open in here
        os.read(keepers_end, 1)  # nothing is ever written, so this returns when the other end closes
        _outlast_commands(folder, listener)
    finally:
        os._exit(0)
