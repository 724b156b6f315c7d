"""Becoming root, once, without depending on the wording of any sudo's prompt."""

import binascii
import os
import select
import subprocess
import sys
import time
from typing import Any, Optional

from provision.remote.wire import BOOTSTRAP, BOOTSTRAP_READY, Failure

TIMEOUT = 60


class WrongPassword(Failure):
    pass


def start_root_agent(password: Optional[str]) -> Any:
    """A root Python that waits for the agent's source. A wrong password is tried once only."""
    token = binascii.hexlify(os.urandom(8))
    asking = ["-n"] if password is None else ["-S", "-p", token.decode()]
    command = ["sudo"] + asking + ["--", sys.executable, "-I", "-S", "-c", BOOTSTRAP]
    try:
        pipe = subprocess.PIPE
        sudo = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe)  # type: Any
    except FileNotFoundError:
        raise Failure("sudo is not installed") from None
    heard = {sudo.stdout: b"", sudo.stderr: b""}
    streams, answered = list(heard), False
    deadline = time.monotonic() + TIMEOUT
    while streams and time.monotonic() < deadline:
        for stream in select.select(streams, [], [], 1)[0]:
            data = os.read(stream.fileno(), 4096)
            heard[stream] += data
            if not data:
                streams.remove(stream)
        if BOOTSTRAP_READY + b"\n" in heard[sudo.stdout]:
            return sudo
        prompts = heard[sudo.stderr].count(token)
        if prompts > 1:
            sudo.stdin.close()
            raise WrongPassword("sudo did not accept the password")
        if prompts and not answered and password is not None:
            sudo.stdin.write(password.encode() + b"\n")
            sudo.stdin.flush()
            answered = True
    sudo.stdin.close()
    said = " ".join(heard[sudo.stderr].replace(token, b"").decode(errors="replace").split())
    raise Failure(said or "sudo gave no answer in {} s".format(TIMEOUT))
