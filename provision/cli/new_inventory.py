"""What `init` and `capture` share in writing a new inventory."""

from pathlib import Path
from typing import Any

from provision.inventory.ansible.tree import Inventory
from provision.inventory.text import shown
from provision.model.errors import Place, bad_input
from provision.model.secrets import mask
from provision.model.values import as_typed

# The variables of the command line that the new inventory needs in order to reach the same hosts.
_LOGIN_VARIABLES = ("ansible_host", "ansible_port", "ansible_user", "ansible_connection", "ansible_python_interpreter")


def require_new_yaml_file(path: Path) -> None:
    """Refuse a path that cannot become a new inventory."""
    if not path.absolute().parent.is_dir() or path.suffix not in (".yaml", ".yml"):
        raise bad_input(f"{shown(path)} cannot be written", Place("-o"), "name a .yaml file in a folder that exists")
    if path.exists():
        raise bad_input(f"{shown(path)} exists", Place("-o"), "name another file with -o, or remove that one")


def login_variables(inventory: Inventory, host: str) -> dict[str, Any]:
    """Return the variables that the host is reached with, except any that hold a secret."""
    variables = inventory.variables(host)
    login = {}
    for name in _LOGIN_VARIABLES:
        if name not in variables:
            continue
        value = as_typed(variables[name])
        if mask(value) == value:
            login[name] = value
    return login
