"""`$NAME` and `${NAME}` in the paths of a task, which stand for the host's environment variables as in Ansible."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache

from provision import remote
from provision.inventory.templating.scope import NO_FACTS, NotKnownYet
from provision.transport.calls import Call
from provision.transport.client import Agent

_VARIABLE = re.compile(r"\$(\w+)|\$\{([^}]*)\}", re.ASCII)
_LEADING_HOME = re.compile(r"^(\$HOME|\$\{HOME\}|~)(?=/|$)")

AccountVariables = Callable[[str], Mapping[str, str]]


def not_connected(account: str) -> Mapping[str, str]:
    raise NotKnownYet(NO_FACTS.reason)


def on_delegate(working_folder: str) -> AccountVariables:
    """For a delegated task, only its own `environment`, the account's home and the working folder are filled in."""
    return lambda account: {"PWD": working_folder}


def asking(agent: Callable[[], Agent]) -> AccountVariables:
    """Return a reader of accounts' variables. It asks the host once for each account, and only if a path needs it.

    `agent` returns the current agent, since a reboot replaces it.
    """

    @cache
    def variables_of(account: str) -> Mapping[str, str]:
        variables: dict[str, str] = agent().ask(Call(remote.variables.account_variables, name=account))
        variables["PWD"] = agent().working_folder
        if account != agent().login:
            variables["SUDO_USER"] = agent().login
        return variables

    return variables_of


@dataclass(frozen=True)
class PathVariables:
    """The variables of one task: its `environment`, and then those of the account that it runs as."""

    account: str
    environment: Mapping[str, str]
    variables_of: AccountVariables

    def expand(self, path: str) -> str:
        # `~` is left to the host, where it also works for an account that an earlier task makes.
        home = "${HOME}" if "HOME" in self.environment else "~"
        path = _LEADING_HOME.sub(home, path)
        return _VARIABLE.sub(self._value, path)

    def _value(self, found: re.Match[str]) -> str:
        name = found[1] or found[2]
        if name in self.environment:
            return self.environment[name]
        # As in Ansible, a name that is not set stays as it is written.
        return self.variables_of(self.account).get(name, found[0])
