"""What every command that connects has in common: the fleet, the log, progress and the ending."""

import gc
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from rich.text import Text

from provision.cli.outcome import INTERRUPTED, exit_status
from provision.cli.prepared_hosts import PreparedHosts
from provision.cli.progress import Progress
from provision.cli.render.json_output import hosts_document, print_json
from provision.cli.render.wrapping import show
from provision.cli.run_log import RunLog
from provision.cli.terminal import Terminal
from provision.engine.fleet import Fleet
from provision.engine.neighbours import Neighbours
from provision.model.errors import InputError, merge_problems
from provision.model.events import HostReport

_MANY_HOSTS = 50
_NO_HOST = "-"  # stands in the log's host column for what concerns the whole run


class FleetRun:
    """One command's run on its hosts."""

    def __init__(self, arguments: Namespace, terminal: Terminal, fleet: Fleet, log: RunLog, progress: Progress) -> None:
        self.arguments = arguments
        self.terminal = terminal
        self.fleet = fleet
        self.reports = list(fleet.reports.values())
        self.verbose = bool(arguments.verbose)
        self.was_interrupted = False
        self._log = log
        self._progress = progress

    def showing_progress(self, lists_steps: bool = False) -> AbstractContextManager[None]:
        """Show the progress of the hosts that have not failed so far."""
        host_count = sum(not report.error for report in self.reports)
        return self._progress.stage(host_count, lists_steps)

    def show(self, lines: Iterable[Text]) -> None:
        """Log the lines, and print them unless JSON or Markdown takes their place."""
        lines = list(lines)
        if not lines:
            return
        self._log.write(_NO_HOST, "\n".join(line.plain for line in lines))
        # With --json they go to standard error, and only if somebody is there to read them.
        is_unwanted = self.arguments.markdown or (self.arguments.json and not self.terminal.interactive)
        if not is_unwanted:
            show(self.terminal.out, lines)

    def show_errors(self) -> None:
        for problem in merge_problems(report.error for report in self.reports if report.error):
            self._log.write(_NO_HOST, f"error: {problem}")
            self.terminal.show_problem(problem)

    def finish(
        self,
        pending_counts: bool = True,
        json_document: Callable[[list[HostReport], str], dict[str, Any]] = hosts_document,
    ) -> int:
        """Show the hosts' errors, print what --json asks for, and return the exit status."""
        self.show_errors()
        if self._log.problem or any(report.error for report in self.reports):
            self.terminal.tell(self._log.whereabouts)
        if self.arguments.json:
            print_json(json_document(self.reports, self._log.path))
        if self.was_interrupted:
            return INTERRUPTED
        return exit_status(self.reports, pending_counts)


@contextmanager
def open_run(arguments: Namespace, terminal: Terminal, hosts: PreparedHosts) -> Iterator[FleetRun]:
    """Open the log and the fleet for the work inside, and close the fleet's connections after it."""
    if len(hosts.targets) > _MANY_HOSTS:
        # The program starts out collecting garbage seldom, for speed. Over many hosts that would add up.
        gc.freeze()
        gc.set_threshold(10_000, 2, 2)
    log = RunLog(arguments.command)
    progress = Progress(terminal, log, bool(arguments.verbose))
    try:
        neighbours = Neighbours(hosts.inventory.listed_hosts, hosts.connector, hosts.login_of)
        with Fleet(hosts.targets, neighbours, hosts.early_logins, progress.on_event, hosts.forks) as fleet:
            yield FleetRun(arguments, terminal, fleet, log, progress)
    except InputError as error:
        log.write(_NO_HOST, f"error: {error}")
        error.add_note(log.whereabouts)
        raise
    except KeyboardInterrupt:
        terminal.err.print()
        terminal.tell("Interrupted. Commands that had started go on; run it again to finish.")
        terminal.tell(log.whereabouts)
        sys.stderr.flush()
        os._exit(INTERRUPTED)  # an ordinary exit would wait for the workers, and one may be waiting on a host
