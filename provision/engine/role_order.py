"""The roles that a host runs besides those that its inventory names, and the order of them all."""

import re

from provision.model.settings import OPTIONAL_ROLES, Settings
from provision.tasks.load import Library
from provision.tasks.tree import Role

_FIRST_ROLES = ("mounts", "accounts")  # homes may be on a mount, and the other roles work in the homes


def optional_roles_in(roles: list[Role]) -> dict[str, Role]:
    """Return our optional roles, and the lab's copies of them, by name. A lab's own role of such a name is neither."""
    found = {}
    for role in roles:
        is_ours = role.is_bundled
        for name in OPTIONAL_ROLES:
            if role.name == name and (is_ours or role.mentions(re.compile(rf"\bprovision\.{name}\b"))):
                found[name] = role
    return found


def _before_the_checks(roles: list[Role], added: list[Role]) -> list[Role]:
    if roles and roles[-1].name == "verify":
        return [*roles[:-1], *added, roles[-1]]
    return [*roles, *added]


def closing_roles(library: Library, settings: Settings) -> list[Role]:
    """Return the roles that let go of the parts which are `unmanaged`, and remove those which are `absent`."""
    roles = []
    if settings.lets_go or settings.driver.absent or settings.cudnn.absent:
        roles.append(library.bundled("let_go"))
    if settings.driver.absent or settings.cudnn.absent or settings.conda.absent:
        roles.append(library.bundled("remove"))
    return roles


def in_running_order(library: Library, roles: list[Role], optional: dict[str, Role], settings: Settings) -> list[Role]:
    first = [optional[name] for name in _FIRST_ROLES if name in optional]
    ordered = [*first, *(role for role in roles if role not in first)]
    if "docker" in optional and all(role.name != "container_toolkit" for role in roles):
        ordered.insert(ordered.index(optional["docker"]), library.bundled("container_toolkit"))
    if "shell" in settings.lets_go:
        ordered = [role for role in ordered if role.name != "shell"]
    return _before_the_checks(ordered, closing_roles(library, settings))
