"""How the agent is started on a host: the command to run there, and the source code to send to that command."""

import base64
import json
import re
import threading
import zlib
from functools import cache
from pathlib import Path

from provision.model.settings import Login
from provision.remote import wire
from provision.remote.wire import BOOTSTRAP

# sudo drops these from the environment. So the login's shell prints them first, and the controller sends them back.
_LOGIN_VARIABLES = ("http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY", "no_proxy", "NO_PROXY", "SSH_AUTH_SOCK")
_LOGIN_MARKER = "provision-login"
_LOGIN_ASSIGNMENTS = " ".join(f'"{name}=${name}"' for name in _LOGIN_VARIABLES)
# Where an assignment starts in the printed line, as in " http_proxy=".
_ASSIGNMENT_START = re.compile(f" ({'|'.join(_LOGIN_VARIABLES)})=")

# Runs its arguments as root if sudo asks for no password, and as the login otherwise.
# That saves a second Python, which an agent without root has to start through sudo.
_TRY_SUDO_FIRST = (
    'if [ -O / ]; then exec "$@"; fi; '
    f"echo; echo {_LOGIN_MARKER} {_LOGIN_ASSIGNMENTS}; "
    'sudo -n -- "$@" 2>/dev/null || exec "$@"'
)
_COMPRESSION_LEVEL = 3
_packing = threading.Lock()


def agent_command(python: str, login: Login) -> list[str]:
    """Return the command that starts Python on the host and has it wait for the agent's source code."""
    # Old Pythons take the encoding of file names from the locale.
    command = ["env", "LC_ALL=C.UTF-8", python, "-I", "-S", "-c", BOOTSTRAP]
    if login.become_password is not None:
        return command
    return ["sh", "-c", _TRY_SUDO_FIRST, "sh", *command]


def agent_sources() -> bytes:
    """Return the modules of `provision.remote` as the one compressed line that `agent_command` waits for."""
    with _packing:  # or every host that asks before the first has its answer would pack them again
        return _packed_sources()


@cache
def _packed_sources() -> bytes:
    folder = Path(wire.__file__).parent
    sources = {path.stem: path.read_text("utf-8") for path in folder.glob("[!_]*.py")}
    compressed = zlib.compress(json.dumps(sources).encode(), _COMPRESSION_LEVEL)
    return base64.b64encode(compressed) + b"\n"


def parse_login_variables(line: bytes) -> dict[str, str] | None:
    """Return the non-empty variables that `agent_command` printed before it tried sudo, or None for any other line."""
    text = line.decode(errors="replace").rstrip()
    if not text.startswith(_LOGIN_MARKER):
        return None
    _marker, *names_and_values = _ASSIGNMENT_START.split(text)
    names = names_and_values[::2]
    values = names_and_values[1::2]
    return {name: value for name, value in zip(names, values, strict=True) if value}
