"""The sandbox's one error, and running a tool so that its failure becomes that error."""

import subprocess


class SandboxError(Exception):
    """Something that the person running the sandbox should read."""


def run_tool(*argv: object, stdin: bytes = b"") -> bytes:
    words = [str(word) for word in argv]
    try:
        done = subprocess.run(words, input=stdin, capture_output=True, check=False)
    except FileNotFoundError:
        raise SandboxError(f"{words[0]} is not installed; run scripts/setup") from None
    if done.returncode:
        output = (done.stdout + done.stderr).decode(errors="replace")[-3000:]
        raise SandboxError(f"{' '.join(words)} exited with {done.returncode}:\n{output}")
    return done.stdout
