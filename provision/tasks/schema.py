"""A JSON Schema of a role's tasks, from the tasks' own declarations."""

from provision.inventory.settings.schema import FLAG, Schema, choice, mapping
from provision.resources.arguments import Argument, declared
from provision.resources.registry import ANSIBLE_PREFIX, shared_with_ansible, task_class, task_names
from provision.resources.system.set_fact_task import SetFact
from provision.tasks.keywords import KEYWORDS
from provision.tasks.parse import IMPORT_TASKS


def _argument(argument: Argument) -> Schema:
    schema: Schema = {"description": argument.doc}
    if argument.choices:
        schema.update(choice(*argument.choices))
    elif argument.kind == "bool":
        schema.update(FLAG)
    return schema


def _task(name: str) -> Schema:
    resource = task_class(name)
    schema: Schema = {"type": ["object", "string", "null"], "description": resource.__doc__}
    if resource is SetFact:
        return schema
    arguments = {}
    for argument in declared(resource):
        for spelling in (argument.name, *argument.aliases):
            arguments[spelling] = _argument(argument)
    return mapping(**arguments) | schema


def tasks_schema() -> Schema:
    keys: dict[str, Schema] = {keyword: {} for keyword in (*KEYWORDS, *IMPORT_TASKS)}
    keys["block"] = {"$ref": "#"}
    for name in task_names():
        keys[name] = _task(name)
    for name in shared_with_ansible():
        keys[ANSIBLE_PREFIX + name] = keys[name]
    return {"type": ["array", "null"], "items": mapping(**keys)}
