"""The log file of one run."""

import os
import tempfile
import threading
import time
from pathlib import Path

from provision.cli.render.text import harmless

_LOGS_KEPT = 100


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
        try:
            self._descriptor, self.path = _create_log_file(command)
        except OSError as error:
            self.problem = f"This run has no log: {error.strerror}"

    @property
    def whereabouts(self) -> str:
        """A sentence that says where the log is, or what is wrong with it."""
        return self.problem or f"The full log is {self.path}"

    def write(self, host: str, text: str) -> None:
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
