"""A channel to a program on this machine: the agent itself, or `ssh`."""

import contextlib
import os
import subprocess
import sys
import tempfile

from provision.model.settings import Login


def local_python(login: Login) -> str:
    """The system's by choice: root should not run one from a user's own folder."""
    return login.python or ("/usr/bin/python3" if os.path.exists("/usr/bin/python3") else sys.executable)


class ProcessChannel:
    def __init__(self, argv: list[str]) -> None:
        self._errors, self._last_words = tempfile.TemporaryFile(), ""  # noqa: SIM115
        self._process = subprocess.Popen(
            argv,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            start_new_session=True,  # Ctrl-C is for the controller to handle
        )
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout

    def send(self, data: bytes) -> None:
        self._input.write(data)
        self._input.flush()

    def receive(self) -> bytes:
        return os.read(self._output.fileno(), 1 << 16)

    def end_input(self) -> None:
        self._input.close()

    def errors(self) -> str:
        if not self._errors.closed:
            self._last_words = os.pread(self._errors.fileno(), 1 << 20, 0).decode(errors="replace")
        return self._last_words

    def exit_status(self) -> int | None:
        return self._process.poll()

    def close(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            self._input.raw.close()  # type: ignore[attr-defined]  # a flush could wait on a dead peer
        try:
            self._process.wait(5)
        except subprocess.TimeoutExpired:
            self._process.kill()
        self.errors()
        self._errors.close()
