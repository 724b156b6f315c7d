"""`provision run`: runs one command on many hosts, and shows alike output once."""

from argparse import Namespace

from provision.cli.fleet_run import open_run
from provision.cli.prepared_hosts import prepare_hosts
from provision.cli.render.command import command_document, output_lines
from provision.cli.scope import inventory_or_host_scope
from provision.cli.terminal import Terminal
from provision.model.errors import Place, bad_input
from provision.runs.command import CommandRequest, run_on_all


def run(arguments: Namespace, terminal: Terminal) -> int:
    if not "".join(arguments.words).strip():
        raise bad_input(
            "no command is given", Place("run"), "put it after `--`, as in `provision run lab.yaml -- df -h`"
        )
    if arguments.become_user:
        raise bad_input("`run` can only become root", Place("--become-user"), "start the command with `sudo -u USER`")
    scope = inventory_or_host_scope(arguments, terminal)
    hosts = prepare_hosts(arguments, terminal, scope)

    with open_run(arguments, terminal, hosts) as fleet_run:
        with fleet_run.showing_progress():
            run_on_all(fleet_run.fleet, CommandRequest(arguments.words, arguments.become, arguments.timeout))
        fleet_run.show(output_lines(fleet_run.reports, fleet_run.verbose))
        return fleet_run.finish(json_document=command_document)
