"""Learns the secrets that an account's start-up files export, before any output of that shell is shown or logged."""

import re
from collections.abc import Mapping

from provision.model.secret_names import holds_a_secret
from provision.model.secrets import remember_secrets_in
from provision.transport.session import CommandResult

_MARK = "provision-variables"
# A command for bash or zsh. Each variable ends in a zero byte, and the marks tell them from all other output.
PRINT_VARIABLES = f"{{ builtin printf '{_MARK}:\\0'; /usr/bin/env -0; builtin printf ':{_MARK}\\0'; }}"
_PRINTED_VARIABLES = re.compile(f"{_MARK}:\0(.*?):{_MARK}\0", re.DOTALL)
# A key in base64 may start with a slash too, but hardly with a whole folder's name in lower case.
_PATH = re.compile(r"(~|/[a-z][a-z\d_.-]*)/")


def remember_secrets_of_shell(variables: Mapping[str, str]) -> None:
    for name, value in variables.items():
        if _PATH.match(value):
            continue  # GOOGLE_APPLICATION_CREDENTIALS only names a file, and masking it would hide every path like it
        if value.isdigit() and not holds_a_secret(name, 0):
            continue  # MAX_TOKENS is a count
        remember_secrets_in(value, name)


def take_out_variables(result: CommandResult) -> CommandResult:
    """Return the result without what PRINT_VARIABLES has printed. The secrets in that are masked from now on."""
    for printed in _PRINTED_VARIABLES.findall(result["stdout"]):
        variables = {}
        for assignment in printed.split("\0"):
            name, _, value = assignment.partition("=")
            variables[name] = value
        remember_secrets_of_shell(variables)
    return {**result, "stdout": _PRINTED_VARIABLES.sub("", result["stdout"])}
