"""`provision release`: stops managing the hosts, and verifies that they work without provision."""

from argparse import Namespace

from provision.cli.changing import confirm_and_carry_out
from provision.cli.fleet_run import open_run
from provision.cli.prepared_hosts import prepare_hosts
from provision.cli.render.plan import plan_lines
from provision.cli.scope import inventory_scope
from provision.cli.terminal import Terminal
from provision.runs.release import plan_release


def run(arguments: Namespace, terminal: Terminal) -> int:
    scope = inventory_scope(arguments, terminal)
    hosts = prepare_hosts(arguments, terminal, scope)

    with open_run(arguments, terminal, hosts) as fleet_run:
        with fleet_run.showing_progress():
            plan_release(fleet_run.fleet)
        fleet_run.show(plan_lines(fleet_run.reports, fleet_run.verbose))
        if arguments.dry_run:
            return fleet_run.finish(pending_counts=False)
        confirm_and_carry_out(fleet_run, "Hand these hosts back?")
        return fleet_run.finish()
