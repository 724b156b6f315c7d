"""Reads the JSON that an inventory script prints."""

import json
from pathlib import Path
from typing import Any

from provision.inventory.ansible.programs import output_of
from provision.inventory.ansible.tree import Inventory
from provision.inventory.text import shown
from provision.model.errors import Place, bad_input
from provision.model.values import PlacedDict, text_or_template
from provision.model.vault import decrypt_value

_HINT = "see what it prints with --list"


def _as_variable(value: Any, place: Place) -> Any:
    if isinstance(value, str):
        return text_or_template(value, place)
    if isinstance(value, list):
        return [_as_variable(item, place) for item in value]
    if not isinstance(value, dict):
        return value
    if "__ansible_unsafe" in value:
        return value["__ansible_unsafe"]
    if "__ansible_vault" in value:
        return decrypt_value(str(value["__ansible_vault"]), place)
    return PlacedDict(place).with_values({key: _as_variable(item, place) for key, item in value.items()})


def _expect(value: Any, kind: type, what: str, place: Place) -> Any:
    if value is None:
        return kind()
    if not isinstance(value, kind):
        raise bad_input(f"the script gives {what} as something other than a {kind.__name__}", place, _HINT)
    return value


def _ask(path: Path, place: Place, *arguments: str) -> Any:
    try:
        answer = json.loads(output_of(path, *arguments))
    except ValueError:
        raise bad_input("the script does not print JSON", place, _HINT) from None
    return _expect(answer, dict, "its answer", place)


def _read_group(inventory: Inventory, group: str, body: Any, place: Place) -> list[str]:
    """Add one group, and return its own hosts."""
    if isinstance(body, list):
        body = {"hosts": body}
    body = _expect(body, dict, f"the group `{group}`", place)
    if body and not body.keys() & {"hosts", "vars", "children"}:  # the short form of one host and its variables
        body = {"hosts": [group], "vars": body}
    inventory.group(group)
    hosts = [str(host) for host in _expect(body.get("hosts"), list, f"the hosts of `{group}`", place)]
    for host in hosts:
        inventory.add_hosts(group, host, PlacedDict(place), place)
    for name, value in _expect(body.get("vars"), dict, f"the variables of `{group}`", place).items():
        inventory.set_group_var(group, name, _as_variable(value, place), place)
    for child in _expect(body.get("children"), list, f"the children of `{group}`", place):
        inventory.add_child(group, str(child), place)
    return hosts


def read_script(inventory: Inventory, path: Path) -> None:
    """Run an inventory script, and add its hosts, groups and variables to the inventory."""
    place = Place(shown(path))
    groups = _ask(path, place, "--list")
    meta = _expect(groups.pop("_meta", None), dict, "`_meta`", place)
    hosts: list[str] = []
    for group, body in groups.items():
        hosts += _read_group(inventory, group, body, place)

    for host in dict.fromkeys(hosts):
        if "hostvars" in meta:
            variables = _expect(meta["hostvars"], dict, "`hostvars`", place).get(host)
        else:
            variables = _ask(path, place, "--host", host)
        variables = _expect(variables, dict, f"the variables of `{host}`", place)
        inventory.add_hosts("all", host, _as_variable(variables, place), place)
