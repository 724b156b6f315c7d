"""The `assert` task."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from provision.model.change import Change
from provision.model.errors import TaskFailed
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.state import State


def _as_written(lines: tuple[str, ...]) -> str | list[str]:
    return lines[0] if len(lines) == 1 else list(lines)


@dataclass(frozen=True, kw_only=True)
class Assert(Resource):
    """Conditions that must hold. They are tested while planning, so a host that fails one is not changed."""

    is_in_ansible: ClassVar[bool] = True
    that: list[Any] = arg("conditions", "Expressions, as in `when`")
    fail_msg: tuple[str, ...] = arg(
        "list", "What to say if one is false: a text, or a list of lines", (), aliases=("msg",)
    )
    success_msg: tuple[str, ...] = arg("list", "The `msg` for `register`; only failures are shown", ())
    quiet: bool = arg("bool", "Accepted; only failures are shown", False)

    def expand(self) -> Iterable[Resource]:
        for condition in self.that:
            if not self.origin.holds(condition):
                return [replace(self, that=[condition])]
        # Most assertions that hold need no step at all.
        return [replace(self, that=[])] if self.success_msg else []

    def change(self, state: State) -> Change | None:
        if not self.that:
            return None
        values = {
            "msg": _as_written(self.fail_msg) or "Assertion failed",
            "assertion": self.that[0],
            "evaluated_to": False,
        }
        raise TaskFailed("\n".join(self.fail_msg) or "an assertion failed", values, [f"false: {self.that[0]}"])

    def returned(self, state: State) -> Mapping[str, Any]:
        return {"msg": _as_written(self.success_msg)}


TASK = Assert
