"""`provision doctor`: says why a framework cannot see the GPU."""

from argparse import Namespace

from provision.cli.fleet_run import open_run, prepare_hosts
from provision.cli.render.doctor import doctor_lines
from provision.cli.scope import inventory_or_host_scope
from provision.cli.terminal import Terminal
from provision.doctor.examine import examine_all


def run(arguments: Namespace, terminal: Terminal) -> int:
    scope = inventory_or_host_scope(arguments, terminal)
    hosts = prepare_hosts(arguments, terminal, scope)

    with open_run(arguments, terminal, hosts) as fleet_run:
        with fleet_run.showing_progress():
            examine_all(fleet_run.fleet, arguments.env)
        fleet_run.show(doctor_lines(fleet_run.reports))
        return fleet_run.finish()
