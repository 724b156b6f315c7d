"""Ansible's tests for the result of a task, as in `when: build is changed`."""

from collections.abc import Callable, Mapping
from typing import Any

from jinja2 import TemplateError


def _flag(result: Any, key: str) -> bool:
    if not isinstance(result, Mapping):
        raise TemplateError(f"`{key}` is a test for a result that `register` has stored")
    return bool(result.get(key, False))


def _changed(result: Any) -> bool:
    return _flag(result, "changed")


def _failed(result: Any) -> bool:
    return _flag(result, "failed")


def _succeeded(result: Any) -> bool:
    return not _failed(result)


def _skipped(result: Any) -> bool:
    return _flag(result, "skipped")


def _unreachable(result: Any) -> bool:
    return _flag(result, "unreachable")


def _finished(result: Any) -> bool:
    """Only a task that was started in the background can be unfinished."""
    return _flag(result, "finished") or "finished" not in result


RESULT_TESTS: dict[str, Callable[..., Any]] = {
    "changed": _changed,
    "change": _changed,
    "failed": _failed,
    "failure": _failed,
    "succeeded": _succeeded,
    "success": _succeeded,
    "successful": _succeeded,
    "skipped": _skipped,
    "skip": _skipped,
    "unreachable": _unreachable,
    "reachable": lambda result: not _unreachable(result),
    "finished": _finished,
}
