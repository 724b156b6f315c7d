"""`provision prune`: deletes rollback records and download caches, to free their space."""

from argparse import Namespace

from provision.cli.fleet_run import FleetRun, open_run
from provision.cli.prepared_hosts import prepare_hosts
from provision.cli.render.history import freed_lines, prune_lines
from provision.cli.scope import inventory_scope
from provision.cli.terminal import Terminal
from provision.rollback.housekeeping import Housekeeping, Pruning


def run(arguments: Namespace, terminal: Terminal) -> int:
    scope = inventory_scope(arguments, terminal)
    hosts = prepare_hosts(arguments, terminal, scope)

    with open_run(arguments, terminal, hosts) as fleet_run:
        housekeeping = Housekeeping(fleet_run.fleet)
        with fleet_run.showing_progress():
            housekeeping.survey(Pruning(arguments.keep, arguments.saved))
        fleet_run.show(prune_lines(fleet_run.reports, fleet_run.verbose))

        if arguments.dry_run:
            return fleet_run.finish(pending_counts=False)
        if any(report.kept for report in fleet_run.reports):
            _confirm_and_delete(fleet_run, housekeeping)
        return fleet_run.finish()


def _confirm_and_delete(fleet_run: FleetRun, housekeeping: Housekeeping) -> None:
    terminal = fleet_run.terminal
    has_agreed = fleet_run.arguments.yes or (terminal.interactive and terminal.confirm("Delete these?"))
    if not has_agreed:
        for report in fleet_run.reports:
            if report.kept:
                report.status = "pending"
                report.pending.append("nothing was deleted; run it again with --yes")
        terminal.tell("Nothing was deleted. To go ahead, run it again with --yes.")
        return
    with fleet_run.showing_progress():
        housekeeping.prune()
    fleet_run.show(freed_lines(fleet_run.reports, fleet_run.verbose))
