"""The variables that a host's templates see: its own, and Ansible's magic ones."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

from provision.inventory.ansible.tree import Inventory
from provision.inventory.templating.evaluation import Unsupported
from provision.inventory.templating.scope import NO_FACTS, OMIT, Lazy, Scope, Unknown
from provision.model.fact_names import FACT_NAMES


class _OnDemand(Mapping[str, Any]):
    """A mapping whose values are computed when first used."""

    def __init__(self, names: Mapping[str, Any], compute: Callable[[str], Any]) -> None:
        self._names = names
        self._compute = cache(compute)

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            raise KeyError(name)
        value = self._compute(name)
        return list(value) if isinstance(value, list) else value  # a template may change its own copy

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def _another_hosts_fact() -> Any:
    raise Unsupported("another host's facts are not supported", "use its inventory variables, such as ansible_host")


def _in_place_of_facts(value: Lazy | Unknown) -> dict[str, Any]:
    names = ["provision", "ansible_facts", *(f"ansible_{name}" for name in FACT_NAMES)]
    return dict.fromkeys(names, value)


def host_scope(
    inventory: Inventory,
    host: str,
    defaults: Mapping[str, Any] | None = None,
    facts: Mapping[str, Any] | None = None,
    as_written: bool = False,
    role_vars: Mapping[str, Any] | None = None,
) -> Scope:
    """Return the host's variables, in Ansible's precedence. Without `facts`, using one raises NotKnownYet."""
    own_facts = _in_place_of_facts(NO_FACTS) if facts is None else facts

    def variables_of(name: str) -> Scope:
        their_facts = own_facts if name == host else _in_place_of_facts(Lazy(_another_hosts_fact))
        return host_scope(inventory, name, None, their_facts, as_written)

    groups = [group.name for group in inventory.groups_of(host)]
    source = inventory.hosts[host].source or inventory.path
    magic = {
        "inventory_hostname": host,
        "inventory_hostname_short": host.split(".")[0],
        "inventory_dir": str(source.parent),
        "inventory_file": str(source),
        "group_names": sorted(groups[1:]),  # the first is `all`
        "groups": _OnDemand(inventory.groups, inventory.members),
        "hostvars": _OnDemand(inventory.hosts, variables_of),
        "omit": OMIT,
    }
    variables = {
        "ansible_managed": "Ansible managed",
        **(defaults or {}),
        **inventory.variables(host),
        **(role_vars or {}),
        **inventory.extra_vars,
        **own_facts,
        **magic,
    }
    return Scope(variables, as_written, refusals=inventory.refusals)
