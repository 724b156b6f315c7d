"""Becoming root, once, without depending on the wording of any sudo's prompt."""

import binascii
import os
import select
import subprocess
import sys
import time
from typing import Any, Optional

from provision.remote.wire import BOOTSTRAP, BOOTSTRAP_READY, Failure

TIMEOUT_SECONDS = 60
NO_SUDO = "sudo is not installed"


class WrongPassword(Failure):
    """sudo asked for the password a second time."""


def _start_sudo(password: Optional[str], prompt: bytes) -> Any:
    command = ["sudo"]
    if password is None:
        command += ["-n"]  # fail, and do not ask
    else:
        command += ["-S", "-p", prompt.decode()]  # ask with our prompt, and read the answer from the input
    command += ["--", sys.executable, "-I", "-S", "-c", BOOTSTRAP]
    try:
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    except FileNotFoundError:
        raise Failure(NO_SUDO) from None


def start_root_agent(password: Optional[str]) -> Any:
    """Return a Python process that runs as root and waits for the agent's source. A password is tried only once."""
    prompt = binascii.hexlify(os.urandom(8))  # random, so that nothing else that sudo prints looks like it
    sudo = _start_sudo(password, prompt)
    output = {sudo.stdout: b"", sudo.stderr: b""}
    open_streams = [sudo.stdout, sudo.stderr]
    has_sent_password = False
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while open_streams and time.monotonic() < deadline:
        readable, _, _ = select.select(open_streams, [], [], 1)
        for stream in readable:
            data = os.read(stream.fileno(), 4096)
            output[stream] += data
            if not data:
                open_streams.remove(stream)
        if BOOTSTRAP_READY + b"\n" in output[sudo.stdout]:
            return sudo

        times_asked = output[sudo.stderr].count(prompt)
        if times_asked > 1:
            sudo.stdin.close()
            raise WrongPassword("sudo did not accept the password")
        if times_asked == 1 and not has_sent_password and password is not None:
            sudo.stdin.write(password.encode() + b"\n")
            sudo.stdin.flush()
            has_sent_password = True

    sudo.stdin.close()
    words = output[sudo.stderr].replace(prompt, b"").decode(errors="replace").split()
    raise Failure(" ".join(words) or "sudo gave no answer in {} s".format(TIMEOUT_SECONDS))
