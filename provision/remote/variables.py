"""The environment variables that a path in a task may name."""

import contextlib
import os
import pwd
import re
from typing import Any, Dict

from provision.remote.commands import identity

# A line of /etc/environment, such as `export DATA="/srv/data"  # a comment`.
_ASSIGNMENT = re.compile(r"(?m)^\s*(?:export\s+)?(\w+)=([^#\n]*)")


def _system_variables() -> Dict[str, str]:
    variables = {}
    with contextlib.suppress(OSError), open("/etc/environment", encoding="utf-8", errors="replace") as file:
        for name, value in _ASSIGNMENT.findall(file.read()):
            variables[name] = value.strip().strip("\"'")
    return variables


def account_variables(name: str) -> Dict[str, Any]:
    """Return an account's variables by name: those of /etc/environment, overridden by those that its commands get."""
    variables = _system_variables()
    variables.update(os.environ)
    try:
        entry = pwd.getpwnam(name)
    except KeyError:
        # An earlier task may make the account. Until then, only its name is known.
        del variables["HOME"]
        del variables["SHELL"]
        variables.update(USER=name, LOGNAME=name)
    else:
        variables.update(identity(entry))
    return variables
