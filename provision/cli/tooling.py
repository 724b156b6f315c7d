"""What editors and shells need: a JSON Schema, and completion."""

import json
import sys
from argparse import ArgumentParser, Namespace


def print_schema(arguments: Namespace) -> None:
    from provision.engine.task_schema import tasks_schema
    from provision.inventory.schema import DRAFT, inventory_schema, variables_schema

    schema = {"inventory": inventory_schema, "variables": variables_schema, "tasks": tasks_schema}[arguments.of]()
    print(json.dumps({"$schema": DRAFT, "title": f"provision {arguments.of}", **schema}, indent=2))


def print_completion(arguments: Namespace, parser: ArgumentParser) -> None:
    import shtab

    commands = next(action.choices for action in parser._actions if isinstance(action.choices, dict))
    for action in (action for command in commands.values() for action in command._actions):
        if action.metavar in ("INVENTORY", "FILE", "SSH_CONFIG"):
            action.complete = shtab.FILE
    sys.stdout.write(shtab.complete(parser, arguments.shell))
