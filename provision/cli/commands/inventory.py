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
from provision.model.secrets import masked_variables, show_secrets


def run(arguments: Namespace, terminal: Terminal) -> int:
    scope = inventory_scope(arguments, may_be_empty=True)
    if arguments.show_secrets:
        show_secrets()
    if arguments.json:
        print_json(_document(scope))
        return DONE
    for host in scope.hosts:
        show(terminal.out, _host_lines(scope.inventory, host, bool(arguments.verbose)))
    return DONE


def _document(scope: Scope) -> dict[str, Any]:
    """Return the inventory in the form of `ansible-inventory --list`, with its secrets masked."""
    listing = scope.inventory.listing(scope.hosts)
    meta = listing["_meta"]
    meta["hostvars"] = {host: masked_variables(variables) for host, variables in meta["hostvars"].items()}
    return listing


def _host_lines(inventory: Inventory, host: str, verbose: bool) -> Iterator[Text]:
    _group_all, *groups = inventory.groups_of(host)
    group_names = ", ".join(group.name for group in groups)
    yield styled((host, "bold"), (f"  {group_names}", "dim"))

    variables = inventory.variables(host)
    for name, value in variables.items():
        text = to_json(masked_variables(value, name), indent=None)
        parts: list[Part] = [f"  {name}: {text}"]
        if verbose:
            parts.append((f"  # {variables.places[name]}", "dim"))
        yield styled(*parts)
