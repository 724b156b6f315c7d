"""The environment variables that a path in a task may name."""

import contextlib
import os
import pwd
import re
from typing import Any, Dict

from provision.remote.commands import identity


def account_variables(name: str) -> Dict[str, Any]:
    """Return what every login gets from /etc/environment, and over that what the account's commands get."""
    variables = {}
    with contextlib.suppress(OSError), open("/etc/environment", encoding="utf-8", errors="replace") as file:
        for key, value in re.findall(r"(?m)^\s*(?:export\s+)?(\w+)=([^#\n]*)", file.read()):
            variables[key] = value.strip().strip("\"'")
    variables.update(os.environ)
    try:
        entry = pwd.getpwnam(name)
    except KeyError:
        # An earlier task may make the account. Until then, only its name is known.
        del variables["HOME"], variables["SHELL"]
        return dict(variables, USER=name, LOGNAME=name)
    return dict(variables, **identity(entry))


OPERATIONS = [account_variables]  # type: list[Any]
