"""Which hosts a command works on: those of an inventory, of a saved plan, or named on the command line."""

import re
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

from provision.cli.plan_file import inventory_of_saved_plan, read_saved_plan, restore_saved_flags
from provision.inventory.ansible.limit import select_hosts
from provision.inventory.ansible.load import load_inventory, named_hosts
from provision.inventory.ansible.own_host import own_host
from provision.inventory.ansible.tree import Inventory
from provision.inventory.text import read_text, shown
from provision.lockfile.file import LockFile
from provision.model.errors import InputError, Place, bad_input
from provision.model.secrets import remember_secrets_in
from provision.saved_plan.format import SavedPlan

# Matches `inventories/lab` and `lab.yaml`, but not `me@workstation`.
_LOOKS_LIKE_A_FILE = re.compile(r"/|\.(ya?ml|ini)$")


@dataclass(frozen=True)
class Scope:
    inventory: Inventory
    hosts: list[str]  # those that --limit and --local leave
    saved_plan: SavedPlan | None = None


def inventory_scope(arguments: Namespace, may_be_empty: bool = False) -> Scope:
    """Return the selected hosts of the inventory that the arguments name."""
    _check_own_name(arguments)
    path = Path(arguments.inventory)
    if read_saved_plan(path):
        raise _misused_saved_plan(path)
    return _load_inventory_scope(path, arguments, may_be_empty)


def _load_inventory_scope(path: Path, arguments: Namespace, may_be_empty: bool = False) -> Scope:
    """Return the selected hosts of the inventory at `path`. The caller has checked that it is not a saved plan."""
    if not path.exists() and not _LOOKS_LIKE_A_FILE.search(str(path)):
        hint = f"name an inventory file; if that is a host, `provision init {path}` writes one for it"
        raise bad_input(f"cannot read {path}: No such file or directory", None, hint)
    inventory = load_inventory(path, arguments.extra_vars)
    hosts = _selected_hosts(inventory, arguments)
    _remember_secrets(inventory)
    if not hosts and not may_be_empty:
        raise bad_input("the inventory has no hosts", Place(shown(inventory.path), 1), "list them under `hosts:`")
    return Scope(inventory, hosts)


def inventory_or_saved_plan_scope(arguments: Namespace) -> Scope:
    """Return the selected hosts of an inventory or a saved plan. A saved plan's tags and lock go into `arguments`."""
    _check_own_name(arguments)
    path = Path(arguments.inventory)
    if path.is_file() and not read_text(path).strip():
        hint = "list your hosts under `hosts:`, or if this was a saved plan, save it again with `provision plan --out`"
        raise bad_input("the file is empty, so it has no hosts", Place(shown(path), 1), hint)
    saved = read_saved_plan(path)
    if not saved:
        return _load_inventory_scope(path, arguments)
    if arguments.tags or arguments.skip_tags:
        raise _misused_saved_plan(path)

    restore_saved_flags(saved, path, arguments)
    inventory = inventory_of_saved_plan(saved, path, arguments.extra_vars)
    hosts = [name for name in _selected_hosts(inventory, arguments) if name in saved.hosts]
    _remember_secrets(inventory)
    if not hosts:
        raise bad_input("the saved plan has none of these hosts", Place(shown(inventory.path), 1), "plan again")
    return Scope(inventory, hosts, saved)


def inventory_or_host_scope(arguments: Namespace) -> Scope:
    """Return the hosts of a command that takes an inventory, `user@host`, or only --local."""
    _check_own_name(arguments)
    given = arguments.inventory
    if given is None:
        return named_hosts_scope(arguments, [])
    if Path(given).exists() or _LOOKS_LIKE_A_FILE.search(given):
        return inventory_scope(arguments)
    if arguments.local:
        raise bad_input(f"{given} is no inventory", Place("--local"), "give a host or --local, not both")
    inventory = named_hosts([given], arguments.extra_vars)
    hosts = select_hosts(inventory, arguments.limit)
    _remember_secrets(inventory)
    return Scope(inventory, hosts)


def named_hosts_scope(arguments: Namespace, names: list[str]) -> Scope:
    """Return these hosts, or with --local this machine, in an inventory that is made up for them."""
    if arguments.local:
        inventory = named_hosts(["localhost"], ["ansible_connection=local", *arguments.extra_vars])
    elif names:
        inventory = named_hosts(names, arguments.extra_vars)
    else:
        raise bad_input("no host is named", Place(arguments.command), "give `user@host`, or --local")
    _remember_secrets(inventory)
    return Scope(inventory, list(inventory.hosts))


def open_lock(arguments: Namespace, scope: Scope) -> LockFile:
    """Return the lock that --lock names, or else the inventory's own. Its file need not exist yet."""
    return LockFile(scope.inventory.path, arguments.lock, strict=arguments.locked)


def _check_own_name(arguments: Namespace) -> None:
    if arguments.own_name and not (arguments.local and arguments.inventory):
        raise bad_input("--as needs an inventory and --local", Place("--as"), "write `INVENTORY --local --as HOST`")


def _misused_saved_plan(path: Path) -> InputError:
    return bad_input("this is a saved plan", Place(shown(path)), "give it to `apply` or `plan`, with no tags")


def _selected_hosts(inventory: Inventory, arguments: Namespace) -> list[str]:
    hosts = select_hosts(inventory, arguments.limit)
    if not arguments.local:
        return hosts
    this_machine = own_host(inventory, arguments.own_name)
    if this_machine not in hosts:
        message = f"this machine is {this_machine}, which is left out"
        raise bad_input(message, Place("--limit"), "leave out --limit or --local")
    return [this_machine]


def _remember_secrets(inventory: Inventory) -> None:
    """Have the inventory's secrets masked in all output. Those from templates are remembered when evaluated."""
    remember_secrets_in(inventory.extra_vars)
    for group in inventory.groups.values():
        remember_secrets_in([group.vars, group.file_vars])
    for host in inventory.hosts.values():
        remember_secrets_in(host.vars)
