"""What both the agent's halves share: frames, errors and how an agent is started."""

import base64
import json
import threading
from typing import Any, Callable, Dict

BOOTSTRAP_READY = b"provision-agent-waits"
# One line with no quote, backslash or `!` that a login shell could take for its own.
BOOTSTRAP = (
    "import os,sys,zlib,base64,json;"
    'os.write(1,b"%c' + BOOTSTRAP_READY.decode() + '%c"%(10,10));'
    "line=sys.stdin.buffer.readline();"
    "sources=json.loads(zlib.decompress(base64.b64decode(line)).decode());"
    'exec(sources["boot"])'
)


class Failure(Exception):
    """An operation failed for a reason that the user can read."""


def encode(data: bytes) -> str:
    return base64.b64encode(data).decode()


def in_background(function: Callable[..., Any], *arguments: Any) -> None:
    threading.Thread(target=function, args=arguments, daemon=True).start()


class Frames:
    """JSON objects, one a line, written whole from any thread."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream
        self.lock = threading.Lock()

    def send(self, frame: Dict[str, Any]) -> None:
        self.send_line(json.dumps(frame).encode() + b"\n")

    def send_line(self, line: bytes) -> None:
        with self.lock:
            self.stream.write(line)
            self.stream.flush()
