"""Unrolls a task's `loop` or `with_...` into the variables of each round."""

from typing import Any

from provision.inventory.fields import Field
from provision.inventory.size_limits import check_loop_size
from provision.inventory.templating.scope import Scope
from provision.model.errors import bad_input
from provision.model.values import PlacedDict
from provision.tasks.keywords import LOOP_PREFIX, check_variable_name, loop_keyword
from provision.tasks.tree import Task

# Where a loop such as `with_first_found` looks for files, by the task that it is on.
_SUBFOLDERS = {"template": "templates", "include_vars": "vars", "include_tasks": "tasks"}


def loop_control(task: Task, scope: Scope, name: str) -> Field | None:
    """Return one of the settings under `loop_control`, if the task has it."""
    control: PlacedDict = task.keywords.get("loop_control") or PlacedDict()
    if control.get(name) is None:
        return None
    return Field(name, scope.resolve(control[name]), control.places[name])


def _variable_name(task: Task, scope: Scope, setting: str) -> str | None:
    field = loop_control(task, scope, setting)
    if field is None:
        return None
    check_variable_name(field.value, field.place)
    return str(field.value)


def _values(task: Task, scope: Scope, keyword: str) -> list[Any]:
    place = task.keywords.places[keyword]
    if keyword != "loop":
        from provision.inventory.templating.lookups import run_lookup  # slow to import

        lookup = keyword.removeprefix(LOOP_PREFIX)
        return run_lookup(scope, lookup, task.keywords[keyword], place, _SUBFOLDERS.get(task.action, "files"))

    values = Field("loop", scope.resolve(task.keywords["loop"]), place).value
    if not isinstance(values, list):
        hint = "for a mapping, add `| dict2items`"
        if isinstance(values, str):
            hint = "for a command's output, use `stdout_lines`; for other text, add `| split`"
        raise bad_input("`loop` must be a list", place, hint)
    return values


def _progress(values: list[Any], index: int) -> dict[str, Any]:
    """Return `ansible_loop`, which says how far a loop with `extended: true` has come."""
    length = len(values)
    progress = {
        "allitems": values,
        "index": index + 1,
        "index0": index,
        "revindex": length - index,
        "revindex0": length - index - 1,
        "first": index == 0,
        "last": index == length - 1,
        "length": length,
    }
    if index > 0:
        progress["previtem"] = values[index - 1]
    if index < length - 1:
        progress["nextitem"] = values[index + 1]
    return progress


def loop_rounds(task: Task, scope: Scope) -> list[dict[str, Any]]:
    """Return the variables that each round adds. A task with no loop has one round, which adds none."""
    keyword = loop_keyword(task.keywords)
    if keyword is None:
        return [{}]
    values = _values(task, scope, keyword)
    check_loop_size(len(values), task.keywords.places[keyword])

    loop_var = _variable_name(task, scope, "loop_var") or "item"
    index_var = _variable_name(task, scope, "index_var")
    extended = loop_control(task, scope, "extended")
    rounds = []
    for index, value in enumerate(values):
        variables = {loop_var: value, "ansible_loop_var": loop_var}
        if index_var:
            variables.update({index_var: index, "ansible_index_var": index_var})
        if extended and extended.flag():
            variables["ansible_loop"] = _progress(values, index)
        rounds.append(variables)
    return rounds
