"""`provision status`: shows each host's stack, drift and state in one line."""

from argparse import Namespace

from rich.text import Text

from provision.cli.fleet_run import open_run
from provision.cli.prepared_hosts import prepare_hosts
from provision.cli.render.json_output import status_document
from provision.cli.render.results import result_lines
from provision.cli.render.status import card_lines, status_lines, unrecorded_lines
from provision.cli.scope import inventory_or_host_scope, open_lock
from provision.cli.terminal import Terminal
from provision.inventory.text import shown
from provision.runs.gpu_use import read_use_of_all
from provision.runs.status import StatusOptions, status_of_all


def run(arguments: Namespace, terminal: Terminal) -> int:
    scope = inventory_or_host_scope(arguments, terminal)
    has_inventory_file = scope.inventory.path.exists()
    lock = open_lock(arguments, scope) if has_inventory_file and not arguments.gpus else None
    hosts = prepare_hosts(arguments, terminal, scope)

    with open_run(arguments, terminal, hosts) as fleet_run:
        with fleet_run.showing_progress():
            if arguments.gpus:
                read_use_of_all(fleet_run.fleet)
            else:
                status_of_all(fleet_run.fleet, StatusOptions(lock, arguments.verify))

        if arguments.gpus:
            fleet_run.show(card_lines(fleet_run.reports))
        else:
            terminal_width = terminal.out.width if terminal.out.is_terminal else None
            fleet_run.show(status_lines(fleet_run.reports, terminal_width))
            fleet_run.show(unrecorded_lines(fleet_run.reports, shown(scope.inventory.path), fleet_run.verbose))
        if arguments.verify:
            fleet_run.show([Text(), *result_lines(fleet_run.reports, fleet_run.verbose)])
        return fleet_run.finish(pending_counts=arguments.verify, json_document=status_document)
