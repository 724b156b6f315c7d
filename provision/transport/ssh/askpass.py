"""Hands a password to the system's `ssh` through a named pipe, so that it is in no file, command or environment."""

import os
import tempfile
from pathlib import Path

# The `ssh` of a jump host inherits this program, so it answers only its own `ssh`, and only about a password.
_ASKPASS_PROGRAM = """#!/bin/sh
[ "$PPID" = "$PROVISION_SSH" ] || exit 1
case "$1" in *"assword: " | *"assword:" | "Password for "*) ;; *) exit 1 ;; esac
IFS= read -r password < "${0%/*}/pipe" && printf '%s\\n' "$password"
"""

# Becomes the `ssh` in its arguments, with the program in $0 as its SSH_ASKPASS.
# Before OpenSSH 8.4, that program is used only if there is a display.
_RUN_WITH_ASKPASS = (
    'export PROVISION_SSH=$$ SSH_ASKPASS="$0" SSH_ASKPASS_REQUIRE=force DISPLAY="${DISPLAY:-none}"; exec "$@"'
)

# ssh may ask once for each method that can carry a password: `password` and `keyboard-interactive`.
_MAX_PROMPTS = 2


class Askpass:
    """A private folder with an SSH_ASKPASS program, and the pipe from which it reads the password."""

    def __init__(self, password: str) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="provision-")
        self._program = Path(self._folder.name, "askpass")
        self._program.write_text(_ASKPASS_PROGRAM)
        self._program.chmod(0o700)

        pipe_path = Path(self._folder.name, "pipe")
        os.mkfifo(pipe_path, 0o600)
        # It is opened for reading too, or this would wait for a reader.
        self._pipe = open(pipe_path, "r+b", buffering=0)  # noqa: SIM115
        self._pipe.write(f"{password}\n".encode() * _MAX_PROMPTS)

    def wrap(self, ssh_command: list[str]) -> list[str]:
        """Return a command that runs `ssh_command` and answers its prompt for the password."""
        return ["sh", "-c", _RUN_WITH_ASKPASS, str(self._program), *ssh_command]

    def close(self) -> None:
        self._pipe.close()
        self._folder.cleanup()
