"""`provision doctor`: says why a framework cannot see the GPU."""

from argparse import Namespace
from pathlib import Path

from provision.cli.fleet_run import open_run
from provision.cli.prepared_hosts import prepare_hosts
from provision.cli.render.doctor import doctor_lines
from provision.cli.scope import inventory_or_host_scope
from provision.cli.terminal import Terminal
from provision.doctor.report import is_report, report_text
from provision.inventory.text import shown
from provision.lockfile.file import readable_lock
from provision.model.controller_files import replace_file
from provision.model.errors import Place, bad_input
from provision.runs.doctor import DoctorOptions, examine_all


def _require_place_for_report(path: Path) -> None:
    """Refuse a path that cannot be written, or that holds anything but an earlier report."""
    if path.is_dir() or not path.absolute().parent.is_dir():
        raise bad_input(f"{shown(path)} cannot be written", Place("--report"), "name a file in a folder that exists")
    if path.exists() and not is_report(path.read_bytes()):
        raise bad_input(f"{shown(path)} exists, and is no report", Place("--report"), "name another file")


def run(arguments: Namespace, terminal: Terminal) -> int:
    report_path = Path(arguments.report).expanduser() if arguments.report else None
    if report_path:
        _require_place_for_report(report_path)
    scope = inventory_or_host_scope(arguments, terminal)
    has_inventory = scope.options is not None
    lock = readable_lock(scope.inventory.path, arguments.lock) if has_inventory else None
    hosts = prepare_hosts(arguments, terminal, scope, checks_only=has_inventory)

    with open_run(arguments, terminal, hosts) as fleet_run:
        with fleet_run.showing_progress():
            readings = examine_all(fleet_run.fleet, DoctorOptions(arguments.env, has_inventory, lock))
        fleet_run.show(doctor_lines(fleet_run.reports, fleet_run.verbose))
        if report_path and readings:
            examined = [(readings[target.name], target) for target in hosts.targets if target.name in readings]
            replace_file(report_path, report_text(examined).encode())
            terminal.tell(f"Wrote {shown(report_path)}. Read it before you pass it on.")
        return fleet_run.finish()
