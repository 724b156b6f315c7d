"""What every command that connects has in common: the passwords, the fleet, the log, progress and the ending."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from rich.text import Text

from provision.cli.outcome import INTERRUPTED, exit_status, show_notices
from provision.cli.progress import Progress
from provision.cli.render.json_output import hosts_document, print_json
from provision.cli.render.wrapping import show
from provision.cli.run_log import RunLog
from provision.cli.scope import Scope
from provision.cli.terminal import Terminal
from provision.engine.fleet import Fleet
from provision.engine.neighbours import Neighbours
from provision.engine.prepare import Request, prepare
from provision.engine.targets import Target
from provision.inventory.ansible.login import read_login
from provision.inventory.ansible.programs import password_from
from provision.inventory.ansible.tree import Inventory
from provision.inventory.notices import NOTICES
from provision.inventory.templating.evaluation import RUN, Stage
from provision.model.errors import Citation, InputError, Place, Problem, bad_input, merge_problems, suggest
from provision.model.events import HostReport
from provision.model.secrets import remember, remember_secrets_in
from provision.tasks.playbook import Selection
from provision.transport.connector import Connector

_DEFAULT_FORKS = 20
_NO_HOST = "-"  # stands in the log's host column for what concerns the whole run


@dataclass(frozen=True)
class PreparedHosts:
    """Hosts whose input has been checked, and all that it takes to log in to them."""

    inventory: Inventory
    targets: list[Target]
    ssh_config: str | None
    password: str | None
    become_password: str | None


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


def _password(terminal: Terminal, kind: str, is_asked_for: bool, file: Path | None) -> str | None:
    if is_asked_for:
        return terminal.ask_secret(f"{kind} password: ")
    if file is None:
        return None
    password = password_from(file).decode(errors="surrogateescape")
    remember(password)
    return password


def prepare_hosts(arguments: Namespace, terminal: Terminal, scope: Scope, checks_only: bool = False) -> PreparedHosts:
    """Ask for the passwords, and read each host's settings and roles. Nothing is connected to yet."""
    ssh_config = _ssh_config_path(arguments)
    for given in arguments.new_host_key:
        if _without_user(given) not in scope.hosts:
            raise bad_input(f"{given} is not among the hosts", Place("--new-host-key"), suggest(given, scope.hosts))
    config = scope.inventory.config
    password = _password(terminal, "SSH", arguments.ask_pass or config.ask_pass, config.password_file)
    asks_for_sudo = arguments.ask_become_pass or config.ask_become_pass
    become_password = _password(terminal, "sudo", asks_for_sudo, config.become_password_file)

    selection = Selection(_split_tags(arguments.tags), _split_tags(arguments.skip_tags))
    request = Request(selection, checks_only, password, become_password, arguments.local, arguments.diff)
    RUN.stage = Stage.PLANNING
    targets = prepare(scope.inventory, scope.hosts, request)
    for target in targets:
        for env in target.settings.envs:  # an environment file's secrets are in none of the inventory's variables
            remember_secrets_in([env.variables, env.pip, env.pip_options, env.channels])
    if config.skips_host_keys_at:
        hint = "to accept new hosts without a question, put `StrictHostKeyChecking accept-new` in your SSH config"
        cites = tuple(Citation(place) for place in config.skips_host_keys_at)
        NOTICES.warn(Problem("host keys are checked, although Ansible is told not to", cites, hint=hint))
    show_notices(terminal)
    return PreparedHosts(scope.inventory, targets, ssh_config, password, become_password)


@contextmanager
def open_run(arguments: Namespace, terminal: Terminal, hosts: PreparedHosts) -> Iterator[FleetRun]:
    """Open the log and the fleet for the work inside, and close the fleet's connections after it."""
    log = RunLog(arguments.command)
    progress = Progress(terminal, log, bool(arguments.verbose))
    try:
        neighbours = _neighbours(arguments, terminal, hosts)
        forks = arguments.forks or hosts.inventory.config.forks or _DEFAULT_FORKS
        with Fleet(hosts.targets, neighbours, progress.on_event, forks) as fleet:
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


def _neighbours(arguments: Namespace, terminal: Terminal, hosts: PreparedHosts) -> Neighbours:
    """Return the way to reach any host of the inventory. With --local, no other host is logged in to."""
    confirm = terminal.confirm if terminal.interactive else None
    ask_secret = terminal.ask_secret if terminal.interactive else None
    hosts_with_new_keys = [_without_user(given) for given in arguments.new_host_key]
    connector = Connector(hosts.ssh_config, confirm, ask_secret, hosts_with_new_keys, len(hosts.targets) > 1)
    if arguments.local:
        return Neighbours(hosts.inventory.listed_hosts, connector, None)
    login_of = partial(read_login, hosts.inventory, password=hosts.password, become_password=hosts.become_password)
    return Neighbours(hosts.inventory.listed_hosts, connector, login_of)


def _ssh_config_path(arguments: Namespace) -> str | None:
    """Return the file that -F names. As for ssh, `none` means that no config is read."""
    given: str | None = arguments.ssh_config
    if not given:
        return given
    path = os.path.expanduser(given)
    if path != "none" and not os.path.exists(path):
        raise bad_input(f"{path} does not exist", Place("-F"), "give the path of an SSH config file")
    return path


def _without_user(host: str) -> str:
    """Return `workstation` for `me@workstation`."""
    _user, _at, name = host.rpartition("@")
    return name


def _split_tags(values: list[str]) -> frozenset[str]:
    """Return the tags of a flag that may repeat, and whose value may list several with commas."""
    tags = {tag.strip() for tag in ",".join(values).split(",")}
    return frozenset(tags - {""})
