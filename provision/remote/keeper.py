"""Holds a run's port and folder for as long as a command still counts on them.

A command outlives a lost connection, and goes on trusting the certificates in that folder and the proxy on that port.
If either were given up, any account on the host could put its own in their place.
"""

import contextlib
import os
import select
import shutil
import socket
import time
from typing import Optional

_POLL_SECONDS = 0.5


def is_in_use(folder: str, port: Optional[int]) -> bool:
    """Whether any process was told of the folder or the port, in its arguments or its environment."""
    marks = [os.fsencode(folder + "/")]
    if port:
        marks.append("@127.0.0.1:{}\0".format(port).encode())
    for process in filter(str.isdigit, os.listdir("/proc")):
        for part in ("cmdline", "environ"):
            with contextlib.suppress(OSError), open("/proc/{}/{}".format(process, part), "rb") as file:
                text = file.read()
                if any(mark in text for mark in marks):
                    return True
    return False


def _outlast_commands(folder: str, listener: Optional[socket.socket]) -> None:
    port = listener.getsockname()[1] if listener else None
    last_used = time.monotonic()
    # A command that was being started as the agent ended takes a moment to show.
    while os.path.isdir(folder) and time.monotonic() - last_used < 2 * _POLL_SECONDS:
        if select.select([listener] if listener else [], [], [], _POLL_SECONDS)[0] and listener:
            listener.accept()[0].close()  # nobody is left to answer, and the tool would wait for ever
            last_used = time.monotonic()
        elif is_in_use(folder, port):
            last_used = time.monotonic()
    shutil.rmtree(folder, ignore_errors=True)


def start(folder: str, listener: Optional[socket.socket]) -> int:
    """Start a process that takes over once the returned descriptor is closed, however this process ends."""
    waiting, holding = os.pipe()
    if os.fork():
        os.close(waiting)
        return holding
    try:
        os.setsid()
        # Above all the SSH channel and the host's lock must not stay open in here.
        for descriptor in map(int, os.listdir("/proc/self/fd")):
            if descriptor != waiting and not (listener and descriptor == listener.fileno()):
                with contextlib.suppress(OSError):
                    os.close(descriptor)
        os.read(waiting, 1)
        _outlast_commands(folder, listener)
    finally:
        os._exit(0)
