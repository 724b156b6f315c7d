"""The log file of one run."""

import os
import tempfile
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from provision.cli.render.text import harmless
from provision.model.sizes import size

_LOGS_KEPT = 100
# Of a command that prints more, the log has about this many characters from the start, and this many from the end.
_KEPT_START = 4 << 20
_KEPT_END = 1 << 20


@dataclass
class _Output:
    """What the command that is running on one host has printed."""

    logged: int = 0
    left_out: int = 0
    end: deque[str] = field(default_factory=deque)  # the latest pieces, which are logged if nothing follows them
    end_size: int = 0


def _create_log_file(command: str) -> tuple[int, str]:
    """Create a log that only this user can read, and delete the oldest ones. Return its descriptor and path."""
    state_home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    folder = Path(state_home) / "provision/logs"
    prefix = time.strftime(f"%Y%m%d-%H%M%S-{command}-")
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        for old_log in sorted(folder.glob("*.log"))[:-_LOGS_KEPT]:
            old_log.unlink(missing_ok=True)
        return tempfile.mkstemp(".log", prefix, folder)
    except OSError:  # a home that is read-only or full
        return tempfile.mkstemp(".log", "provision-" + prefix)


class RunLog:
    """A run goes on even if its log cannot be written, and `problem` then says why."""

    def __init__(self, command: str) -> None:
        self.path = ""
        self.problem = ""
        self._lock = threading.Lock()
        self._outputs: dict[str, _Output] = {}  # by host
        try:
            self._descriptor, self.path = _create_log_file(command)
        except OSError as error:
            self.problem = f"This run has no log: {error.strerror}"

    @property
    def whereabouts(self) -> str:
        """A sentence that says where the log is, or what is wrong with it."""
        return self.problem or f"The full log is {self.path}"

    def write_output(self, host: str, text: str) -> None:
        """Log whole lines of a command's output. The next `write` for the host marks the end of that command."""
        with self._lock:
            output = self._outputs.setdefault(host, _Output())
            if output.logged >= _KEPT_START:
                output.end.append(text)
                output.end_size += len(text)
                while output.end_size > _KEPT_END and len(output.end) > 1:
                    dropped = len(output.end.popleft())
                    output.end_size -= dropped
                    output.left_out += dropped
                return
            output.logged += len(text)
        self._append(host, text)

    def write(self, host: str, text: str) -> None:
        with self._lock:
            output = self._outputs.pop(host, None)
        if output and output.left_out:
            self._append(host, f"[{size(output.left_out)} of output is left out here; -v shows it all]")
        if output and output.end:
            self._append(host, "\n".join(output.end))
        self._append(host, text)

    def _append(self, host: str, text: str) -> None:
        stamp = time.strftime("%H:%M:%S")
        lines = [f"{stamp} {host} {line}\n" for line in harmless(text).splitlines()]
        unwritten = "".join(lines).encode()
        with self._lock:
            try:
                while unwritten and not self.problem:
                    written = os.write(self._descriptor, unwritten)
                    unwritten = unwritten[written:]
            except OSError as error:
                self.problem = f"The log {self.path} is incomplete: {error.strerror}"
