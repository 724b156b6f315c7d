"""The host that tasks are rendered for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from provision.inventory.ansible.tree import Inventory
from provision.tasks.path_variables import AccountVariables, not_connected


def _no_account(host: str) -> str:
    return ""


@dataclass(frozen=True)
class RenderContext:
    """Before a host is connected to there are no facts, and the tasks that need them are passed over."""

    inventory: Inventory
    host: str
    facts: Mapping[str, Any] | None = None
    login: str = ""
    variables_of: AccountVariables = not_connected
    # Those of a play with `become`, which Ansible gathers as that account.
    facts_as: Callable[[str], Mapping[str, Any]] | None = None
    is_reachable: Callable[[str], bool] = lambda host: True
    facts_of: Callable[[str], Mapping[str, Any]] | None = None  # those of another host
    login_on: Callable[[str], str] = _no_account  # the account on a host that a task is delegated to
    is_local: bool = False
    # `validate` has no facts, but takes the host to be what provision is for. So it sees into more of a role.
    assumes_ubuntu: bool = False
