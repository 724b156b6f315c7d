"""Reads Ansible's YAML inventory format."""

from typing import Any

from provision.inventory.ansible.misplaced import SECTIONS, check_host
from provision.inventory.ansible.tree import Inventory
from provision.inventory.lookalikes import lookalike_hint
from provision.inventory.yaml_file import expect_mapping
from provision.model.errors import Place, bad_input, suggest
from provision.model.values import PlacedDict, as_typed


def _members(value: Any, section: str, place: Place) -> PlacedDict:
    """Return the entries under `hosts:` or `children:`. As in Ansible, a single name may stand for the mapping."""
    if isinstance(value, str) and not lookalike_hint(value):
        if len(value.split()) > 1:
            raise bad_input(f"`{section}` must be a mapping", place, "end each name with a colon")
        members = PlacedDict(place)
        members.put(value, None, place)
        return members
    if isinstance(value, list):
        raise bad_input(f"`{section}` must be a mapping, not a list", place, "write `name:` in place of `- name`")
    return expect_mapping(value, f"`{section}`", place)


def _read_vars(inventory: Inventory, group: str, variables: PlacedDict) -> None:
    for name, value in variables.items():
        inventory.set_group_var(group, name, value, variables.places[name])


def _read_hosts(inventory: Inventory, group: str, hosts: PlacedDict) -> None:
    for pattern, content in hosts.items():
        place = hosts.places[pattern]
        check_host(as_typed(pattern), content, place)
        variables = expect_mapping(content, f"the host `{pattern}`", place)
        inventory.add_hosts(group, as_typed(pattern), variables, place)


def _read_children(inventory: Inventory, group: str, children: PlacedDict) -> None:
    for child, body in children.items():
        place = children.places[child]
        has_other_keys = isinstance(body, dict) and any(key not in SECTIONS for key in body)
        if child in SECTIONS and has_other_keys:
            hint = f"indent `{child}:` as far as `children:`, or under one of the groups"
            raise bad_input(f"`{child}` is under `children:`, so it would be a group of that name", place, hint)
        inventory.add_child(group, as_typed(child), place)
        _read_group(inventory, as_typed(child), body, place)


def _read_group(inventory: Inventory, group: str, body: Any, place: Place) -> None:
    inventory.group(group)
    sections = expect_mapping(body, f"the group `{group}`", place)
    for section, value in sections.items():
        section_place = sections.places[section]
        if section == "vars":
            _read_vars(inventory, group, expect_mapping(value, "`vars`", section_place))
        elif section == "hosts":
            _read_hosts(inventory, group, _members(value, section, section_place))
        elif section == "children":
            _read_children(inventory, group, _members(value, section, section_place))
        else:
            layout = "put hosts under `hosts:`, variables under `vars:` and groups under `children:`"
            hint = suggest(section, SECTIONS, otherwise=layout)
            raise bad_input(f"unknown key `{section}` in the group `{group}`", section_place, hint)


def read_yaml(inventory: Inventory, document: Any, name: str) -> None:
    """Add the hosts, groups and variables of a YAML file to the inventory. `name` is the file that errors cite."""
    if isinstance(document, list):
        hint = "an inventory maps group names to `hosts:` and `vars:`; this may be a playbook"
        raise bad_input("the file is a list, not an inventory", Place(name, 1), hint)
    groups = expect_mapping(document, "an inventory", Place(name, 1))
    for group, body in groups.items():
        place = groups.places[group]
        has_no_sections = isinstance(body, dict) and not any(key in SECTIONS for key in body)
        if group in SECTIONS and has_no_sections:
            raise bad_input(f"`{group}` is outside any group", place, "indent it under `all:`")
        _read_group(inventory, as_typed(group), body, place)
