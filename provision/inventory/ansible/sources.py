"""Reads one source of hosts: a file, a script, a folder of those, or a list of names with commas."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from provision.inventory.ansible.ini_format import read_ini
from provision.inventory.ansible.programs import looks_like_a_program
from provision.inventory.ansible.tree import Inventory
from provision.inventory.ansible.yaml_format import read_yaml
from provision.inventory.notices import NOTICES
from provision.inventory.text import read_variables_text, shown
from provision.inventory.yaml_file import parse_yaml
from provision.model.ansible_config import AnsibleConfig
from provision.model.errors import Citation, Place, Problem, bad_input
from provision.model.values import PlacedDict

YAML_SUFFIXES = (".yml", ".yaml", ".json")
_FIRST_LINE_OF_CODE = re.compile(r"(?m)^\s*([^#;\s].*)")
# `---`, `{` or `all:`.
_START_OF_YAML = re.compile(r"---|\{|[^\s\[=]+:(\s|$)")
# What a folder of inventories may hold beside them: Ansible's, and then ours.
_NOT_AN_INVENTORY = re.compile(r"\..*|group_vars|host_vars|vars_plugins|roles|provision-tables\.yaml|.*\.(lock|plan)")


def is_yaml(path: Path, text: str) -> bool:
    """Tell YAML from INI by the file's suffix or, failing that, by its first line."""
    suffix = path.suffix.lower()
    if suffix in YAML_SUFFIXES:
        return True
    if suffix == ".ini":
        return False
    first_line = _FIRST_LINE_OF_CODE.search(text)
    return bool(first_line and _START_OF_YAML.match(first_line[1]))


def is_host_list(source: str) -> bool:
    return "," in source and not os.path.exists(source)


def _enabled_plugins(config: AnsibleConfig) -> list[str]:
    return [name.removeprefix("ansible.builtin.") for name in config.inventory_plugins]


def _files_in(folder: Path, config: AnsibleConfig) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        if _NOT_AN_INVENTORY.fullmatch(entry.name) or entry.name.endswith(config.ignored_endings):
            continue
        try:
            if any(re.search(pattern, entry.name) for pattern in config.ignored_patterns):
                continue
        except re.error as error:
            place = Place(shown(config.path)) if config.path else None
            raise bad_input(f"`ignore_patterns` has a bad regular expression: {error}", place, "escape it") from None
        if entry.is_dir():
            yield from _files_in(entry, config)
        else:
            yield entry


def _read_script(inventory: Inventory, path: Path) -> None:
    from provision.inventory.ansible.script_format import read_script

    if "script" in _enabled_plugins(inventory.config):
        read_script(inventory, path)
    else:
        message = "this script is not run, since `script` is not among the enabled inventory plugins"
        NOTICES.warn(Problem(message, (Citation(Place(shown(path))),), hint="add it to `enable_plugins`"))


def _read_yaml_or_plugin(inventory: Inventory, document: Any, name: str) -> None:
    plugin = document.get("plugin") if isinstance(document, PlacedDict) else None
    if not isinstance(plugin, str):
        read_yaml(inventory, document, name)
    elif plugin.removeprefix("ansible.builtin.") == "constructed":
        from provision.inventory.ansible.constructed import construct

        construct(inventory, document)
    else:
        hint = "save a static copy: ansible-inventory -i FILE --list --yaml"
        raise bad_input(f"the inventory plugin `{plugin}` is not supported", document.places["plugin"], hint)


def _read_file(inventory: Inventory, path: Path) -> None:
    name = shown(path)
    inventory.current_source = path.absolute()
    if os.access(path, os.X_OK) and looks_like_a_program(path):
        _read_script(inventory, path)
        return
    text = read_variables_text(path)
    if text.startswith("#!") and path.suffix not in (*YAML_SUFFIXES, ".ini"):
        raise bad_input("this inventory script is not executable", Place(name, 1), f"run `chmod +x {name}`")
    if path.suffix == ".toml":
        hint = "save a copy in YAML: ansible-inventory -i FILE --list --yaml"
        raise bad_input("inventories in TOML are not supported", Place(name, 1), hint)
    if is_yaml(path, text):
        _read_yaml_or_plugin(inventory, parse_yaml(text, name, is_strict=True), name)
    else:
        read_ini(inventory, text, name)


def read_source(inventory: Inventory, source: str) -> None:
    """Add the hosts, groups and variables of a source to the inventory."""
    path = Path(source)
    if is_host_list(source):
        inventory.current_source = None
        place = Place("-i")
        for word in filter(None, map(str.strip, source.split(","))):
            inventory.add_hosts("ungrouped", word, PlacedDict(place), place)
    elif path.is_dir():
        for file in _files_in(path, inventory.config):
            _read_file(inventory, file)
    else:
        _read_file(inventory, path)
