"""`ansible_connection: local`."""

import contextlib
import os
import subprocess
import sys
import tempfile

from provision.model.settings import Login
from provision.transport.agent import agent_command


class LocalChannel:
    def __init__(self, login: Login) -> None:
        # The system's Python by choice: root should not run one from a user's own folder.
        python = login.python or ("/usr/bin/python3" if os.path.exists("/usr/bin/python3") else sys.executable)
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            agent_command(python),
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
        self._errors.seek(0)
        return self._errors.read().decode(errors="replace")

    def close(self) -> None:
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            self._input.close()
            self._process.wait(5)
        self._errors.close()
