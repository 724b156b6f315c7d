"""The `assert` task."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from provision.model.change import Change
from provision.model.errors import HostError
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.state import State


@dataclass(frozen=True, kw_only=True)
class Assert(Resource):
    """Conditions that must hold. They are tested while planning, so a host that fails one is not changed."""

    is_in_ansible: ClassVar[bool] = True
    that: list[Any] = arg("conditions", "Expressions, as in `when`")
    fail_msg: str | None = arg("text", "What to say if one is false", None, aliases=("msg",))
    success_msg: str | None = arg("text", "Accepted; only failures are shown", None)
    quiet: bool = arg("bool", "Accepted; only failures are shown", False)

    def expand(self) -> Iterable[Resource]:
        for condition in self.that:
            if not self.origin.holds(condition):
                return [replace(self, that=[condition])]
        return []

    def change(self, state: State) -> Change | None:
        raise HostError(self.fail_msg or "an assertion failed", [f"false: {self.that[0]}"])


TASK = Assert
