"""`provision schema`: prints a JSON Schema, for editors."""

import json
from argparse import Namespace

from provision.inventory.settings.schema import DRAFT, inventory_schema, variables_schema
from provision.tasks.schema import tasks_schema

_SCHEMA_BUILDERS = {"inventory": inventory_schema, "variables": variables_schema, "tasks": tasks_schema}


def run(arguments: Namespace) -> int:
    build_schema = _SCHEMA_BUILDERS[arguments.kind]
    document = {"$schema": DRAFT, "title": f"provision {arguments.kind}", **build_schema()}
    print(json.dumps(document, indent=2))
    return 0
