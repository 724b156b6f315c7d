"""`provision history`: lists what `rollback` can undo, and what else holds space on each host."""

from argparse import Namespace

from provision.cli.fleet_run import open_run
from provision.cli.prepared_hosts import prepare_hosts
from provision.cli.render.history import history_lines
from provision.cli.scope import inventory_scope
from provision.cli.terminal import Terminal
from provision.rollback.housekeeping import Housekeeping


def run(arguments: Namespace, terminal: Terminal) -> int:
    scope = inventory_scope(arguments, terminal)
    hosts = prepare_hosts(arguments, terminal, scope)

    with open_run(arguments, terminal, hosts) as fleet_run:
        with fleet_run.showing_progress():
            Housekeeping(fleet_run.fleet).survey(None)
        fleet_run.show(history_lines(fleet_run.reports, fleet_run.verbose))
        return fleet_run.finish()
