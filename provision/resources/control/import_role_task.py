"""The `import_role` task."""

from dataclasses import dataclass
from typing import ClassVar

from provision.resources.arguments import arg
from provision.resources.control.base import Control


@dataclass(frozen=True, kw_only=True)
class ImportRole(Control):
    """Puts a role in its place. Its keywords apply to each of the role's tasks."""

    bare_argument: ClassVar[str] = "name"
    name: str = arg("name", "The role", aliases=("role",))
    tasks_from: str = arg("name", "The file in the role's tasks/", "main")
    handlers_from: str = arg("name", "The file in the role's handlers/", "main")
    vars_from: str = arg("name", "The file in the role's vars/", "main")
    defaults_from: str = arg("name", "The file in the role's defaults/", "main")
    allow_duplicates: bool = arg("bool", "Run it even if it has run with the same parameters", True)
    public: bool = arg("bool", "Let the play's other tasks see the role's variables", True)
    rolespec_validate: bool = arg("bool", "Has no effect, since a role's `argument_specs` are not checked", True)


TASK = ImportRole
