"""The work of `provision plan`: making a plan and saving it, or showing one that was saved."""

import sys
from argparse import Namespace
from pathlib import Path

from provision.cli.changing import plan_roles
from provision.cli.fleet_run import FleetRun, open_run
from provision.cli.outcome import DONE, WORK_REMAINS
from provision.cli.plan_file import read_saved_plan
from provision.cli.prepared_hosts import PreparedHosts
from provision.cli.render.json_output import hosts_document, print_json
from provision.cli.render.markdown import plan_markdown
from provision.cli.render.plan import plan_lines
from provision.cli.render.wrapping import show
from provision.cli.scope import Scope
from provision.cli.terminal import Terminal
from provision.engine.fleet import Planned
from provision.inventory.text import read_text, shown
from provision.lockfile.file import LockFile
from provision.model.errors import Place, bad_input
from provision.model.events import HostReport
from provision.saved_plan.compare import add_to_saved_plan
from provision.saved_plan.format import SavedPlan
from provision.saved_plan.view import reports_in


def plan_hosts(
    arguments: Namespace,
    terminal: Terminal,
    scope: Scope,
    hosts: PreparedHosts,
    lock: LockFile,
    plan_to_save: SavedPlan | None,
) -> int:
    with open_run(arguments, terminal, hosts) as fleet_run:
        planned = plan_roles(fleet_run, lock, scope.saved_plan)
        if arguments.markdown:
            sys.stdout.write(plan_markdown(fleet_run.reports))
        if plan_to_save:
            _save(fleet_run, plan_to_save, planned)
        status = fleet_run.finish(pending_counts=arguments.exit_code)

    if status == DONE and arguments.exit_code and any(map(_would_change, fleet_run.reports)):
        return WORK_REMAINS
    return status


def show_saved_plan(arguments: Namespace, terminal: Terminal) -> int:
    if arguments.inventory is None:
        raise bad_input("no saved plan is named", Place("--show"), "write `provision plan --show FILE`")
    path = Path(arguments.inventory)
    read_text(path)  # this reports a file that cannot be read
    saved = read_saved_plan(path)
    if saved is None:
        hint = "save one with `provision plan INVENTORY --out FILE`"
        raise bad_input("this is not a saved plan", Place(shown(path)), hint)
    changes_the_plan = arguments.limit or arguments.extra_vars or arguments.tags or arguments.skip_tags
    if changes_the_plan or arguments.out or arguments.diff:
        hint = "leave out --out, --limit, --diff, -e and the tags"
        raise bad_input("a saved plan is shown just as it was saved", Place("--show"), hint)

    reports = reports_in(saved, shown(path))
    if arguments.json:
        print_json(hosts_document(reports, log_path=""))
    elif arguments.markdown:
        sys.stdout.write(plan_markdown(reports))
    else:
        show(terminal.out, plan_lines(reports, bool(arguments.verbose)))
    if arguments.exit_code and any(map(_would_change, reports)):
        return WORK_REMAINS
    return DONE


def _would_change(report: HostReport) -> bool:
    return any(not change.reports_no_change for change in report.changes)


def _save(fleet_run: FleetRun, saved: SavedPlan, planned: list[Planned]) -> None:
    path = fleet_run.arguments.out
    for host, plan in planned:
        add_to_saved_plan(saved, host, plan)
    saved.write(Path(path))
    message = f"Saved; `provision apply {path}` does just this."
    if any(report.error for report in fleet_run.reports):
        message += " It leaves out the hosts that could not be planned."
    fleet_run.terminal.tell(message)
