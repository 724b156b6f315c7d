"""`provision capture`: writes an inventory and its lock from hosts as they are now."""

import sys
from argparse import Namespace
from pathlib import Path

from provision.capture.host import Captured, capture_all
from provision.cli.capture_update import update_inventory
from provision.cli.fleet_run import FleetRun, open_run
from provision.cli.new_inventory import login_variables, require_new_yaml_file
from provision.cli.prepared_hosts import prepare_hosts
from provision.cli.render.capture import captured_lines, inventory_text
from provision.cli.render.text import styled
from provision.cli.scope import named_hosts_scope
from provision.cli.terminal import Terminal
from provision.lockfile.file import LockFile
from provision.model.controller_files import replace_file
from provision.model.errors import Place, bad_input


def run(arguments: Namespace, terminal: Terminal) -> int:
    if arguments.update:
        return update_inventory(arguments, terminal)
    if arguments.limit or arguments.dry_run:
        flag = "--limit" if arguments.limit else "--dry-run"
        raise bad_input("this goes with --update", Place(flag), "leave it out; without -o, nothing is written")
    scope = named_hosts_scope(arguments, arguments.hosts)
    lock = _new_lock(arguments)
    hosts = prepare_hosts(arguments, terminal, scope)

    with open_run(arguments, terminal, hosts) as fleet_run:
        with fleet_run.showing_progress():
            captured = capture_all(fleet_run.fleet, arguments.search_time)
        if len(captured) < len(fleet_run.reports):
            fleet_run.show([styled("Nothing was written, since not every host could be read.")])
            return fleet_run.finish()

        logins = {name: login_variables(scope.inventory, name) for name in captured}
        text = inventory_text(captured, logins)
        if lock:
            _write_files(fleet_run, text, lock, captured)
        else:
            sys.stdout.write(text)
        return fleet_run.finish()


def _new_lock(arguments: Namespace) -> LockFile | None:
    """Check that the inventory and its lock can be written, and return the lock. Without -o there is none."""
    if not arguments.output:
        if arguments.lock or arguments.json:
            flag = "--lock" if arguments.lock else "--json"
            raise bad_input("this needs an inventory file", Place(flag), "add -o FILE")
        return None
    inventory_path = Path(arguments.output).expanduser()
    require_new_yaml_file(inventory_path)
    lock = LockFile(inventory_path, arguments.lock)
    if lock.path.exists():
        raise bad_input(f"{lock.name} exists", Place("-o"), "name another file, or remove that one")
    return lock


def _write_files(fleet_run: FleetRun, text: str, lock: LockFile, captured: dict[str, Captured]) -> None:
    inventory_name = fleet_run.arguments.output
    replace_file(Path(inventory_name).expanduser(), text.encode())
    lock.save({name: host.lock for name, host in captured.items() if host.lock})
    reports = [fleet_run.fleet.reports[name] for name in captured]
    fleet_run.show(captured_lines(reports, inventory_name, lock, fleet_run.verbose))
