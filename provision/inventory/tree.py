"""Hosts and groups, and Ansible's precedence among their variables."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from provision.inventory import ranges
from provision.inventory.misplaced import check_variable, check_variables
from provision.inventory.size_limits import check_variables_in_all, check_variables_in_one_place
from provision.model.errors import Place, bad_input
from provision.model.values import PlacedDict, Vault

MAX_GROUP_DEPTH = 64


@dataclass
class Group:
    name: str
    hosts: dict[str, None] = field(default_factory=dict)
    children: dict[str, None] = field(default_factory=dict)
    parents: dict[str, None] = field(default_factory=dict)
    vars: PlacedDict = field(default_factory=PlacedDict)
    file_vars: PlacedDict = field(default_factory=PlacedDict)
    depth: int = 0
    priority: int = 1


@dataclass
class Host:
    name: str
    groups: dict[str, None] = field(default_factory=dict)
    vars: PlacedDict = field(default_factory=PlacedDict)


class Inventory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.hosts: dict[str, Host] = {}
        self.groups = {"all": Group("all")}
        self.extra_vars = PlacedDict()
        # group_vars and host_vars files that are encrypted whole, by the name that they belong to.
        self.vaults: dict[str, Vault] = {}
        self._variable_count = 0
        self.refusals: dict[Any, Any] = {}  # see templating.Refusals
        self.add_child("all", "ungrouped", Place(str(path)))

    @property
    def folder(self) -> Path:
        return self.path.parent

    def group(self, name: str) -> Group:
        if name not in self.groups:
            self.groups[name] = Group(name)
        return self.groups[name]

    def add_child(self, parent: str, child: str, place: Place) -> None:
        if child in ("all", parent) or child in self.ancestors([parent]):
            raise bad_input(f"the group `{child}` would contain itself", place, "remove it from `children`")
        self.group(parent).children[child] = None
        self.group(child).parents[parent] = None
        self._deepen(self.groups[child], self.groups[parent].depth + 1 if parent != "all" else 0, place)

    def _deepen(self, group: Group, depth: int, place: Place) -> None:
        if depth > MAX_GROUP_DEPTH:
            raise bad_input(f"groups nest past the limit of {MAX_GROUP_DEPTH} levels", place, "flatten them")
        if depth > group.depth:
            group.depth = depth
            for child in group.children:
                self._deepen(self.groups[child], depth + 1, place)

    def count_variables(self, more: int, place: Place) -> None:
        self._variable_count += more
        check_variables_in_all(self._variable_count, place)

    def add_hosts(self, group: str, pattern: str, variables: PlacedDict, place: Place) -> None:
        names, port = ranges.expand(pattern, place)
        self.count_variables(len(names) * len(check_variables(variables)), place)
        for name in names:
            if name not in self.hosts:
                self.hosts[name] = Host(name)
                if port is not None:
                    self.hosts[name].vars.put("ansible_port", port, place)
            self.hosts[name].vars.absorb(variables)
            self.hosts[name].groups[group] = None
            self.group(group).hosts[name] = None
        ranges.check_host_count(len(self.hosts), place)

    def set_group_var(self, group: str, key: Any, value: Any, place: Place) -> None:
        if key != "ansible_group_priority":
            check_variable(key, value, place)
            self.count_variables(1, place)
            self.group(group).vars.put(key, value, place)
            check_variables_in_one_place(len(self.groups[group].vars), place)
        elif str(value).removeprefix("-").isdecimal():
            self.group(group).priority = int(value)
        else:
            raise bad_input("ansible_group_priority must be a whole number", place, "the default is 1")

    def finish(self) -> None:
        """Put every group under `all`, and every host with no group in `ungrouped`."""
        for group in self.groups.values():
            if not group.parents and group.name != "all":
                self.add_child("all", group.name, Place(str(self.path)))
        ungrouped = self.groups["ungrouped"].hosts
        for host in self.hosts.values():
            if host.groups.keys() - {"all", "ungrouped"}:
                host.groups.pop("ungrouped", None)
                ungrouped.pop(host.name, None)
            else:
                host.groups["ungrouped"] = ungrouped[host.name] = None

    def ancestors(self, names: list[str]) -> set[str]:
        """The named groups and all above them."""
        found: set[str] = set()
        waiting = list(names)
        while waiting:
            if (name := waiting.pop()) not in found:
                found.add(name)
                waiting += self.group(name).parents
        return found

    def groups_of(self, host: str) -> list[Group]:
        """Lowest precedence first."""
        groups = [self.groups[name] for name in self.ancestors(list(self.hosts[host].groups)) - {"all"}]
        return [self.groups["all"], *sorted(groups, key=lambda g: (g.depth, g.priority, g.name))]

    def members(self, group: str) -> list[str]:
        if group == "all":
            return list(self.hosts)
        queue, seen = [group], {group}
        for name in queue:
            queue += [child for child in self.groups[name].children if child not in seen]
            seen.update(self.groups[name].children)
        return list(dict.fromkeys(host for name in queue for host in self.groups[name].hosts))

    def layers(self, host: str) -> list[PlacedDict]:
        """The sources of a host's variables, lowest precedence first, without `-e`."""
        groups = self.groups_of(host)
        return [*(g.vars for g in groups), *(g.file_vars for g in groups), self.hosts[host].vars]

    def variables(self, host: str) -> PlacedDict:
        merged = PlacedDict()
        for layer in (*self.layers(host), self.extra_vars):
            merged.absorb(layer)
        return merged

    def _owner(self, host: str, name: str) -> Group | None:
        """Return the group that a host's variable comes from, or None if it is the host's own or from `-e`."""
        if name in self.extra_vars or name in self.hosts[host].vars:
            return None
        groups = self.groups_of(host)[::-1]
        owners = [group for group in groups if name in group.file_vars] + [g for g in groups if name in g.vars]
        return owners[0]

    def is_inherited_past(self, host: str, name: str, other: str) -> bool:
        """Whether the host has the variable `name` from a wider group than the one that gives it `other`."""
        wide, narrow = self._owner(host, name), self._owner(host, other)
        if wide is None or wide is narrow:
            return False
        if narrow is None or wide.name in self.ancestors([narrow.name]):
            return True
        return not set(self.members(wide.name)) <= set(self.members(narrow.name))

    def listing(self, selected: list[str]) -> dict[str, Any]:
        """The shape of `ansible-inventory --list`."""
        wanted = set(selected)
        hostvars = {name: variables for name in selected if (variables := self.variables(name))}
        document: dict[str, Any] = {"_meta": {"hostvars": hostvars}}
        for group in self.groups.values():
            hosts = [name for name in group.hosts if name in wanted and group.name != "all"]
            entry = {"hosts": hosts, "children": list(group.children)}
            if hosts or group.children:
                document[group.name] = {key: names for key, names in entry.items() if names}
        return document
