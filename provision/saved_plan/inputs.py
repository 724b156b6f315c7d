"""What a task may be rendered from. A saved plan digests this where it cannot digest what the task will do."""

import hashlib
from collections.abc import Mapping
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


def _file_digests(role: Role) -> dict[str, str]:
    digests = {}
    for part in ("tasks", "handlers", "defaults", "vars", "templates", "files"):
        for path in (role.folder / part).rglob("*"):
            if path.is_file() and "__pycache__" not in path.parts:
                with path.open("rb") as file:
                    digests[str(path.relative_to(role.folder))] = hashlib.file_digest(file, "sha256").hexdigest()
    return digests


def inputs_of(target: Target) -> dict[str, Any]:
    """Return the host's variables and the digests of its roles' files. Secrets are left out, so none can be guessed."""
    variables = {**target.inventory.variables(target.name), **target.inventory.extra_vars}
    roles = (*target.play.roles, *target.drain_play.roles, *target.resume_play.roles)
    return {
        "variables": _as_text(masked_variables(variables)),
        "roles": {role.name: _file_digests(role) for role in roles},
    }
