"""`provision capture --update`: shows what it would add to an inventory and its lock, asks, and writes them."""

from argparse import Namespace
from collections.abc import Mapping

from provision.capture.update import Update, updates_of_all
from provision.cli.fleet_run import FleetRun, open_run
from provision.cli.prepared_hosts import prepare_hosts
from provision.cli.render.capture import update_lines
from provision.cli.render.losses import with_loss_comment
from provision.cli.render.text import styled
from provision.cli.scope import inventory_scope, open_lock
from provision.cli.terminal import Terminal
from provision.inventory.ansible.tree import Inventory
from provision.inventory.edited_files import InventoryEdits
from provision.inventory.settings.read import SETTING_NAMES
from provision.inventory.text import shown
from provision.model.errors import Place, bad_input


def _edits(inventory: Inventory, updates: Mapping[str, Update]) -> InventoryEdits:
    edits = InventoryEdits(inventory)
    for name, update in updates.items():
        for variable in dict.fromkeys(addition.path[0] for addition in update.additions):
            edits.add(name, variable, [addition for addition in update.additions if addition.path[0] == variable])
    if not inventory.path.is_file():
        return edits
    main_file = edits.file(inventory.path)
    if main_file.is_editable:
        for name, update in updates.items():
            main_file.text = with_loss_comment(main_file.text, name, update.losses)
    return edits


def _may_write(fleet_run: FleetRun) -> bool:
    terminal = fleet_run.terminal
    if fleet_run.arguments.yes or (terminal.interactive and terminal.confirm("Record these?")):
        return True
    for report in fleet_run.reports:
        if not report.error:
            report.status = "pending"
            report.pending.append("nothing was written; run it again with --yes")
    terminal.tell("Nothing was written. To go ahead, run it again with --yes.")
    return False


def update_inventory(arguments: Namespace, terminal: Terminal) -> int:
    if arguments.hosts or arguments.output:
        hint = "leave out the hosts and -o; --limit chooses among the inventory's hosts"
        raise bad_input("--update takes its hosts from the inventory, and writes to that", Place("--update"), hint)
    arguments.inventory = arguments.update
    scope = inventory_scope(arguments, terminal)
    for name in scope.inventory.extra_vars:
        if name in SETTING_NAMES:
            raise bad_input(f"`{name}` would be recorded as if the inventory had it", Place("-e"), "put it there")
    lock = open_lock(arguments, scope)
    hosts = prepare_hosts(arguments, terminal, scope)

    with open_run(arguments, terminal, hosts) as fleet_run:
        with fleet_run.showing_progress():
            updates = updates_of_all(fleet_run.fleet, lock, arguments.search_time)
        edits = _edits(scope.inventory, updates)
        entries = {name: update.lock for name, update in updates.items() if update.lock != lock.hosts.get(name)}
        fleet_run.show(update_lines(fleet_run.reports, [file.diff for file in edits.changed], fleet_run.verbose))

        written = [shown(file.path) for file in edits.changed] + ([lock.name] if entries else [])
        if updates and not written:
            fleet_run.show([styled(("There is nothing new that an inventory can record.", "bold"))])
        elif written and not arguments.dry_run and _may_write(fleet_run):
            edits.save()
            lock.save(entries)
            fleet_run.show([styled((f"Wrote {', '.join(written)}.", "bold"))])
        return fleet_run.finish()
