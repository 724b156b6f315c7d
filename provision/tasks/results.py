"""The result of a task, and the variable that `register` makes of it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from provision.inventory.templating.jinja import LazyVariables
from provision.inventory.templating.scope import NotKnownYet, Unknown
from provision.model.change import CommandOutput
from provision.model.errors import HostError


@dataclass(frozen=True)
class Result:
    """What became of one item. While planning, the parts that only running it would tell are Unknown."""

    changed: bool | Unknown = False
    output: CommandOutput | Unknown | None = None  # only a command has one
    failed: bool | Unknown = False  # it is unknown only where a failure would not end the run
    skipped: bool | Unknown = False
    values: Mapping[str, Any] | Unknown | None = None  # the keys that this kind of task adds
    error: HostError | None = None  # why it failed, unless a command's status or `failed_when` says so
    attempts: int = 0  # of a task with `until` or `retries`

    @property
    def is_known(self) -> bool:
        return not any(isinstance(part, Unknown) for part in (self.changed, self.output, self.skipped, self.values))

    @classmethod
    def of_error(cls, error: HostError) -> "Result":
        values = {"msg": "\n".join([error.problem.message, *error.problem.causes])}
        return cls(failed=True, values={**values, **error.values}, error=error)

    @classmethod
    def unknown(cls, reason: str) -> "Result":
        unknown = Unknown(reason)
        return cls(changed=unknown, output=unknown, skipped=unknown)

    def followed_by(self, later: "Result") -> "Result":
        """Return the result of an item from those of two of its steps."""
        return replace(later, changed=_either(self.changed, later.changed), failed=_either(self.failed, later.failed))


SKIPPED = Result(skipped=True)


def _either(first: bool | Unknown, second: bool | Unknown) -> bool | Unknown:
    if first is True or second is False:
        return first
    return second


class PartlyKnown(LazyVariables):
    """A result of which some keys are known. Using another raises NotKnownYet."""

    def __init__(self, known: Mapping[str, Any], reason: str) -> None:
        self._known = known
        self._reason = reason

    def __getitem__(self, key: str) -> Any:
        if key not in self._known:
            raise NotKnownYet(self._reason)
        return self._known[key]

    def __iter__(self) -> Iterator[str]:
        raise NotKnownYet(self._reason)

    def __len__(self) -> int:
        raise NotKnownYet(self._reason)


def is_partly_known(value: Any) -> bool:
    """Return whether a value is, or holds at any depth, a result that is not known in full."""
    if isinstance(value, dict):
        return any(map(is_partly_known, value.values()))
    if isinstance(value, list | tuple):
        return any(map(is_partly_known, value))
    return isinstance(value, PartlyKnown)


def _output_keys(output: CommandOutput) -> dict[str, Any]:
    # As in Ansible, the last line's end is dropped.
    line_ends = "" if output.keeps_line_ends else "\r\n"
    stdout = output.stdout.rstrip(line_ends)
    stderr = output.stderr.rstrip(line_ends)
    return {
        "cmd": output.command,
        "rc": output.status,
        "stdout": stdout,
        "stdout_lines": stdout.splitlines(),
        "stderr": stderr,
        "stderr_lines": stderr.splitlines(),
        "msg": "non-zero return code" if output.status else "",
    }


def _with_unknown_keys(keys: dict[str, Any], unknowns: Sequence[Any]) -> Mapping[str, Any]:
    """Return the keys as they are if nothing is unknown, or else a mapping that raises for any that is missing."""
    for part in unknowns:
        if isinstance(part, Unknown):
            known = {key: value for key, value in keys.items() if not isinstance(value, Unknown)}
            return PartlyKnown(known, part.reason)
    return keys


def as_variable(result: Result, loop_variables: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return one item's result with Ansible's keys."""
    keys = {"changed": result.changed, "failed": result.failed, "skipped": result.skipped, **loop_variables}
    if isinstance(result.output, CommandOutput):
        keys.update(_output_keys(result.output))
    if isinstance(result.values, Mapping):
        keys = {**result.values, **keys}
    if result.attempts:
        keys["attempts"] = result.attempts
    unknowns = [result.changed, result.output, result.skipped, result.values, result.failed]
    if result.skipped is True:
        keys["skip_reason"] = "Conditional result was False"
    elif not any(isinstance(part, Unknown) for part in unknowns):
        del keys["skipped"]  # roles test `result.skipped is defined`
    return _with_unknown_keys(keys, unknowns)


def loop_as_variable(results: Sequence[Result], loop_variables: Sequence[Mapping[str, Any]]) -> Mapping[str, Any]:
    """Return the result of a task with a loop, which has each item's own under `results`."""
    changed: bool | Unknown = False
    failed: bool | Unknown = False
    skipped: bool | Unknown = True
    for result in results:
        changed = _either(changed, result.changed)
        failed = _either(failed, result.failed)
        if skipped is not False and result.skipped is not True:
            skipped = result.skipped
    keys = {
        "changed": changed,
        "failed": failed,
        "skipped": skipped,
        "results": [as_variable(result, variables) for result, variables in zip(results, loop_variables, strict=True)],
    }
    return _with_unknown_keys(keys, [changed, failed, skipped])
