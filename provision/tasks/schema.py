"""A JSON Schema of a role's tasks, from the tasks' own declarations."""

from provision.inventory.settings.schema import FLAG, Schema, choice, mapping
from provision.resources.arguments import Argument, declared
from provision.resources.control.set_fact_task import SetFact
from provision.resources.registry import other_names, task_class, task_names
from provision.tasks.keywords import KEYWORDS, LOOP_PREFIX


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
    keys: dict[str, Schema] = {keyword: {} for keyword in (*KEYWORDS, "action", "local_action")}
    for part in ("block", "rescue", "always"):
        keys[part] = {"$ref": "#"}
    for name in task_names():
        keys[name] = _task(name)
        for spelling in other_names(name):
            keys[spelling] = keys[name]
    # Beside a task of ours, any other key is a mistake. Without one, it names a module that ansible-core is to run.
    actions = [key for key in keys if key not in KEYWORDS]
    is_known = {"anyOf": [{"enum": list(keys)}, {"pattern": f"^{LOOP_PREFIX}"}]}
    key_rules = [{"propertyNames": is_known}, {"propertyNames": {"not": {"enum": actions}}}]
    return {"type": ["array", "null"], "items": {"type": "object", "properties": keys, "anyOf": key_rules}}
