"""Learns the secrets that an account's start-up files export, before any output of that shell is shown or logged."""

import re
import shlex
from collections.abc import Iterable, Mapping
from typing import Any

from provision.model.secret_names import holds_a_secret
from provision.model.secrets import remember_secrets_in
from provision.transport.session import CommandResult

_MARK = "provision-variables"
# STOP_TRACING and PRINT_VARIABLES are commands for bash or zsh. A start-up file may make the shell print something at
# each command, with `set -x` or with a trap that sets the window's title. That would be mixed into what we print.
STOP_TRACING = "{ builtin trap - DEBUG; builtin set +xv; } >/dev/null 2>&1"
# Each variable ends in a zero byte, and the marks tell them from all other output.
PRINT_VARIABLES = f"{{ {STOP_TRACING}; builtin printf '{_MARK}:\\0'; /usr/bin/env -0; builtin printf ':{_MARK}\\0'; }}"
_PRINTED_VARIABLES = re.compile(f"{_MARK}:\0(.*?):{_MARK}\0", re.DOTALL)
# A key in base64 may start with a slash too, but hardly with a whole folder's name in lower case.
_PATH = re.compile(r"(~|/[a-z][a-z\d_.-]*)/")
# The typo in `export TOKEN= abc`, after which the shell quotes the value in its complaint.
# A space before a comment or another assignment is no typo: there the variable is meant to be empty.
_SPACE_BEFORE_VALUE = re.compile(r"=[ \t]+(?![\s#]|\w+=[^=\s])")


def remember_secrets_of_shell(variables: Mapping[str, str]) -> None:
    for name, value in variables.items():
        if _PATH.match(value):
            continue  # GOOGLE_APPLICATION_CREDENTIALS only names a file, and masking it would hide every path like it
        if value.isdigit() and not holds_a_secret(name, 0):
            continue  # MAX_TOKENS is a count
        remember_secrets_in(value, name)


def remember_secrets_of_exports(lines: Iterable[str]) -> None:
    """Learn the secrets that `export` lines spell out. A shell may print one and end before PRINT_VARIABLES runs."""
    for line in lines:
        try:
            words = shlex.split(_SPACE_BEFORE_VALUE.sub("=", line), comments=True)
        except ValueError:  # a quote that ends on a later line
            continue
        for word in words:
            name, _, value = word.partition("=")
            if not value.startswith(("$", "`")):  # only the shell can work out such a value
                remember_secrets_of_shell({name: value})


def take_out_variables(result: Mapping[str, Any]) -> CommandResult:
    """Return a command's result without what it says of the shell's variables, whose secrets are masked from now on."""
    remember_secrets_of_exports(result.get("exports", ()))
    for printed in _PRINTED_VARIABLES.findall(result["stdout"]):
        variables = {}
        for assignment in printed.split("\0"):
            name, _, value = assignment.partition("=")
            variables[name] = value
        remember_secrets_of_shell(variables)
    stdout = _PRINTED_VARIABLES.sub("", result["stdout"])
    return CommandResult(status=result["status"], stdout=stdout, stderr=result["stderr"])
