"""The `include_role` task."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from provision.resources.arguments import arg
from provision.resources.control.import_role_task import ImportRole


@dataclass(frozen=True, kw_only=True)
class IncludeRole(ImportRole):
    """Runs a role. Its condition and loop decide whether and how often."""

    public: bool = arg("bool", "Let the tasks that follow see the role's variables", False)
    # This hides the method of that name, which no include has any use for.
    apply: Mapping[str, Any] | None = arg("mapping", "Keywords for every task of the role", None)  # type: ignore[assignment]


TASK = IncludeRole
