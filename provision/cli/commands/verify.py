"""`provision verify`: runs each host's checks, and changes nothing."""

from argparse import Namespace

from provision.cli.fleet_run import open_run
from provision.cli.prepared_hosts import prepare_hosts
from provision.cli.render.results import result_lines
from provision.cli.scope import inventory_scope
from provision.cli.terminal import Terminal
from provision.lockfile.file import readable_lock
from provision.runs.verify import verify_all


def run(arguments: Namespace, terminal: Terminal) -> int:
    scope = inventory_scope(arguments, terminal)
    lock = readable_lock(scope.inventory.path, arguments.lock)
    hosts = prepare_hosts(arguments, terminal, scope, checks_only=True)

    with open_run(arguments, terminal, hosts) as fleet_run:
        with fleet_run.showing_progress():
            verify_all(fleet_run.fleet, lock)
        fleet_run.show(result_lines(fleet_run.reports, fleet_run.verbose))
        return fleet_run.finish()
