"""What a task may be rendered from. A saved plan digests this where it cannot digest what the task will do."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from provision.engine.targets import Target
from provision.model.secrets import masked_variables
from provision.model.values import as_typed
from provision.tasks.tree import Role


def _as_text(value: Any) -> Any:
    """Return a value with text for every scalar, since a saved `-e cuda=12.8` comes back as text."""
    if isinstance(value, Mapping):
        return {as_typed(key): _as_text(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_text(item) for item in value]
    return as_typed(value)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _file_digests(role: Role) -> dict[str, str]:
    paths = role.files("tasks", "handlers", "defaults", "vars", "templates", "files")
    return {str(path.relative_to(role.folder)): _digest(path) for path in paths}


def inputs_of(target: Target) -> dict[str, Any]:
    """Return the host's variables and the digests of its roles' files. Secrets are left out, so none can be guessed."""
    variables = {**target.inventory.variables(target.name), **target.inventory.extra_vars}
    roles = [role for playbook in target.playbooks for role in playbook.roles]
    inputs = {
        "variables": _as_text(masked_variables(variables)),
        "roles": {role.name: _file_digests(role) for role in roles},
    }
    if target.inventory.playbook:
        inputs["playbooks"] = [_digest(path) for path in target.playbook.survey.playbook_files]
    return inputs
