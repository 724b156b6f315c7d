"""Ansible's YAML inventory format."""

from typing import Any

from provision.inventory.misplaced import SECTIONS, check_host
from provision.inventory.tree import Inventory
from provision.inventory.yaml_file import expect_mapping, lookalike_hint
from provision.model.errors import Place, bad_input, suggest
from provision.model.values import PlacedDict, as_typed


def _section(value: Any, key: str, place: Place) -> PlacedDict:
    if isinstance(value, str) and key != "vars" and not lookalike_hint(value):
        if len(value.split()) > 1:
            raise bad_input(f"`{key}` must be a mapping", place, "end each name with a colon")
        single = PlacedDict(place)
        single.put(value, None, place)
        return single
    if isinstance(value, list) and key != "vars":
        raise bad_input(f"`{key}` must be a mapping, not a list", place, "write `name:` in place of `- name`")
    return expect_mapping(value, f"`{key}`", place)


def _read_group(inventory: Inventory, name: str, body: Any, place: Place) -> None:
    inventory.group(name)
    sections = expect_mapping(body, f"the group `{name}`", place)
    for key, value in sections.items():
        if key not in SECTIONS:
            hint = suggest(key, SECTIONS)
            if not hint.startswith("did"):
                hint = "put hosts under `hosts:`, variables under `vars:` and groups under `children:`"
            raise bad_input(f"unknown key `{key}` in the group `{name}`", sections.places[key], hint)
        entries = _section(value, key, sections.places[key])
        for entry, content in entries.items():
            where = entries.places[entry]
            if key == "vars":
                inventory.set_group_var(name, entry, content, where)
            elif key == "hosts":
                check_host(as_typed(entry), content, where)
                variables = expect_mapping(content, f"the host `{entry}`", where)
                inventory.add_hosts(name, as_typed(entry), variables, where)
            else:
                if entry in SECTIONS and isinstance(content, dict) and not content.keys() <= set(SECTIONS):
                    hint = f"indent `{entry}:` as far as `children:`, or under one of the groups"
                    raise bad_input(f"`{entry}` is under `children:`, so it would be a group of that name", where, hint)
                inventory.add_child(name, as_typed(entry), where)
                _read_group(inventory, as_typed(entry), content, where)


def read_yaml(inventory: Inventory, document: Any, name: str) -> None:
    if isinstance(document, list):
        hint = "an inventory maps group names to `hosts:` and `vars:`; this may be a playbook"
        raise bad_input("the file is a list, not an inventory", Place(name, 1), hint)
    groups = expect_mapping(document, "an inventory", Place(name, 1))
    if isinstance(groups.get("plugin"), str):
        hint = "save a static copy: ansible-inventory -i FILE --list --yaml"
        raise bad_input("inventory plugins are not supported", groups.places["plugin"], hint)
    for group, body in groups.items():
        if group in SECTIONS and isinstance(body, dict) and not body.keys() & set(SECTIONS):
            raise bad_input(f"`{group}` is outside any group", groups.places[group], "indent it under `all:`")
        _read_group(inventory, as_typed(group), body, groups.places[group])
