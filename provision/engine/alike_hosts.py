"""Lets a host skip the check of its input when another host with the same input has passed it."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from itertools import chain

from provision.engine.targets import Target
from provision.inventory.ansible.login import CONNECTION_VARIABLES
from provision.inventory.ansible.tree import Inventory
from provision.inventory.settings.misspellings import likely_setting
from provision.inventory.settings.read import SETTING_NAMES
from provision.model.settings import OPTIONAL_ROLES, Login
from provision.stack.frameworks.registry import FRAMEWORKS

# These variables can differ from host to host even if the inventory sets none of them.
_MADE_FROM_THE_NAME = {
    *("inventory_hostname", "inventory_hostname_short", "ansible_host"),
    *("ansible_play_batch", "ansible_play_hosts", "ansible_play_hosts_all", "play_hosts"),
}
# provision reads these variables directly, not through a template, and its messages cite the lines that set them.
# So a host that sets one of them itself is always checked.
_READ_BY_PROVISION = frozenset([*SETTING_NAMES, *chain.from_iterable(OPTIONAL_ROLES.values()), *FRAMEWORKS, "pip"])
_KNOWN_NAMES = (*SETTING_NAMES, *CONNECTION_VARIABLES)


@dataclass(frozen=True)
class _Checked:
    target: Target
    names_read: frozenset[str]  # the variables that its settings and templates have used


def _is_the_same(value: object, other: object) -> bool:
    """Only plain text is compared. Other values that are equal may differ in meaning, as 3.1 and 3.10 do."""
    return value is other or (type(value) is str and type(other) is str and value == other)


class AlikeHosts:
    """Two hosts are alike if they have the same groups and plays, and differ only in variables that nothing reads."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._latest_by_kind: dict[Hashable, _Checked] = {}

    def _kind_of(self, login: Login, plays: Hashable) -> Hashable:
        """Return a key that is the same for hosts that may be alike. `_agree_on` then compares their values."""
        host = self._inventory.hosts[login.name]
        variables = []
        for name, value in host.vars.items():
            if name in _READ_BY_PROVISION or likely_setting(str(name), value, _KNOWN_NAMES):
                return host.name  # it is one of a kind
            text = repr(value)
            has_template = "{{" in text or "{%" in text
            variables.append((name, text if has_template else ""))
        return tuple(host.groups), host.source, login.local, plays, tuple(variables)

    def _agree_on(self, variables: frozenset[str], name: str, other_name: str) -> bool:
        """Return whether two hosts of one kind are sure to have the same values of these variables."""
        if variables & _MADE_FROM_THE_NAME:
            return False
        own = self._inventory.hosts[name].vars
        other = self._inventory.hosts[other_name].vars
        return all(_is_the_same(value, other[variable]) for variable, value in own.items() if variable in variables)

    def target_for(self, login: Login, plays: Hashable) -> Target | None:
        """Return this host's target if one that is like it has been checked."""
        checked = self._latest_by_kind.get(self._kind_of(login, plays))
        if checked is None or not self._agree_on(checked.names_read, login.name, checked.target.name):
            return None
        return replace(checked.target, name=login.name, login=login)

    def add(self, target: Target, plays: Hashable, names_read: frozenset[str]) -> None:
        """Take note of a host whose input is sound."""
        self._latest_by_kind[self._kind_of(target.login, plays)] = _Checked(target, names_read)
