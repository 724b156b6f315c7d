"""Hands a password to the system's `ssh`, through no file, command line or environment."""

import os
import tempfile
from pathlib import Path

# The `ssh` of a jump host inherits this program, so it answers only its own `ssh`, and only about a password.
_PROGRAM = """#!/bin/sh
[ "$PPID" = "$PROVISION_SSH" ] || exit 1
case "$1" in *"assword: " | *"assword:" | "Password for "*) ;; *) exit 1 ;; esac
IFS= read -r password < "${0%/*}/pipe" && printf '%s\\n' "$password"
"""
# One for each way in which ssh can send it: `password` and `keyboard-interactive`.
_TRIES = 2


class Askpass:
    def __init__(self, password: str) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="provision-")
        self._program = Path(self._folder.name, "askpass")
        self._program.write_text(_PROGRAM)
        self._program.chmod(0o700)
        os.mkfifo(pipe := Path(self._folder.name, "pipe"), 0o600)
        self._pipe = open(pipe, "r+b", buffering=0)  # noqa: SIM115
        self._pipe.write(f"{password}\n".encode() * _TRIES)

    def around(self, ssh: list[str]) -> list[str]:
        """Return a command that runs this `ssh` with the password at hand."""
        # Before OpenSSH 8.4, the program is used only if there is a display.
        script = (
            'export PROVISION_SSH=$$ SSH_ASKPASS="$0" SSH_ASKPASS_REQUIRE=force DISPLAY="${DISPLAY:-none}"; exec "$@"'
        )
        return ["sh", "-c", script, str(self._program), *ssh]

    def close(self) -> None:
        self._pipe.close()
        self._folder.cleanup()
