"""The variables that a host's templates see: its own, and Ansible's magic ones."""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

from provision.inventory.jinja import Unsupported
from provision.inventory.templating import OMIT, Lazy, NeedsHost, Scope
from provision.inventory.text import read_text
from provision.inventory.tree import Inventory
from provision.model.secrets import remember_secrets_in

# The facts that templates can use, as `ansible_facts.NAME` or `ansible_NAME`.
FACT_NAMES = (
    "architecture",
    "distribution",
    "distribution_major_version",
    "distribution_release",
    "distribution_version",
    "hostname",
    "kernel",
    "os_family",
    "processor_vcpus",
    "user_dir",
    "user_id",
)


class _OnDemand(Mapping[str, Any]):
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


def _needs_host() -> Any:
    raise NeedsHost


def _another_hosts_fact() -> Any:
    raise Unsupported("another host's facts are not supported", "use its inventory variables, such as ansible_host")


def _in_place_of_facts(compute: Callable[[], Any]) -> dict[str, Lazy]:
    return dict.fromkeys(["provision", "ansible_facts", *(f"ansible_{name}" for name in FACT_NAMES)], Lazy(compute))


def host_scope(
    inventory: Inventory,
    host: str,
    defaults: Mapping[str, Any] | None = None,
    facts: Mapping[str, Any] | None = None,
    as_written: bool = False,
    role_vars: Mapping[str, Any] | None = None,
) -> Scope:
    """Without `facts`, using one raises NeedsHost."""

    def lookup(kind: str, name: str, default: str = "") -> str:
        if kind.removeprefix("ansible.builtin.") == "env":
            value = os.environ.get(name, default)
            remember_secrets_in(value, name)
            return value
        if kind.removeprefix("ansible.builtin.") == "file":
            return read_text(inventory.folder / os.path.expanduser(name)).rstrip()
        raise Unsupported(f"the `{kind}` lookup is not supported", "use `env` or `file`")

    own_facts = _in_place_of_facts(_needs_host) if facts is None else facts

    def variables_of(name: str) -> Scope:
        known = own_facts if name == host else _in_place_of_facts(_another_hosts_fact)
        return host_scope(inventory, name, None, known, as_written)

    groups = [group.name for group in inventory.groups_of(host)]
    magic = {
        "inventory_hostname": host,
        "inventory_hostname_short": host.split(".")[0],
        "inventory_dir": str(inventory.folder),
        "inventory_file": str(inventory.path),
        "group_names": sorted(groups[1:]),
        "groups": _OnDemand(inventory.groups, inventory.members),
        "hostvars": _OnDemand(inventory.hosts, variables_of),
        "lookup": lookup,
        "omit": OMIT,
    }
    vaults = [str(inventory.vaults[name].place.file) for name in (*groups, host) if name in inventory.vaults]
    hint = f"it may be in {vaults[0]}, which is encrypted; pass it with `-e NAME=VALUE`" if vaults else ""
    variables = {"ansible_managed": "Ansible managed", **(defaults or {}), **inventory.variables(host)}
    variables |= {**(role_vars or {}), **inventory.extra_vars}
    return Scope({**variables, **own_facts, **magic}, as_written, hint, inventory.refusals)
