"""The commands that take an inventory."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from rich.text import Text

from provision.cli.json_output import hosts_document, print_json, problems_document, to_json
from provision.cli.outcome import DONE, FAILED, INTERRUPTED, UNREACHABLE, WORK_REMAINS
from provision.cli.progress import Progress, RunLog
from provision.cli.render import plan_lines, result_lines
from provision.cli.terminal import Terminal, styled
from provision.engine.applier import Consent
from provision.engine.fleet import Fleet
from provision.engine.prepare import prepare
from provision.engine.steps import Selection
from provision.inventory.limit import select_hosts
from provision.inventory.load import load_inventory
from provision.inventory.settings import hidden_envs
from provision.inventory.text import shown
from provision.inventory.tree import Inventory
from provision.model.errors import InputError, Place, bad_input, merge_problems
from provision.model.events import HostReport
from provision.transport.connector import Connector


def _list_inventory(arguments: Namespace, terminal: Terminal, inventory: Inventory, hosts: list[str]) -> int:
    if arguments.json:
        print_json(inventory.listing(hosts))
        return DONE
    for host in hosts:
        groups = ", ".join(group.name for group in inventory.groups_of(host)[1:])
        lines = [styled((host, "bold"), (f"  {groups}", "dim"))]
        variables = inventory.variables(host)
        for name, value in variables.items():
            is_secret = any(word in str(name) for word in ("pass", "secret", "token"))
            text = "***" if is_secret else to_json(value, None)
            lines.append(
                styled(f"  {name}: {text}", (f"  # {variables.places[name]}" * bool(arguments.verbose), "dim"))
            )
        terminal.out.print(Text("\n").join(lines))
    return DONE


def _validate(arguments: Namespace, terminal: Terminal, inventory: Inventory, hosts: list[str]) -> int:
    # A password that is encrypted or missing can still be asked for when connecting.
    prepare(inventory, hosts, Selection(), password="", become_password="")
    warnings = merge_problems(problem.on(host) for host in hosts for problem in hidden_envs(inventory, host))
    for warning in warnings:
        terminal.problem(warning, "warning")
    if arguments.json:
        print_json({"errors": [], "warnings": problems_document(warnings)})
    else:
        terminal.out.print(styled(f"{shown(inventory.path)}: {len(hosts)} host{'s' * (len(hosts) != 1)}, no errors."))
    return DONE


def _status(reports: list[HostReport], pending_counts: bool) -> int:
    statuses = {report.status for report in reports}
    order = [("failed", FAILED), ("unreachable", UNREACHABLE), ("pending", WORK_REMAINS * pending_counts)]
    return next((code for status, code in order if status in statuses), DONE)


class _Run:
    """plan, apply or verify."""

    def __init__(self, arguments: Namespace, terminal: Terminal) -> None:
        self.arguments, self.terminal = arguments, terminal
        self.log = RunLog(arguments.command)
        self.progress = Progress(terminal, self.log, bool(arguments.verbose))

    def show(self, lines: Iterable[Text]) -> None:
        text = Text("\n").join(lines)
        self.log.write("-", text.plain)
        if not self.arguments.json or self.terminal.interactive:
            self.terminal.out.print(text)

    def show_errors(self, reports: list[HostReport]) -> None:
        for problem in merge_problems(report.error for report in reports if report.error):
            self.log.write("-", f"error: {problem}")
            self.terminal.problem(problem)

    def apply(self, fleet: Fleet, reports: list[HostReport]) -> None:
        arguments = self.arguments
        asks = self.terminal.interactive and not arguments.yes and any(r.changes for r in reports)
        if asks:
            self.show_errors(reports)
        if asks and not self.terminal.confirm("Apply these changes?"):
            for report in reports:
                if report.changes:
                    report.status, report.changes, report.reboot = "pending", [], False
                    report.pending.append("the plan was declined")
            self.terminal.err.print("Nothing was changed.")
            return
        with self.progress.stage(sum(not report.error for report in reports), lists_steps=True):
            fleet.apply(Consent(arguments.yes or asks, arguments.force, not arguments.no_reboot))
        self.show([Text(), *result_lines(reports, applied=True)])

    def execute(self, fleet: Fleet) -> int:
        arguments, reports = self.arguments, list(fleet.reports.values())
        verifying = arguments.command == "verify"
        with self.progress.stage(len(reports), lists_steps=False):
            fleet.verify() if verifying else fleet.plan()
        self.show(result_lines(reports, applied=False) if verifying else plan_lines(reports, bool(arguments.verbose)))
        planning = not verifying and arguments.dry_run
        if not verifying and not planning:
            self.apply(fleet, reports)
        self.show_errors(reports)
        if any(report.error for report in reports):
            self.terminal.err.print(styled(f"The full log is {self.log.path}"))
        if arguments.json:
            print_json(hosts_document(reports, self.log.path))
        drifted = planning and arguments.exit_code and any(report.changes for report in reports)
        return _status(reports, not planning or arguments.exit_code) or (WORK_REMAINS if drifted else DONE)


def _tags(given: list[str]) -> frozenset[str]:
    return frozenset(tag.strip() for text in given for tag in text.split(",") if tag.strip())


def _connect(arguments: Namespace, terminal: Terminal, inventory: Inventory, hosts: list[str]) -> int:
    config = arguments.ssh_config and os.path.expanduser(arguments.ssh_config)
    if config and config != "none" and not os.path.exists(config):
        raise bad_input(f"{config} does not exist", Place("-F"), "give the path of an SSH config file")
    password = terminal.secret("SSH password: ") if arguments.ask_pass else None
    become_password = terminal.secret("sudo password: ") if arguments.ask_become_pass else None
    selection = Selection(_tags(arguments.tags), _tags(arguments.skip_tags), arguments.command == "verify")
    targets = prepare(inventory, hosts, selection, password, become_password)
    prompts = (terminal.confirm, terminal.secret) if terminal.interactive else (None, None)
    run = _Run(arguments, terminal)
    try:
        with Fleet(targets, Connector(config, *prompts), run.progress, arguments.forks) as fleet:
            return run.execute(fleet)
    except InputError as error:
        run.log.write("-", f"error: {error}")
        error.add_note(f"The full log is {run.log.path}")
        raise
    except KeyboardInterrupt:
        terminal.err.print(styled("\nInterrupted. Commands that had started go on; apply again to finish."))
        terminal.err.print(styled(f"The full log is {run.log.path}"))
        sys.stderr.flush()
        os._exit(INTERRUPTED)  # a worker may be waiting on a host


def run(arguments: Namespace, terminal: Terminal) -> int:
    commands = {"inventory": _list_inventory, "validate": _validate}
    try:
        inventory = load_inventory(Path(arguments.inventory), arguments.extra_vars)
        hosts = select_hosts(inventory, arguments.limit)
        if not hosts and arguments.command != "inventory":
            raise bad_input("the inventory has no hosts", Place(shown(inventory.path), 1), "list them under `hosts:`")
        return commands.get(arguments.command, _connect)(arguments, terminal, inventory, hosts)
    except OSError as error:
        if error.filename is None:
            raise
        raise bad_input(str(error.strerror), Place(str(error.filename)), "check the path and its permissions") from None
