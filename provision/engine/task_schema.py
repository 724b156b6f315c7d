"""A JSON Schema of a role's tasks, from the tasks' own declarations."""

from provision.engine.roles import KEYWORDS
from provision.inventory.schema import FLAG, Schema, choice, mapping
from provision.resources.arguments import Argument, declared
from provision.resources.registry import TASKS, task_class


def _argument(argument: Argument) -> Schema:
    shape = choice(*argument.choices) if argument.choices else FLAG if argument.kind == "bool" else {}
    return {"description": argument.doc, **shape}


def _task(name: str) -> Schema:
    kind = task_class(name)
    arguments = {spelling: _argument(each) for each in declared(kind) for spelling in (each.name, *each.aliases)}
    return mapping(**arguments) | {"type": ["object", "string", "null"], "description": kind.__doc__}


def tasks_schema() -> Schema:
    return {
        "type": ["array", "null"],
        "items": mapping(**{word: {} for word in KEYWORDS}, **{name: _task(name) for name in TASKS}),
    }
