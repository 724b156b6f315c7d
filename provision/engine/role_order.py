"""The roles that a host runs besides those that its inventory names, and the order of them all."""

import re

from provision.model.errors import Citation
from provision.model.settings import OPTIONAL_ROLES, Settings
from provision.model.values import NOWHERE
from provision.tasks.load import BUNDLED, load_role
from provision.tasks.tree import Role

_FIRST_ROLES = ("mounts", "accounts")  # homes may be on a mount, and the other roles work in the homes


def bundled_role(name: str) -> Role:
    """Return our own role of this name, even where the lab has one that is called the same."""
    return load_role(Citation(NOWHERE, name), BUNDLED.parent)


def optional_roles_in(roles: list[Role]) -> dict[str, Role]:
    """Return our optional roles, and the lab's copies of them, by name. A lab's own role of such a name is neither."""
    found = {}
    for role in roles:
        is_ours = role.folder.parent == BUNDLED
        for name in OPTIONAL_ROLES:
            if role.name == name and (is_ours or role.mentions(re.compile(rf"\bprovision\.{name}\b"))):
                found[name] = role
    return found


def _before_the_checks(roles: list[Role], added: list[Role]) -> list[Role]:
    if roles and roles[-1].name == "verify":
        return [*roles[:-1], *added, roles[-1]]
    return [*roles, *added]


def in_running_order(roles: list[Role], optional: dict[str, Role], settings: Settings) -> list[Role]:
    first = [optional[name] for name in _FIRST_ROLES if name in optional]
    ordered = [*first, *(role for role in roles if role not in first)]
    if "docker" in optional and all(role.name != "container_toolkit" for role in roles):
        ordered.insert(ordered.index(optional["docker"]), bundled_role("container_toolkit"))
    if "shell" in settings.lets_go:
        ordered = [role for role in ordered if role.name != "shell"]

    added = []
    if settings.lets_go or settings.driver.absent or settings.cudnn.absent:
        added.append(bundled_role("let_go"))
    if settings.driver.absent or settings.cudnn.absent or settings.conda.absent:
        added.append(bundled_role("remove"))
    return _before_the_checks(ordered, added)
