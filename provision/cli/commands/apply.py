"""`provision apply`: plans, asks, changes the hosts and verifies them."""

from argparse import Namespace

from provision.cli.prepared_hosts import prepare_hosts
from provision.cli.scope import inventory_or_saved_plan_scope, open_lock
from provision.cli.terminal import Terminal


def run(arguments: Namespace, terminal: Terminal) -> int:
    scope = inventory_or_saved_plan_scope(arguments, terminal)
    lock = open_lock(arguments, scope)
    had_lock_file = lock.path.exists()
    hosts = prepare_hosts(arguments, terminal, scope, logs_in_early=True)

    # These are imported late, so that they load while the hosts answer.
    from provision.cli.changing import confirm_and_carry_out, plan_roles
    from provision.cli.fleet_run import open_run
    from provision.cli.render.results import new_lock_line

    with open_run(arguments, terminal, hosts) as fleet_run:
        plan_roles(fleet_run, lock, scope.saved_plan)
        if arguments.dry_run:
            return fleet_run.finish(pending_counts=False)
        confirm_and_carry_out(fleet_run)
        if not had_lock_file and lock.path.exists():
            fleet_run.show([new_lock_line(lock.name)])
        return fleet_run.finish()
