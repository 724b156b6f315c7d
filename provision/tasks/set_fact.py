"""Carries out `set_fact`, whose arguments are the variables themselves."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from provision.inventory.templating.errors import UndefinedVariable
from provision.inventory.templating.scope import NotKnownYet, Scope, Unknown
from provision.model.errors import InputError, as_host_error
from provision.model.values import PlacedDict
from provision.tasks.keywords import check_variable_name, loop_keyword
from provision.tasks.one_task import Failure, TaskWalker, is_judged
from provision.tasks.placed import PlayTask
from provision.tasks.render import TaskRenderer
from provision.tasks.results import SKIPPED, Result, as_variable, loop_as_variable
from provision.tasks.verdict import remember_as_secret


def set_facts(tasks: TaskWalker, task: PlayTask) -> None:
    """Carry out a `set_fact`. Each round of its loop sees what the earlier rounds have set."""
    if _facts_use_a_secret(tasks, task):
        tasks.using_secrets.add(task.id)
    renderer = tasks.renderer(task)
    with tasks.reporting_errors_of(task):
        try:
            _set_facts_in_rounds(tasks, task, renderer)
        except NotKnownYet as unknown:
            tasks.possible_runs.append(unknown.reason)
            tasks.variables.set_unknown(task.written.variables_set, unknown.reason)
        except InputError as error:
            reason = task.around.depends_on or renderer.why_undecided(error)
            # With an error too, so that the tasks that use its variables add no errors of their own.
            tasks.variables.set_unknown(task.written.variables_set, reason or task.result_name)
            if reason:
                return
            if not (isinstance(error, UndefinedVariable) and task.around.has_rescue):
                raise
            failure = as_host_error(tasks.as_shown(error, task))
            tasks.last_failure = Failure(task, as_variable(Result.of_error(failure), {}))
            raise failure from None
    if is_judged(task):
        tasks.run(replace(task, written=replace(task.written, arguments=PlacedDict())), lambda item: Result())


def _set_facts_in_rounds(tasks: TaskWalker, task: PlayTask, renderer: TaskRenderer) -> None:
    results = []
    rounds = renderer.loop_rounds(tasks.variables.scope_of(task))
    for loop_variables in rounds:
        scope = tasks.variables.scope_of(task).overlaid_with(loop_variables)
        if not renderer.applies(scope):
            results.append(SKIPPED)
            continue
        if task.written.problems:
            raise InputError(*task.written.problems)
        facts = _facts(task, scope)
        if renderer.is_secret(scope):
            remember_as_secret(facts)
        tasks.variables.set(facts, are_secret=tasks.is_secret(task))
        tasks.certain_runs += 1
        results.append(Result(values={"ansible_facts": facts}))

    if task.written.register:
        has_loop = loop_keyword(task.written.keywords)
        variable = loop_as_variable(results, rounds) if has_loop else as_variable(results[0], {})
        tasks.variables.set({task.written.register: variable}, are_secret=tasks.is_secret(task))


def _facts(task: PlayTask, scope: Scope) -> dict[str, Any]:
    facts: dict[str, Any] = {}
    arguments = task.written.arguments
    for written_name, value in arguments.items():
        name = scope.resolve(written_name)
        check_variable_name(name, arguments.places[written_name])
        try:
            facts[name] = scope.resolve_noting_secrets(value, name)
        except NotKnownYet as unknown:
            facts[name] = Unknown(unknown.reason)
    return facts


def _facts_use_a_secret(tasks: TaskWalker, task: PlayTask) -> bool:
    if not tasks.variables.current.secret_names:
        return False
    scope = tasks.without_secrets(task)
    try:
        with suppress(InputError):
            for loop_variables in tasks.renderer(task).loop_rounds(scope):
                with suppress(InputError):  # the task's condition may keep this round from running
                    scope.overlaid_with(loop_variables).resolve(task.written.arguments)
    except NotKnownYet:
        return True
    return False
