"""The variables that a host's templates see: its own, and Ansible's magic ones."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from provision.inventory.ansible.tree import Inventory
from provision.inventory.templating.scope import NO_FACTS, OMIT, Scope
from provision.model.fact_names import FACT_NAMES

_UNREAD_FACTS = dict.fromkeys(
    ["provision", "ansible_facts", "ansible_local", *(f"ansible_{name}" for name in FACT_NAMES)], NO_FACTS
)


class _OnDemand(Mapping[str, Any]):
    """A mapping whose values are computed when first used."""

    def __init__(
        self,
        names: Mapping[str, Any],
        compute: Callable[[str], Any],
        listed: Callable[[], Collection[str]] | None = None,
    ) -> None:
        """`listed` gives the names that a loop sees, if those are not all."""
        self._listed = listed or (lambda: names)
        self._names = names
        self._compute = compute
        self._values: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            raise KeyError(name)
        if name not in self._values:
            self._values[name] = self._compute(name)
        value = self._values[name]
        return list(value) if isinstance(value, list) else value  # a template may change its own copy

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._listed())

    def __len__(self) -> int:
        return len(self._listed())


def without_facts() -> dict[str, Any]:
    """Return what stands for a host's facts before it has been read. Using one raises NotKnownYet."""
    return _UNREAD_FACTS.copy()


def hostvars(
    inventory: Inventory, beyond_inventory: Callable[[str], Mapping[str, Any]], as_written: bool = False
) -> Mapping[str, Any]:
    """Return the variable `hostvars`. `beyond_inventory` gives a host's facts, and what its tasks have set."""

    def variables_of(name: str) -> Scope:
        variables = _variables_of(
            inventory,
            name,
            defaults=None,
            facts=beyond_inventory(name),
            as_written=as_written,
            play_and_role_vars=None,
            others=beyond_inventory,
        )
        return Scope(variables, as_written, refusals=inventory.refusals)

    return _OnDemand(inventory.hosts, variables_of, listed=lambda: inventory.listed_hosts)


def _of_every_host(inventory: Inventory) -> dict[str, Any]:
    return {
        "groups": _OnDemand(inventory.groups, inventory.members),
        "omit": OMIT,
    }


def scope_without_host(inventory: Inventory, play_variables: Mapping[str, Any]) -> Scope:
    """Return the variables that a play's `hosts` and `serial` can use."""
    variables = {
        "playbook_dir": str(inventory.playbook_dir or inventory.folder),
        **play_variables,
        **inventory.extra_vars,
        **_of_every_host(inventory),
    }
    return Scope(variables, refusals=inventory.refusals)


def host_scope(
    inventory: Inventory,
    host: str,
    defaults: Mapping[str, Any] | None = None,
    facts: Mapping[str, Any] | None = None,
    as_written: bool = False,
    play_and_role_vars: Mapping[str, Any] | None = None,
    others: Callable[[str], Mapping[str, Any]] | None = None,
) -> Scope:
    """Return the host's variables, in Ansible's precedence. Without `facts`, using one raises NotKnownYet.

    `others` gives what `hostvars` has of a host beyond the inventory.
    """
    variables = _variables_of(inventory, host, defaults, facts, as_written, play_and_role_vars, others)
    return Scope(variables, as_written, refusals=inventory.refusals, names_read=inventory.names_read)


def _variables_of(
    inventory: Inventory,
    host: str,
    defaults: Mapping[str, Any] | None,
    facts: Mapping[str, Any] | None,
    as_written: bool,
    play_and_role_vars: Mapping[str, Any] | None,
    others: Callable[[str], Mapping[str, Any]] | None,
) -> dict[str, Any]:
    """Return a host's variables, merged by precedence, with their templates not yet rendered."""
    own_facts = without_facts() if facts is None else facts

    def only_own_facts(name: str) -> Mapping[str, Any]:
        return own_facts if name == host else without_facts()

    groups = [group.name for group in inventory.groups_of(host)]
    source = inventory.hosts[host].source or inventory.path
    magic = {
        "inventory_hostname": host,
        "inventory_hostname_short": host.split(".")[0],
        "inventory_dir": str(source.parent),
        "inventory_file": str(source),
        "group_names": sorted(groups[1:]),  # the first is `all`
        "hostvars": hostvars(inventory, others or only_own_facts, as_written),
        **_of_every_host(inventory),
    }
    if "provision" in own_facts:
        magic["provision"] = own_facts["provision"]
    return {
        "ansible_managed": inventory.config.ansible_managed,
        "playbook_dir": str(inventory.playbook_dir or inventory.folder),
        **(defaults or {}),
        **inventory.variables(host),
        **own_facts,
        **(play_and_role_vars or {}),
        **inventory.extra_vars,
        **magic,
    }
