"""Runs one item, and judges its result by `changed_when`, `failed_when` and `until`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime

from provision.inventory.templating.scope import NotKnownYet, Scope, Unknown
from provision.model.change import CommandOutput
from provision.model.errors import HostError, InputError, Unreachable, as_host_error
from provision.model.secrets import remember_secrets_in
from provision.tasks.account import keyword_of
from provision.tasks.render import all_hold
from provision.tasks.results import Result, as_variable
from provision.tasks.runner import Runner
from provision.tasks.steps import Item

_DEFAULT_RETRIES = 3
_DEFAULT_DELAY_SECONDS = 5


def remember_as_secret(value: object) -> None:
    # Under this name, every text in the value counts as a secret.
    remember_secrets_in(value, "secret")


def _test(item: Item, result: Result, keyword: str, scope: Scope) -> bool | Unknown:
    written = item.task.written
    variables = dict(item.loop_variables)
    if written.register:
        variables[written.register] = as_variable(result, item.loop_variables)
    try:
        return all_hold(scope.overlaid_with(variables), [written.keywords], keyword)
    except NotKnownYet as unknown:
        return Unknown(unknown.reason)


def _attempt(run: Callable[[Item], Result], item: Item) -> Result:
    if item.error:
        return Result.of_error(as_host_error(item.error))
    began = datetime.now()
    try:
        result = run(item)
    except Unreachable:
        raise
    except HostError as error:
        return Result.of_error(error)

    output = result.output
    if isinstance(output, CommandOutput):
        if item.secret:
            remember_as_secret([output.stdout.strip(), *output.stdout.splitlines()])
        ended = datetime.now()
        times = {"start": str(began), "end": str(ended), "delta": str(ended - began)}  # by the controller's clock
        values = result.values if isinstance(result.values, Mapping) else {}
        return replace(result, failed=output.status != 0, values={**times, **values})
    if item.may_fail and not result.is_known:
        return replace(result, failed=Unknown(item.task.result_name))
    return result


def _judged(item: Item, result: Result, scope: Scope) -> Result:
    keywords = item.task.written.keywords
    if result.skipped is not False:
        return result
    try:
        if "changed_when" in keywords and not result.error:
            result = replace(result, changed=_test(item, result, "changed_when", scope))
        if "failed_when" in keywords:
            has_failed = _test(item, result, "failed_when", scope)
            if item.may_fail or not isinstance(has_failed, Unknown):
                result = replace(result, failed=has_failed)
    except InputError:
        if not result.error:  # otherwise the condition lacks a key just because of that error
            raise
    return result


def _number(item: Item, scope: Scope, name: str, default: float) -> float:
    keyword = keyword_of(item.task, scope.overlaid_with(item.loop_variables), name)
    if keyword is None:
        return default
    return float(keyword.matching(r"\d+(\.\d+)?", "a number", f"write one such as `{default}`"))


def _is_done(item: Item, result: Result, scope: Scope) -> bool | Unknown:
    if "until" not in item.task.written.keywords:
        return result.failed is not True
    try:
        return _test(item, result, "until", scope)
    except InputError:
        if not result.error:
            raise
        return False


def result_of(runner: Runner, item: Item, scope: Scope, run: Callable[[Item], Result]) -> Result:
    """Run an item as often as its `until` and `retries` say, and return its last result."""
    keywords = item.task.written.keywords
    if "until" not in keywords and "retries" not in keywords:
        return _judged(item, _attempt(run, item), scope)

    attempts = 0
    while True:
        attempts += 1
        result = _judged(item, replace(_attempt(run, item), attempts=attempts), scope)
        if not result.is_known or result.skipped or _is_done(item, result, scope) is True:
            return result
        if attempts > _number(item, scope, "retries", _DEFAULT_RETRIES):
            return replace(result, failed=True)
        if not runner.try_again(item, _number(item, scope, "delay", _DEFAULT_DELAY_SECONDS)):
            unknown = Unknown(item.task.result_name)
            return replace(Result.unknown(unknown.reason), failed=unknown if item.may_fail else False)
