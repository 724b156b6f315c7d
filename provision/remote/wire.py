"""What the controller and the agent share: the line that starts an agent, the frames that they exchange, and errors."""

import base64
import json
import threading
from typing import Any, Callable, Dict

BOOTSTRAP_READY = b"provision-agent-waits"
# The program that `python -c` runs on the host. It prints BOOTSTRAP_READY on a line of its own, reads the compressed
# sources from its input, and runs boot.py. It is one line with no single quote, backslash or `!`, because a login shell
# could interpret those.
BOOTSTRAP = (
    "import os,sys,zlib,base64,json;"
    'os.write(1,b"%c' + BOOTSTRAP_READY.decode() + '%c"%(10,10));'
    "line=sys.stdin.buffer.readline();"
    "sources=json.loads(zlib.decompress(base64.b64decode(line)).decode());"
    'exec(sources["boot"])'
)

# Sends an event, such as a line of progress, to the controller while a call is still running.
Emit = Callable[[Any], None]


class Failure(Exception):
    """An operation failed. The message is shown to the user as it is."""


def encode(data: bytes) -> str:
    """Return bytes as base64 text, which is how they travel in JSON."""
    return base64.b64encode(data).decode()


def in_background(function: Callable[..., Any], *arguments: Any) -> threading.Thread:
    """Call a function in a new thread, which does not keep the process alive."""
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


class Frames:
    """Writes JSON objects to a stream, one on each line. Lines from different threads are never mixed."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream
        self.lock = threading.Lock()

    def send(self, frame: Dict[str, Any]) -> None:
        self.send_bytes(json.dumps(frame).encode() + b"\n")

    def send_bytes(self, data: bytes) -> None:
        with self.lock:
            self.stream.write(data)
            self.stream.flush()
