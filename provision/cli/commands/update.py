"""`provision update`: installs the system's pending updates, and verifies that the GPU still works."""

from argparse import Namespace
from dataclasses import replace

from provision.cli.changing import confirm_and_carry_out, plan_roles
from provision.cli.fleet_run import open_run
from provision.cli.prepared_hosts import prepare_hosts
from provision.cli.scope import inventory_scope, open_lock
from provision.cli.terminal import Terminal
from provision.engine.targets import for_update


def run(arguments: Namespace, terminal: Terminal) -> int:
    scope = inventory_scope(arguments, terminal)
    lock = open_lock(arguments, scope)
    hosts = prepare_hosts(arguments, terminal, scope)
    hosts = replace(hosts, targets=[for_update(target) for target in hosts.targets])

    with open_run(arguments, terminal, hosts) as fleet_run:
        plan_roles(fleet_run, lock)
        if arguments.dry_run:
            return fleet_run.finish(pending_counts=False)
        confirm_and_carry_out(fleet_run)
        return fleet_run.finish()
