"""`provision plan`: shows what `apply` would change, and changes nothing."""

from argparse import Namespace

from provision.cli.plan_file import new_saved_plan
from provision.cli.prepared_hosts import prepare_hosts
from provision.cli.scope import inventory_or_saved_plan_scope, open_lock
from provision.cli.terminal import Terminal
from provision.model.errors import Place, bad_input


def run(arguments: Namespace, terminal: Terminal) -> int:
    if arguments.json and arguments.markdown:
        raise bad_input("standard output cannot hold both", Place("--markdown"), "leave out --json")
    if arguments.show:
        from provision.cli.planning import show_saved_plan

        return show_saved_plan(arguments, terminal)
    scope = inventory_or_saved_plan_scope(arguments, terminal)
    lock = open_lock(arguments, scope)
    plan_to_save = new_saved_plan(arguments, scope.inventory, scope.options) if arguments.out else None
    hosts = prepare_hosts(arguments, terminal, scope, logs_in_early=True)

    from provision.cli.planning import plan_hosts  # late, so that it loads while the hosts answer

    return plan_hosts(arguments, terminal, scope, hosts, lock, plan_to_save)
