"""`provision rollback`: undoes the last apply, and verifies the hosts."""

from argparse import Namespace

from provision.cli.changing import confirm_and_carry_out
from provision.cli.fleet_run import open_run
from provision.cli.prepared_hosts import prepare_hosts
from provision.cli.render.plan import plan_lines
from provision.cli.scope import inventory_scope, open_lock
from provision.cli.terminal import Terminal
from provision.rollback.run import RollbackOptions, plan_rollback


def run(arguments: Namespace, terminal: Terminal) -> int:
    scope = inventory_scope(arguments, terminal)
    lock = open_lock(arguments, scope)
    options = RollbackOptions(arguments.edits, arguments.partial, lock.name, lock.hosts)
    hosts = prepare_hosts(arguments, terminal, scope)

    with open_run(arguments, terminal, hosts) as fleet_run:
        with fleet_run.showing_progress():
            plan_rollback(fleet_run.fleet, options)
        fleet_run.show(plan_lines(fleet_run.reports, fleet_run.verbose))
        if arguments.dry_run:
            return fleet_run.finish(pending_counts=False)
        confirm_and_carry_out(fleet_run, "Roll back?")
        return fleet_run.finish()
