"""The commands that connect. Each imports its own parts, since imports are most of a converged run's time."""

import os
import signal
import sys
from argparse import Namespace
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

from rich.text import Text

from provision.cli.json_output import hosts_document, print_json, status_document
from provision.cli.outcome import DONE, FAILED, INTERRUPTED, UNREACHABLE, WORK_REMAINS
from provision.cli.plan_file import new_plan
from provision.cli.plan_text import plan_lines
from provision.cli.progress import Progress, RunLog
from provision.cli.render import result_lines
from provision.cli.terminal import Terminal, styled
from provision.cli.wrapping import show
from provision.engine.fleet import Fleet
from provision.engine.guard import Consent
from provision.engine.lock_file import LockFile, readable_lock
from provision.engine.neighbours import Neighbours
from provision.engine.prepare import for_update, prepare
from provision.engine.steps import Selection
from provision.inventory.login import read_login
from provision.inventory.tree import Inventory
from provision.model.errors import InputError, Place, bad_input, merge_problems, suggest
from provision.model.events import HostReport
from provision.model.secrets import remember_secrets_in
from provision.records.saved_plan import SavedPlan
from provision.transport.connector import Connector

if TYPE_CHECKING:
    from provision.engine.fleet_rollback import RollbackFleet


def _status(reports: list[HostReport], pending_counts: bool) -> int:
    statuses = {report.status for report in reports}
    order = [("failed", FAILED), ("unreachable", UNREACHABLE), ("pending", WORK_REMAINS * pending_counts)]
    return next((code for status, code in order if status in statuses), DONE)


class _Run:
    def __init__(
        self, arguments: Namespace, terminal: Terminal, saved: SavedPlan | None, out: SavedPlan | None
    ) -> None:
        self.arguments, self.terminal, self.saved, self.out = arguments, terminal, saved, out
        self.was_interrupted = False
        self.log = RunLog(arguments.command)
        self.progress = Progress(terminal, self.log, bool(arguments.verbose))

    def show(self, lines: Iterable[Text]) -> None:
        lines = list(lines)
        self.log.write("-", "\n".join(line.plain for line in lines))
        if not (self.arguments.json or self.arguments.markdown) or (self.arguments.json and self.terminal.interactive):
            show(self.terminal.out, lines)

    def show_errors(self, reports: list[HostReport]) -> None:
        for problem in merge_problems(report.error for report in reports if report.error):
            self.log.write("-", f"error: {problem}")
            self.terminal.problem(problem)

    def apply(self, fleet: Fleet, reports: list[HostReport]) -> None:
        arguments = self.arguments
        asks = self.terminal.interactive and not arguments.yes and any(r.changes for r in reports)
        if asks:
            self.show_errors(reports)
        if asks and not self.terminal.confirm(
            "Roll back?" if arguments.command == "rollback" else "Apply these changes?"
        ):
            for report in reports:
                if report.changes:
                    report.status, report.changes, report.reboot = "pending", [], False
                    report.pending.append("the plan was declined")
            self.terminal.err.print("Nothing was changed.")
            return
        consent = Consent(
            arguments.yes or asks, arguments.force, arguments.wait, not arguments.no_reboot, exact=bool(self.saved)
        )

        def stop_soon(*_: object) -> None:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            consent.stop.set()
            with suppress(OSError):
                os.write(2, b"\nStopping once the running steps have ended. Press Ctrl-C again to leave at once.\n")

        signal.signal(signal.SIGINT, stop_soon)
        with self.progress.stage(sum(not report.error for report in reports), lists_steps=True):
            fleet.apply(consent, arguments.serial)
        self.was_interrupted = consent.stop.is_set()
        self.show([Text(), *result_lines(reports, applied=True, verbose=bool(arguments.verbose))])

    def may_install_python(self, host: str) -> bool:
        if self.arguments.dry_run or self.arguments.yes or not self.terminal.interactive:
            return not self.arguments.dry_run
        return self.terminal.confirm(f"{host} has no Python, and cannot be planned without. Install python3?")

    def plan(self, fleet: Fleet, reports: list[HostReport]) -> None:
        with self.progress.stage(len(reports), lists_steps=False):
            if self.arguments.command == "rollback":
                cast("RollbackFleet", fleet).plan_rollback(self.arguments.edits, self.arguments.partial)
            else:
                fleet.plan(self.saved, self.may_install_python)
        self.show(plan_lines(reports, bool(self.arguments.verbose)))
        if self.arguments.markdown:
            from provision.cli.markdown import plan_markdown

            sys.stdout.write(plan_markdown(reports))
        if self.out:
            fleet.add_to(self.out)
            self.out.write(Path(self.arguments.out))
            left_out = " It leaves out the hosts that could not be planned." * any(r.error for r in reports)
            self.terminal.err.print(styled(f"Saved; `provision apply {self.arguments.out}` does just this.{left_out}"))

    def look(self, fleet: Fleet, inventory: Inventory, reports: list[HostReport]) -> Iterable[Text]:
        """The commands that change no host."""
        arguments = self.arguments
        if arguments.command == "capture":
            from provision.cli.lock_commands import write_capture
            from provision.engine.capture import capture_all

            return write_capture(arguments, fleet, inventory, capture_all(fleet))
        if arguments.command == "doctor":
            from provision.cli.doctor_text import doctor_lines
            from provision.engine.doctor import examine_all

            examine_all(fleet, arguments.env)
            return doctor_lines(reports)
        if arguments.command == "lock" and fleet.lock:
            from provision.cli.lock_commands import lock_lines
            from provision.engine.locker import lock_all

            lock_all(fleet, arguments.update, arguments.only)
            return lock_lines(reports, fleet.lock, bool(arguments.verbose))
        if arguments.command == "status":
            from provision.cli.status_text import status_lines

            fleet.status()
            return status_lines(reports)
        fleet.verify()
        return result_lines(reports, applied=False, verbose=bool(arguments.verbose))

    def tidy(self, fleet: Fleet, reports: list[HostReport]) -> None:
        from provision.cli.history_text import freed_lines, history_lines
        from provision.engine.housekeeping import Housekeeping, Pruning

        arguments, housekeeping = self.arguments, Housekeeping(fleet)
        pruning = Pruning(arguments.keep, arguments.saved) if arguments.command == "prune" else None
        with self.progress.stage(len(reports), lists_steps=False):
            housekeeping.survey(pruning)
        self.show(history_lines(reports, is_pruning=pruning is not None, verbose=bool(arguments.verbose)))
        if pruning is None or arguments.dry_run or not any(report.kept for report in reports):
            return
        if not arguments.yes and not (self.terminal.interactive and self.terminal.confirm("Delete these?")):
            for report in (report for report in reports if report.kept):
                report.status = "pending"
                report.pending.append("nothing was deleted; run it again with --yes")
            self.terminal.err.print("Nothing was deleted. To go ahead, run it again with --yes.")
            return
        with self.progress.stage(len(reports), lists_steps=False):
            housekeeping.prune()
        self.show(freed_lines(reports))

    def execute(self, fleet: Fleet, inventory: Inventory) -> int:
        arguments, reports = self.arguments, list(fleet.reports.values())
        if arguments.command in ("plan", "apply", "update", "rollback"):
            self.plan(fleet, reports)
            if not arguments.dry_run:
                self.apply(fleet, reports)
        elif arguments.command in ("history", "prune"):
            self.tidy(fleet, reports)
        else:
            with self.progress.stage(len(reports), lists_steps=arguments.command == "lock"):
                found = self.look(fleet, inventory, reports)
            if lines := list(found):
                self.show(lines)
        self.show_errors(reports)
        if self.log.problem or any(report.error for report in reports):
            self.terminal.err.print(styled(self.log.whereabouts))
        if arguments.json:
            print_json((status_document if arguments.command == "status" else hosts_document)(reports, self.log.path))
        if self.was_interrupted:
            return INTERRUPTED
        drifted = arguments.exit_code and any(report.changes for report in reports)
        return _status(reports, not arguments.dry_run or arguments.exit_code) or (WORK_REMAINS if drifted else DONE)


def _tags(given: list[str]) -> frozenset[str]:
    return frozenset(tag.strip() for text in given for tag in text.split(",") if tag.strip())


def connect(
    arguments: Namespace, terminal: Terminal, inventory: Inventory, hosts: list[str], saved: SavedPlan | None
) -> int:
    config = arguments.ssh_config and os.path.expanduser(arguments.ssh_config)
    if config and config != "none" and not os.path.exists(config):
        raise bad_input(f"{config} does not exist", Place("-F"), "give the path of an SSH config file")
    if arguments.json and arguments.markdown:
        raise bad_input("standard output cannot hold both", Place("--markdown"), "leave out --json")
    if arguments.command == "capture":
        from provision.cli.lock_commands import check_capture_output

        lock = check_capture_output(arguments)
    elif arguments.command in ("doctor", "history", "prune") or not inventory.path.exists():
        lock = None
    elif arguments.command == "verify":
        lock = readable_lock(inventory.path, arguments.lock)
    else:
        lock = LockFile(inventory.path, arguments.lock, arguments.locked)
    for name in (name for name in arguments.new_host_key if name.rpartition("@")[2] not in hosts):
        raise bad_input(f"{name} is not among the hosts", Place("--new-host-key"), suggest(name, hosts))
    out = new_plan(arguments, inventory) if arguments.out else None
    password = terminal.secret("SSH password: ") if arguments.ask_pass else None
    become_password = terminal.secret("sudo password: ") if arguments.ask_become_pass else None
    selection = Selection(_tags(arguments.tags), _tags(arguments.skip_tags), arguments.command == "verify")
    targets = prepare(inventory, hosts, selection, password, become_password, arguments.local)
    for target in targets:  # an environment file's are in no variable
        remember_secrets_in([[env.variables, env.pip, env.pip_options, env.channels] for env in target.settings.envs])
    if arguments.command == "update":
        targets = [for_update(target) for target in targets]
    if arguments.command == "lock":
        from provision.cli.lock_commands import check_parts

        check_parts(arguments, targets)
    kind = Fleet
    if arguments.command == "rollback":
        from provision.engine.fleet_rollback import RollbackFleet

        kind = RollbackFleet
    ask, ask_secret = (terminal.confirm, terminal.secret) if terminal.interactive else (None, None)
    run = _Run(arguments, terminal, saved, out)
    try:
        connector = Connector(config, ask, ask_secret, [name.rpartition("@")[2] for name in arguments.new_host_key])
        login_of = partial(read_login, inventory, password=password, become_password=become_password)
        neighbours = Neighbours(inventory.hosts, connector, None if arguments.local else login_of)
        with kind(targets, neighbours, run.progress, arguments.forks, lock) as fleet:
            fleet.shows_private = arguments.diff
            return run.execute(fleet, inventory)
    except InputError as error:
        run.log.write("-", f"error: {error}")
        error.add_note(run.log.whereabouts)
        raise
    except KeyboardInterrupt:
        terminal.err.print(styled("\nInterrupted. Commands that had started go on; run it again to finish."))
        terminal.err.print(styled(run.log.whereabouts))
        sys.stderr.flush()
        os._exit(INTERRUPTED)  # a worker may be waiting on a host
