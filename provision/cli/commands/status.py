"""`provision status`: shows each host's stack, drift and state in one line."""

from argparse import Namespace

from provision.cli.fleet_run import open_run, prepare_hosts
from provision.cli.render.json_output import status_document
from provision.cli.render.status import status_lines
from provision.cli.scope import inventory_or_host_scope, open_lock
from provision.cli.terminal import Terminal
from provision.runs.status import status_of_all


def run(arguments: Namespace, terminal: Terminal) -> int:
    scope = inventory_or_host_scope(arguments)
    has_inventory_file = scope.inventory.path.exists()
    lock = open_lock(arguments, scope) if has_inventory_file else None
    hosts = prepare_hosts(arguments, terminal, scope)

    with open_run(arguments, terminal, hosts) as fleet_run:
        with fleet_run.showing_progress():
            status_of_all(fleet_run.fleet, lock)
        terminal_width = terminal.out.width if terminal.out.is_terminal else None
        fleet_run.show(status_lines(fleet_run.reports, terminal_width))
        return fleet_run.finish(pending_counts=False, json_document=status_document)
