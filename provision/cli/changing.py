"""The stages that `plan`, `apply`, `update` and `rollback` share: plan, ask, carry out, and show the results."""

import os
import signal
from contextlib import suppress
from functools import partial

from rich.text import Text

from provision.cli.fleet_run import FleetRun
from provision.cli.render.plan import plan_lines
from provision.cli.render.results import result_lines
from provision.engine.consent import Consent
from provision.engine.fleet import Planned
from provision.inventory.templating.evaluation import RUN, Stage
from provision.lockfile.file import LockFile
from provision.saved_plan.format import SavedPlan

_STDERR = 2
_STOPPING = b"\nStopping once the running steps have ended. Press Ctrl-C again to leave at once.\n"


def plan_roles(run: FleetRun, lock: LockFile, saved_plan: SavedPlan | None = None) -> list[Planned]:
    """Plan every host's roles and show the plan. Return the plans that could be made."""
    from provision.runs.apply import ApplyOptions, plan_all  # imported late for speed: `rollback` does not need it

    options = ApplyOptions(lock, saved_plan, partial(_may_install_python, run))
    with run.showing_progress():
        planned = plan_all(run.fleet, options)
    run.show(plan_lines(run.reports, run.verbose))
    return planned


def confirm_and_carry_out(run: FleetRun, question: str = "Apply these changes?") -> None:
    """Carry out the plans that have been shown, and show the results. On a terminal, ask first."""
    arguments = run.arguments
    has_changes = any(report.changes for report in run.reports)
    must_ask = has_changes and run.terminal.interactive and not arguments.yes
    if must_ask:
        run.show_errors()  # so that the user knows which hosts the plan leaves out
        if not run.terminal.confirm(question):
            _decline(run)
            return

    RUN.stage = Stage.APPLYING
    has_agreed = arguments.yes or must_ask
    consent = Consent(has_agreed, arguments.force, arguments.wait, not arguments.no_reboot)
    _stop_between_steps_on_ctrl_c(consent)
    with run.showing_progress(lists_steps=True):
        run.fleet.apply(consent, arguments.serial)
    run.was_interrupted = consent.stop.is_set()
    run.show([Text(), *result_lines(run.reports, run.verbose)])


def _may_install_python(run: FleetRun, host: str) -> bool:
    if run.arguments.dry_run:
        return False
    if run.arguments.yes or not run.terminal.interactive:
        return True
    return run.terminal.confirm(f"{host} has no Python, and cannot be planned without. Install python3?")


def _decline(run: FleetRun) -> None:
    for report in run.reports:
        if report.changes:
            run.fleet.leave_pending(report.name, "the plan was declined")
    run.terminal.tell("Nothing was changed.")


def _stop_between_steps_on_ctrl_c(consent: Consent) -> None:
    """Make the first Ctrl-C wait for the running steps. The second raises KeyboardInterrupt as usual."""

    def on_ctrl_c(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        consent.stop.set()
        with suppress(OSError):
            os.write(_STDERR, _STOPPING)  # not through the console, which the signal may have caught in mid-print

    signal.signal(signal.SIGINT, on_ctrl_c)
