"""Which hosts a command works on: those of an inventory, of a saved plan, or named on the command line."""

import os
import re
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

from provision.cli.ansible_options import (
    AnsibleOptions,
    flags_given,
    open_inventory,
    options_given,
    use_vault_passwords,
    with_flags,
)
from provision.cli.plain_command import check_plain_command
from provision.cli.plan_file import inventory_of_saved_plan, read_saved_plan, restore_saved_flags
from provision.cli.terminal import Terminal
from provision.inventory.ansible.limit import select_hosts
from provision.inventory.ansible.load import named_hosts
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
    options: AnsibleOptions | None = None  # None for hosts that are named on the command line


def inventory_scope(arguments: Namespace, terminal: Terminal, may_be_empty: bool = False) -> Scope:
    """Return the selected hosts of the inventory that the arguments name."""
    _check_own_name(arguments)
    if arguments.inventory and read_saved_plan(Path(arguments.inventory)):
        raise _misused_saved_plan(Path(arguments.inventory))
    return _load_inventory_scope(arguments, terminal, may_be_empty)


def _load_inventory_scope(arguments: Namespace, terminal: Terminal, may_be_empty: bool = False) -> Scope:
    """Return the selected hosts of the inventory. The caller has checked that no saved plan is named."""
    given = arguments.inventory
    if given and not arguments.inventories and not Path(given).exists() and not _LOOKS_LIKE_A_FILE.search(given):
        hint = f"name an inventory file; if that is a host, `provision init {given}` writes one for it"
        raise bad_input(f"cannot read {given}: No such file or directory", None, hint)
    inventory, options = open_inventory(options_given(arguments), arguments.extra_vars, terminal)
    _remember_secrets(inventory)
    hosts = _selected_hosts(inventory, arguments)
    if not hosts and not may_be_empty and not inventory.playbook:  # a play may be for localhost
        raise bad_input("the inventory has no hosts", Place(shown(inventory.path), 1), "list them under `hosts:`")
    if options.is_plain:
        check_plain_command(arguments, inventory, hosts)
    arguments.tags = arguments.tags or list(inventory.config.tags)
    arguments.skip_tags = [*arguments.skip_tags, *inventory.config.skip_tags]
    return Scope(inventory, hosts, options=options)


def inventory_or_saved_plan_scope(arguments: Namespace, terminal: Terminal) -> Scope:
    """Return the selected hosts of an inventory or a saved plan. A saved plan's tags and lock go into `arguments`."""
    _check_own_name(arguments)
    if arguments.inventory is None:
        return _load_inventory_scope(arguments, terminal)
    path = Path(arguments.inventory)
    if path.is_file() and not arguments.inventories and not read_text(path).strip():
        hint = "list your hosts under `hosts:`, or if this was a saved plan, save it again with `provision plan --out`"
        raise bad_input("the file is empty, so it has no hosts", Place(shown(path), 1), hint)
    saved = read_saved_plan(path)
    if not saved:
        return _load_inventory_scope(arguments, terminal)
    if arguments.tags or arguments.skip_tags:
        raise _misused_saved_plan(path)

    restore_saved_flags(saved, path, arguments)
    inventory, options = inventory_of_saved_plan(saved, path, arguments, terminal)
    _remember_secrets(inventory)
    hosts = _selected_hosts(inventory, arguments)
    if not arguments.limit and not arguments.local:
        hosts = list(inventory.hosts)  # with the implicit localhost, if the plan has it
    hosts = [name for name in hosts if name in saved.hosts]
    if not hosts:
        raise bad_input("the saved plan has none of these hosts", Place(shown(inventory.path), 1), "plan again")
    return Scope(inventory, hosts, saved, options)


def inventory_or_host_scope(arguments: Namespace, terminal: Terminal) -> Scope:
    """Return the hosts of a command that takes an inventory, `user@host`, or only --local."""
    _check_own_name(arguments)
    given = arguments.inventory
    has_config = os.path.exists("ansible.cfg") or os.environ.keys() & {"ANSIBLE_CONFIG", "ANSIBLE_INVENTORY"}
    if arguments.inventories or (given is None and has_config and not arguments.local):
        return inventory_scope(arguments, terminal)
    if given is None:
        return named_hosts_scope(arguments, [])
    if Path(given).exists() or _LOOKS_LIKE_A_FILE.search(given):
        return inventory_scope(arguments, terminal)
    if arguments.local:
        raise bad_input(f"{given} is no inventory", Place("--local"), "give a host or --local, not both")
    options = flags_given(arguments)
    use_vault_passwords(tuple(options.vault_ids), terminal)
    inventory = named_hosts([given], arguments.extra_vars)
    inventory.config = with_flags(inventory.config, options)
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
        raise bad_input("no host is named", Place(arguments.command), "give an inventory, `user@host`, or --local")
    _remember_secrets(inventory)
    return Scope(inventory, list(inventory.hosts))


def open_lock(arguments: Namespace, scope: Scope) -> LockFile:
    """Return the lock that --lock names, or else the inventory's own. Its file need not exist yet."""
    return LockFile(scope.inventory.path, arguments.lock, strict=arguments.locked)


def _check_own_name(arguments: Namespace) -> None:
    if arguments.own_name and not (arguments.local and (arguments.inventory or arguments.inventories)):
        raise bad_input("--as needs an inventory and --local", Place("--as"), "write `INVENTORY --local --as HOST`")


def _misused_saved_plan(path: Path) -> InputError:
    return bad_input("this is a saved plan", Place(shown(path)), "give it to `apply` or `plan`, with no tags")


def _selected_hosts(inventory: Inventory, arguments: Namespace) -> list[str]:
    inventory.limit = arguments.limit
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
        remember_secrets_in([group.vars, *group.file_vars.values()])
    for host in inventory.hosts.values():
        remember_secrets_in(host.vars)
