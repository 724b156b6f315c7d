"""`provision validate`: reports every error in the input, without connecting."""

from argparse import Namespace

from provision.cli.outcome import DONE, show_notices
from provision.cli.render.json_output import print_json, problems_document
from provision.cli.render.text import count, styled
from provision.cli.scope import inventory_scope, open_lock
from provision.cli.terminal import Terminal
from provision.engine.prepare import Request, prepare
from provision.inventory.settings.read import hidden_envs
from provision.inventory.text import shown
from provision.model.errors import merge_problems


def run(arguments: Namespace, terminal: Terminal) -> int:
    # Each of these three raises an InputError with what is wrong.
    scope = inventory_scope(arguments, terminal)
    # A password that is encrypted or missing is no error, since it can still be asked for when connecting.
    targets = prepare(scope.inventory, scope.hosts, Request(password="", become_password="", is_validating=True))
    open_lock(arguments, scope)

    problems = []
    for target in targets:
        problems += [
            problem.on(target.name) for problem in (*hidden_envs(scope.inventory, target.name), *target.warnings)
        ]
    warnings = merge_problems(problems)
    for warning in warnings:
        terminal.show_problem(warning, "warning")
    warnings += show_notices(terminal)

    if arguments.json:
        print_json({"errors": [], "warnings": problems_document(warnings)})
    else:
        name = shown(scope.inventory.playbook or scope.inventory.path)
        terminal.out.print(styled(f"{name}: {count(len(targets), 'host')}, no errors."))
    return DONE
