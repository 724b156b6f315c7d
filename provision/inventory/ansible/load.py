"""Loads an inventory: its sources, the variable files beside them, and `-e`."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from provision.inventory.ansible.misplaced import check_variables
from provision.inventory.ansible.sources import is_host_list, read_source
from provision.inventory.ansible.tree import Inventory
from provision.inventory.ansible.variable_folders import read_variable_folders
from provision.inventory.lookalikes import lookalike_hint
from provision.inventory.yaml_file import expect_mapping, load_yaml, parse_yaml
from provision.model.ansible_config import AnsibleConfig
from provision.model.errors import Place, bad_input
from provision.model.values import NOWHERE, PlacedDict, text_or_template

_TEMPLATE_TAG = re.compile(r"(?s)\{\{.*?\}\}|\{%.*?%\}")
# A tag's number between two NULs, which no user's text has.
_TAG_PLACEHOLDER = re.compile(r"\0(\d+)\0")
_PAIRS_HINT = "write KEY=VALUE, and quote a value that has spaces"


# Variables on the command line


def _split_words(text: str, place: Place) -> list[str]:
    """Split text at spaces outside quotes. A template's tag stays whole, with its own spaces and quotes."""
    tags: list[str] = []

    def take_out(tag: re.Match[str]) -> str:
        tags.append(tag[0])
        return f"\0{len(tags) - 1}\0"

    def put_back(placeholder: re.Match[str]) -> str:
        return tags[int(placeholder[1])]

    lexer = shlex.shlex(_TEMPLATE_TAG.sub(take_out, text), posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    lexer.escape = ""
    try:
        return [_TAG_PLACEHOLDER.sub(put_back, word) for word in lexer]
    except ValueError:
        raise bad_input("a quote is not closed", place, _PAIRS_HINT) from None


def split_pairs(text: str, place: Place) -> dict[str, str]:
    """Return text such as `a=1 b="x y" c={{ d }}` as a mapping."""
    pairs = {}
    for word in _split_words(text, place):
        key, equals_sign, value = word.partition("=")
        if not equals_sign or not key.isidentifier():
            raise bad_input("a word here is not KEY=VALUE", place, lookalike_hint(text) or _PAIRS_HINT)
        pairs[key] = text_or_template(value, place)
    return pairs


def _read_extra_vars(argument: str) -> PlacedDict:
    """Return the variables of one `-e`: `@FILE`, a mapping in YAML, `name=[a, b]`, or pairs of plain text."""
    place = Place("-e")
    if argument.startswith("@"):
        path = Path(argument.removeprefix("@")).expanduser()
        return expect_mapping(load_yaml(path, place), "a variable file", place)
    if argument.lstrip().startswith("{"):
        return expect_mapping(parse_yaml(argument, "-e", is_file=False), "the value", place)

    variables = PlacedDict(place)
    name, _, value = argument.partition("=")
    is_list_or_mapping = value.startswith(("[", "{")) and not value.startswith("{{")
    if name.isidentifier() and is_list_or_mapping:
        variables.put(name, parse_yaml(value, "-e", is_file=False), place)
    else:
        for name, value in split_pairs(argument, place).items():
            variables.put(name, value, place)
    return variables


def _add_extra_vars(inventory: Inventory, arguments: Sequence[str]) -> None:
    for argument in arguments:
        variables = _read_extra_vars(argument)
        check_variables(variables)
        inventory.extra_vars.absorb(variables)


# The inventory as a whole


def load_sources(
    sources: Sequence[str],
    extra_vars: Sequence[str],
    config: AnsibleConfig,
    playbook: Path | None = None,
    playbook_dir: Path | None = None,
    project_folder: Path | None = None,
) -> Inventory:
    """Return the inventory that these sources make up together. `extra_vars` has the argument of each `-e`."""
    paths = [Path(os.path.abspath(source)) for source in sources if not is_host_list(source)]
    # Hosts that are only named on the command line have no file for the lock to be named after.
    inventory = Inventory(paths[-1] if paths else playbook or Path("hosts").absolute())
    inventory.config = config
    inventory.playbook = playbook
    inventory.playbook_dir = playbook_dir
    inventory.project_folder = playbook_dir or project_folder
    inventory.source_folders = [path if path.is_dir() else path.parent for path in paths]
    for source in sources:
        read_source(inventory, source)
    inventory.finish()
    read_variable_folders(inventory)
    _add_extra_vars(inventory, extra_vars)
    return inventory


def load_inventory(path: Path, extra_vars: Sequence[str] = ()) -> Inventory:
    """Return the inventory in one file or folder, without Ansible's settings."""
    return load_sources([str(path)], extra_vars, AnsibleConfig())


def named_hosts(targets: Sequence[str], extra_vars: Sequence[str] = (), with_roles: bool = False) -> Inventory:
    """Return an inventory of hosts that were named as `user@host` or `user@host:port`.

    The hosts have no roles, unless `with_roles` leaves them the default ones.
    """
    inventory = Inventory(Path(targets[0]).absolute())
    users: dict[str, str] = {}
    for target in targets:
        place = Place(target)
        user, _, host = target.rpartition("@")
        if users.setdefault(host, user) != user:
            raise bad_input(f"{host} is named twice, with different accounts", place, "name each host once")
        variables = PlacedDict(place)
        if not with_roles:
            variables.put("roles", [], NOWHERE)
        if user:
            variables.put("ansible_user", user, place)
        inventory.add_hosts("all", host, variables, place)
    inventory.finish()
    _add_extra_vars(inventory, extra_vars)
    return inventory
