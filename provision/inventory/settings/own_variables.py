"""Tells our settings from a lab's own variables of the same names, which its own roles have long been reading."""

import re
from pathlib import Path

from provision.inventory.ansible.tree import Inventory
from provision.inventory.fields import Field
from provision.inventory.notices import NOTICES
from provision.inventory.templating.scope import NotKnownYet, Scope
from provision.model.errors import Citation, InputError, Problem
from provision.model.settings import AUTO, DEFAULT_ROLES, OPTIONAL_ROLES, Settings
from provision.model.spelling import closest_name
from provision.model.values import PlacedDict, as_typed

_SWITCHES = ("gpu", "cuda")
# What NVIDIA's own roles, and the many that are modelled on them, call the driver's version.
_NAMES_FOR_THE_DRIVER = (
    *("nvidia_driver_version", "nvidia_driver_package_version", "nvidia_driver_branch"),
    "nvidia_driver_ubuntu_branch",
)
_DRIVER_VERSION = re.compile(r"\d{3}(\.\d+)*")


def _as_switch(value: object) -> bool | None:
    """Return True or False for a switch. INI has only `True` as one, so `true` and `yes` come as text."""
    return {"true": True, "yes": True, "false": False, "no": False}.get(str(value).lower())


def _is_on_somewhere(inventory: Inventory, name: str) -> bool:
    places = [host.vars for host in inventory.hosts.values()]
    for group in inventory.groups.values():
        places += [group.vars, *group.file_vars.values()]
    return any(isinstance(place.get(name), bool | str) and _as_switch(place[name]) for place in places)


def _role_names(inventory: Inventory) -> set[str]:
    names = {*DEFAULT_ROLES, *OPTIONAL_ROLES}
    folders: list[Path] = [top / "roles" for top in (inventory.folder, inventory.playbook_dir) if top]
    for folder in (*folders, *inventory.config.roles_path):
        if folder.is_dir():
            names.update(entry.name for entry in folder.iterdir())
    return names


def is_label(inventory: Inventory, value: object) -> bool:
    """Return whether a value of `roles` says what a host is for, as `compute` does, and names no role to run."""
    if not isinstance(value, str) or not value.strip() or "." in value or "roles" in inventory.extra_vars:
        return False
    known = _role_names(inventory)
    words = [word.strip() for word in value.split(",")]
    return not any(word in known or closest_name(word, sorted(known)) for word in words)


def is_labs_own(inventory: Inventory, field: Field) -> bool:
    """Return whether a variable with a setting's name is the lab's own."""
    if field.name in _SWITCHES:
        is_on = _as_switch(field.value)
        # A lone `gpu: false` was more likely meant for us, and then its error says what to write.
        return bool(is_on) or (is_on is False and _is_on_somewhere(inventory, field.name))
    if field.name == "roles" and is_label(inventory, field.value):
        message = "`roles` names no role here, so it is taken as your own variable, and the default roles run"
        hint = "to choose the roles, list them as in `roles: [driver, cuda]`"
        NOTICES.warn(Problem(message, (field.cite,), hint=hint))
        return True
    return False


def is_switched_off(field: Field) -> bool:
    return _as_switch(field.value) is False


def looks_like_ours(field: Field) -> bool:
    """Return whether a value that can be read as one of our settings was meant as one, in a play with no stack."""
    if field.name != "mirror":
        return True
    # A lab's `mirror` is mostly an address or a host's name.
    if isinstance(field.value, dict):
        return True
    from provision.stack.tables import BUILT_IN  # slow to import

    presets = (AUTO, *BUILT_IN.get("sources", "mirrors"))
    return all(word.text().lower() in presets for word in field.words())


def unread_driver_version(settings: Settings, variables: PlacedDict, scope: Scope) -> list[Problem]:
    """Return a problem if the lab pins the driver in its own way, and our role would choose another."""
    if "driver" in variables or not any(role.text == "driver" for role in settings.roles):
        return []
    for name in _NAMES_FOR_THE_DRIVER:
        if name not in variables:
            continue
        try:
            version = _DRIVER_VERSION.match(as_typed(scope.value_of(name)))
        except (InputError, NotKnownYet):
            continue
        if version:
            message = f"`{name}` is not read by provision's driver role, which would choose a version itself"
            hint = f'add the line `driver: "{version[0]}"`, or `driver: auto` to let it choose'
            return [Problem(message, (Citation(variables.places[name]),), hint=hint)]
    return []
