"""`provision inventory`: lists hosts, groups and variables, without connecting."""

from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from rich.text import Text

from provision.cli.outcome import DONE
from provision.cli.render.json_output import print_json, to_json
from provision.cli.render.text import Part, styled
from provision.cli.render.wrapping import show
from provision.cli.scope import Scope, inventory_scope
from provision.cli.terminal import Terminal
from provision.inventory.ansible.tree import Inventory
from provision.model.secrets import MASK, masked_variables, show_secrets
from provision.model.values import PlacedDict
from provision.model.vault import was_encrypted


def run(arguments: Namespace, terminal: Terminal) -> int:
    scope = inventory_scope(arguments, terminal, may_be_empty=True)
    if arguments.show_secrets:
        show_secrets()
    if arguments.json:
        print_json(_document(scope, arguments.show_secrets))
        return DONE
    for host in scope.hosts:
        show(terminal.out, _host_lines(scope.inventory, host, bool(arguments.verbose), arguments.show_secrets))
    return DONE


def _masked(variables: PlacedDict, shows_secrets: bool) -> dict[str, Any]:
    """Return the variables with their secrets masked. All that comes from an encrypted file is one."""
    masked = {}
    for name, value in variables.items():
        is_hidden = was_encrypted(variables.places[name]) and not shows_secrets
        masked[name] = MASK if is_hidden else masked_variables(value, name)
    return masked


def _document(scope: Scope, shows_secrets: bool) -> dict[str, Any]:
    """Return the inventory in the form of `ansible-inventory --list`, with its secrets masked."""
    listing = scope.inventory.listing(scope.hosts)
    meta = listing["_meta"]
    meta["hostvars"] = {host: _masked(variables, shows_secrets) for host, variables in meta["hostvars"].items()}
    return listing


def _host_lines(inventory: Inventory, host: str, verbose: bool, shows_secrets: bool) -> Iterator[Text]:
    _group_all, *groups = inventory.groups_of(host)
    group_names = ", ".join(group.name for group in groups)
    yield styled((host, "bold"), (f"  {group_names}", "dim"))

    variables = inventory.variables(host)
    for name, value in _masked(variables, shows_secrets).items():
        text = to_json(value, indent=None)
        parts: list[Part] = [f"  {name}: {text}"]
        if verbose:
            parts.append((f"  # {variables.places[name]}", "dim"))
        yield styled(*parts)
