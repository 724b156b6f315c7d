"""Hosts and groups, and Ansible's precedence among their variables."""

import sys
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from provision.inventory.ansible import ranges
from provision.inventory.ansible.misplaced import check_variable, check_variables
from provision.inventory.size_limits import check_variables_in_all, check_variables_in_one_place
from provision.model.ansible_config import AnsibleConfig
from provision.model.errors import Place, bad_input
from provision.model.values import NOWHERE, PlacedDict

MAX_GROUP_DEPTH = 64
LOCALHOST_NAMES = ("localhost", "127.0.0.1", "::1")
# A set that keeps its order, as the keys of a dict.
Names = dict[str, None]


@dataclass
class Group:
    name: str
    hosts: Names = field(default_factory=dict)  # its own, without those of its children
    children: Names = field(default_factory=dict)
    parents: Names = field(default_factory=dict)
    vars: PlacedDict = field(default_factory=PlacedDict)  # from the inventory file
    file_vars: dict[Path, PlacedDict] = field(default_factory=dict)  # by the folder that has the group_vars/
    depth: int = 0  # the longest chain of parents above it, without `all`
    priority: int = 1  # ansible_group_priority


@dataclass
class Host:
    name: str
    groups: Names = field(default_factory=dict)  # those that list it, without their parents
    vars: PlacedDict = field(default_factory=PlacedDict)
    source: Path | None = None  # the file that first names it
    is_implicit: bool = False  # the localhost that a play may name though the inventory does not


def _precedence(group: Group) -> tuple[int, int, str]:
    """Return the key by which Ansible sorts groups. The variables of a later one win."""
    return group.depth, group.priority, group.name


class Inventory:
    """The readers of the two formats fill one in, and then call `finish`."""

    def __init__(self, path: Path) -> None:
        self.path = path  # the file or folder that the lock is named after; of several, the last
        self.folder = path if path.is_dir() else path.parent  # from which the paths in settings start
        self.source_folders: list[Path] = []  # those that may have group_vars/ and host_vars/, in order
        self.playbook_dir: Path | None = None  # the playbook's folder, or the one that --playbook-dir names
        # One more that may have them, and whose own win: the playbook's folder, or else the current one.
        self.project_folder: Path | None = None
        self.current_source: Path | None = None  # the file that is being read
        self.playbook: Path | None = None  # with one, its plays say what each host gets
        self.limit: str | None = None  # the pattern of --limit, which roles may ask for
        self.config = AnsibleConfig()
        self.hosts: dict[str, Host] = {}
        self.groups = {"all": Group("all")}
        self.extra_vars = PlacedDict()
        self.localhost_vars = PlacedDict()  # from host_vars/localhost, for the implicit one
        # The templates that went past a limit for one host, so that they are not tried again for the next.
        self.refusals: dict[Any, Any] = {}
        # The variables that hosts have read of their own, and not through `hostvars`, since this was last cleared.
        self.names_read: set[str] = set()
        self._variable_count = 0
        self.add_child("all", "ungrouped", Place(str(path)))

    @property
    def listed_hosts(self) -> list[str]:
        """The hosts that the inventory itself names."""
        return [name for name, host in self.hosts.items() if not host.is_implicit]

    def add_implicit_localhost(self) -> str:
        """Return the name of the controller as a host. If the inventory has none, one is added that is in no group."""
        for name in LOCALHOST_NAMES:
            if name in self.hosts:
                return name
        host = Host("localhost", is_implicit=True)
        host.vars.put("ansible_connection", "local", NOWHERE)
        host.vars.put("ansible_python_interpreter", sys.executable, NOWHERE)
        host.vars.absorb(self.localhost_vars)
        self.hosts[host.name] = host
        return host.name

    def group(self, name: str) -> Group:
        """Return the group of this name, which is made if there is none yet."""
        if name not in self.groups:
            self.groups[name] = Group(name)
        return self.groups[name]

    def add_child(self, parent: str, child: str, place: Place) -> None:
        if child in ("all", parent) or child in self.ancestors([parent]):
            raise bad_input(f"the group `{child}` would contain itself", place, "remove it from `children`")
        self.group(parent).children[child] = None
        self.group(child).parents[parent] = None
        if parent != "all":
            self._deepen(self.groups[child], self.groups[parent].depth + 1, place)

    def _deepen(self, group: Group, depth: int, place: Place) -> None:
        """Make the group at least this deep, and the groups below it deeper still."""
        if depth > MAX_GROUP_DEPTH:
            raise bad_input(f"groups nest past the limit of {MAX_GROUP_DEPTH} levels", place, "flatten them")
        if depth > group.depth:
            group.depth = depth
            for child in group.children:
                self._deepen(self.groups[child], depth + 1, place)

    def count_variables(self, more: int, place: Place) -> None:
        """Count variables against the limit for the whole inventory."""
        self._variable_count += more
        check_variables_in_all(self._variable_count, place)

    def add_hosts(self, group: str, pattern: str, variables: PlacedDict, place: Place) -> None:
        """Add the hosts that a name or a range stands for to a group, each with these variables."""
        names, port = ranges.expand(pattern, place)
        check_variables(variables)
        self.count_variables(len(names) * len(variables), place)
        for name in names:
            if name not in self.hosts:
                self.hosts[name] = Host(name, source=self.current_source)
                if port is not None:
                    self.hosts[name].vars.put("ansible_port", port, place)
            self.hosts[name].vars.absorb(variables)
            self.hosts[name].groups[group] = None
            self.group(group).hosts[name] = None
        ranges.check_host_count(len(self.hosts), place)

    def set_group_var(self, group: str, key: Any, value: Any, place: Place) -> None:
        if key == "ansible_group_priority":
            if not str(value).removeprefix("-").isdecimal():
                raise bad_input("ansible_group_priority must be a whole number", place, "the default is 1")
            self.group(group).priority = int(value)
            return
        check_variable(key, value, place)
        self.count_variables(1, place)
        variables = self.group(group).vars
        variables.put(key, value, place)
        check_variables_in_one_place(len(variables), place)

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
                host.groups["ungrouped"] = None
                ungrouped[host.name] = None

    def ancestors(self, names: list[str]) -> set[str]:
        """Return the named groups and all the groups above them."""
        found: set[str] = set()
        waiting = list(names)
        while waiting:
            name = waiting.pop()
            if name not in found:
                found.add(name)
                waiting.extend(self.group(name).parents)
        return found

    def groups_of(self, host: str) -> list[Group]:
        """Return every group that the host is in, from the lowest precedence to the highest. The first is `all`."""
        names = self.ancestors(list(self.hosts[host].groups)) - {"all"}
        groups = [self.groups[name] for name in names]
        return [self.groups["all"], *sorted(groups, key=_precedence)]

    def members(self, group: str) -> list[str]:
        """Return the hosts of a group and of the groups below it, level by level as Ansible orders them."""
        hosts: Names = {}
        waiting = deque([group])
        seen = {group}
        while waiting:
            current = self.groups[waiting.popleft()]
            hosts.update(current.hosts)
            waiting.extend(child for child in current.children if child not in seen)
            seen.update(current.children)
        return list(hosts)

    def layers(self, host: str) -> list[PlacedDict]:
        """Return the sources of a host's variables but for `-e`, from the lowest precedence to the highest."""
        layers = [variables for _, variables in self._group_layers(host)]
        layers.append(self.hosts[host].vars)
        return layers

    def _group_layers(self, host: str) -> list[tuple[Group, PlacedDict]]:
        """Return what a host's groups give it: in the inventory itself, then the files of `all`, then the others'."""
        everyone, *others = self.groups_of(host)
        layers = [(group, group.vars) for group in (everyone, *others)]
        for groups in ([everyone], others):
            for folder in (*self.source_folders, self.project_folder):
                layers += [(group, group.file_vars[folder]) for group in groups if folder in group.file_vars]
        return layers

    def variables(self, host: str) -> PlacedDict:
        """Return the host's variables from all sources, with their templates not yet evaluated."""
        merged = PlacedDict()
        for layer in self.layers(host):
            merged.absorb(layer)
        merged.absorb(self.extra_vars)
        return merged

    def group_that_sets(self, host: str, name: str) -> Group | None:
        """Return the group that a host's variable comes from, or None if it is the host's own or from `-e`."""
        if name in self.extra_vars or name in self.hosts[host].vars:
            return None
        setters = [group for group, variables in self._group_layers(host) if name in variables]
        return setters[-1]

    def is_inherited_past(self, host: str, name: str, other: str) -> bool:
        """Return whether the host has the variable `name` from a wider group than the one that gives it `other`."""
        wide = self.group_that_sets(host, name)
        narrow = self.group_that_sets(host, other)
        if wide is None or wide is narrow:
            return False
        if narrow is None or wide.name in self.ancestors([narrow.name]):
            return True
        hosts_only_in_wide = set(self.members(wide.name)) - set(self.members(narrow.name))
        return bool(hosts_only_in_wide)

    def listing(self, selected: list[str]) -> dict[str, Any]:
        """Return the selected hosts and their groups in the shape of `ansible-inventory --list`."""
        hostvars = {}
        for name in selected:
            if variables := self.variables(name):
                hostvars[name] = variables
        document: dict[str, Any] = {"_meta": {"hostvars": hostvars}}

        wanted = set(selected)
        for group in self.groups.values():
            entry = {}
            hosts = [name for name in group.hosts if name in wanted]
            if hosts and group.name != "all":
                entry["hosts"] = hosts
            if group.children:
                entry["children"] = list(group.children)
            if entry:
                document[group.name] = entry
        return document
