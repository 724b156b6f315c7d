"""The commands that take an inventory."""

import re
from argparse import Namespace
from pathlib import Path

from rich.text import Text

from provision.cli.host_commands import connect
from provision.cli.json_output import print_json, problems_document, to_json
from provision.cli.outcome import DONE
from provision.cli.plan_file import inventory_of, saved_plan_in
from provision.cli.terminal import Terminal, styled
from provision.engine.lock_file import LockFile
from provision.engine.prepare import prepare
from provision.engine.steps import Selection
from provision.inventory.limit import select_hosts
from provision.inventory.load import load_inventory, named_hosts
from provision.inventory.own_host import own_host
from provision.inventory.settings import hidden_envs
from provision.inventory.text import shown
from provision.inventory.tree import Inventory
from provision.model.errors import Place, bad_input, merge_problems
from provision.model.secrets import masked_variables, remember_secrets_in, show_secrets
from provision.records.saved_plan import SavedPlan


def _list_inventory(arguments: Namespace, terminal: Terminal, inventory: Inventory, hosts: list[str]) -> int:
    if arguments.show_secrets:
        show_secrets()
    if arguments.json:
        listing = inventory.listing(hosts)
        hostvars = listing["_meta"]["hostvars"]
        listing["_meta"]["hostvars"] = {host: masked_variables(variables) for host, variables in hostvars.items()}
        print_json(listing)
        return DONE
    for host in hosts:
        groups = ", ".join(group.name for group in inventory.groups_of(host)[1:])
        lines = [styled((host, "bold"), (f"  {groups}", "dim"))]
        variables = inventory.variables(host)
        for name, value in variables.items():
            text = to_json(masked_variables(value, name), None)
            lines.append(
                styled(f"  {name}: {text}", (f"  # {variables.places[name]}" * bool(arguments.verbose), "dim"))
            )
        terminal.out.print(Text("\n").join(lines))
    return DONE


def _validate(arguments: Namespace, terminal: Terminal, inventory: Inventory, hosts: list[str]) -> int:
    # A password that is encrypted or missing can still be asked for when connecting.
    prepare(inventory, hosts, Selection(), password="", become_password="")
    LockFile(inventory.path, arguments.lock)
    warnings = merge_problems(problem.on(host) for host in hosts for problem in hidden_envs(inventory, host))
    for warning in warnings:
        terminal.problem(warning, "warning")
    if arguments.json:
        print_json({"errors": [], "warnings": problems_document(warnings)})
    else:
        terminal.out.print(styled(f"{shown(inventory.path)}: {len(hosts)} host{'s' * (len(hosts) != 1)}, no errors."))
    return DONE


def _selected(inventory: Inventory, arguments: Namespace) -> list[str]:
    hosts = select_hosts(inventory, arguments.limit)
    if arguments.local and (own := own_host(inventory, arguments.own_name)) not in hosts:
        raise bad_input(f"this machine is {own}, which is left out", Place("--limit"), "leave out --limit or --local")
    return [own] if arguments.local else hosts


def _hosts(arguments: Namespace) -> tuple[Inventory, list[str], SavedPlan | None]:
    if arguments.own_name and not (arguments.local and arguments.inventory):
        raise bad_input("--as needs an inventory and --local", Place("--as"), "write `INVENTORY --local --as HOST`")
    if arguments.command == "capture" or arguments.inventory is None:
        if not (arguments.local or getattr(arguments, "hosts", None)):
            raise bad_input("no host is named", Place(arguments.command), "give `user@host`, or --local")
        local = ["ansible_connection=local"] * arguments.local
        inventory = named_hosts(["localhost"] if local else arguments.hosts, [*local, *arguments.extra_vars])
        return inventory, list(inventory.hosts), None
    path = Path(arguments.inventory)
    if saved := saved_plan_in(path):
        inventory, planned = inventory_of(saved, arguments)
        return inventory, [name for name in _selected(inventory, arguments) if name in planned], saved
    is_host = (
        arguments.command in ("status", "doctor")
        and not path.exists()
        and not re.search(r"/|\.(ya?ml|ini)$", arguments.inventory)
    )
    if is_host and arguments.local:
        raise bad_input(f"{arguments.inventory} is no inventory", Place("--local"), "give a host or --local, not both")
    inventory = (
        named_hosts([arguments.inventory], arguments.extra_vars)
        if is_host
        else load_inventory(path, arguments.extra_vars)
    )
    return inventory, _selected(inventory, arguments), None


def _remember_secrets(inventory: Inventory) -> None:
    """Those that templates produce are remembered as they are evaluated."""
    remember_secrets_in(inventory.extra_vars)
    for group in inventory.groups.values():
        remember_secrets_in([group.vars, group.file_vars])
    for host in inventory.hosts.values():
        remember_secrets_in(host.vars)


def run(arguments: Namespace, terminal: Terminal) -> int:
    offline = {"inventory": _list_inventory, "validate": _validate}
    try:
        inventory, hosts, saved = _hosts(arguments)
        _remember_secrets(inventory)
        if not hosts and arguments.command != "inventory":
            what = "the saved plan has none of these hosts" if saved else "the inventory has no hosts"
            raise bad_input(
                what, Place(shown(inventory.path), 1), "plan again" if saved else "list them under `hosts:`"
            )
        if arguments.command in offline:
            return offline[arguments.command](arguments, terminal, inventory, hosts)
        return connect(arguments, terminal, inventory, hosts, saved)
    except OSError as error:
        if error.filename is None:
            raise
        raise bad_input(str(error.strerror), Place(str(error.filename)), "check the path and its permissions") from None
