"""`provision lock`: records each host's exact versions beside the inventory."""

from argparse import Namespace

from provision.cli.fleet_run import open_run
from provision.cli.prepared_hosts import prepare_hosts
from provision.cli.render.lock import lock_lines
from provision.cli.scope import inventory_scope, open_lock
from provision.cli.terminal import Terminal
from provision.engine.targets import Target
from provision.lockfile.locker import lock_all, parts_of
from provision.model.errors import Place, bad_input, suggest


def run(arguments: Namespace, terminal: Terminal) -> int:
    scope = inventory_scope(arguments, terminal)
    lock = open_lock(arguments, scope)
    hosts = prepare_hosts(arguments, terminal, scope)
    _check_only_flag(arguments, hosts.targets)

    with open_run(arguments, terminal, hosts) as fleet_run:
        with fleet_run.showing_progress(lists_steps=True):
            lock_all(fleet_run.fleet, lock, arguments.update, arguments.only)
        fleet_run.show(lock_lines(fleet_run.reports, lock, fleet_run.verbose))
        return fleet_run.finish()


def _check_only_flag(arguments: Namespace, targets: list[Target]) -> None:
    if arguments.only and not arguments.update:
        raise bad_input("this goes with --update", Place("--only"), "add --update")
    known_parts: set[str] = set()
    for target in targets:
        known_parts.update(parts_of(target.settings))
    for part in arguments.only:
        if part not in known_parts:
            raise bad_input(f"`{part}` is not a part of the stack", Place("--only"), suggest(part, known_parts))
