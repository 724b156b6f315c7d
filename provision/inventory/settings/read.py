"""Turns a host's variables into its validated settings."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from provision.inventory.ansible.login import CONNECTION_VARIABLES
from provision.inventory.ansible.tree import Inventory
from provision.inventory.fields import Field
from provision.inventory.notices import NOTICES
from provision.inventory.settings.conda import account_names, read_conda
from provision.inventory.settings.exports import read_shell_exports
from provision.inventory.settings.mirror import read_mirror
from provision.inventory.settings.misspellings import misspelt_settings
from provision.inventory.settings.own_variables import (
    is_labs_own,
    is_switched_off,
    looks_like_ours,
    unread_driver_version,
)
from provision.inventory.settings.system import read_cudnn, read_driver, read_toolkits
from provision.inventory.size_limits import check_variables_in_one_place
from provision.inventory.templating.host_scope import host_scope
from provision.inventory.templating.scope import NotKnownYet, Scope, needed_too_early
from provision.model.errors import Citation, InputError, Place, Problem, bad_input
from provision.model.settings import AUTO, DEFAULT_ROLES, UNMANAGED, CondaSettings, EnvSpec, Settings, ToolkitSpec
from provision.model.values import NOWHERE, PlacedDict, as_typed

# In the order in which they are read. `envs` depends on `conda`.
SETTING_NAMES = (
    *("driver", "cuda", "cudnn", "mirror", "conda", "envs", "gpu_users", "ld_library_path", "reboot", "gpu"),
    *("shell_exports", "compatibility", "roles", "extra_roles", "drain_roles", "resume_roles"),
)
_SETTINGS_OF_ANY_PLAY = ("mirror", "reboot", "drain_roles", "resume_roles")
_SETTINGS_THAT_NAME_ACCOUNTS = ("gpu_users", "envs", "shell_exports")
_ROLE_NAME = r"\w[\w.-]*"


def _read_roles(field: Field) -> tuple[Citation, ...]:
    """Return each role's name once, with the place where it was written."""
    places = {}
    for item in field.words():
        name = item.matching(_ROLE_NAME, "a role name", "name a folder in roles/")
        places[name] = item.place
    return tuple(Citation(place, name) for name, place in places.items())


def _read_compatibility(field: Field) -> str | tuple[str, ...]:
    """Return `strict`, `warn`, or the messages of the conflicts that are waived."""
    if not isinstance(field.value, dict):
        return field.choice("strict", "warn")
    keys = field.keys(("waive",))
    if "waive" not in keys:
        raise field.error("`compatibility` needs `waive`", "list the conflicts under it, or remove the line")
    return tuple(item.text() for item in keys["waive"].items())


def _read_envs(field: Field, folder: Path, accept_tos: bool) -> tuple[EnvSpec, ...]:
    from provision.inventory.settings.envs import read_envs  # slow to import, and many an inventory has no envs

    return read_envs(field, folder, accept_tos)


def _read_setting(field: Field, folder: Path, conda: CondaSettings) -> Any:
    readers: dict[str, Callable[[], Any]] = {
        "driver": lambda: read_driver(field),
        "cuda": lambda: read_toolkits(field, folder),
        "cudnn": lambda: read_cudnn(field, folder),
        "mirror": lambda: read_mirror(field, folder),
        "conda": lambda: read_conda(field),
        "envs": lambda: _read_envs(field, folder, conda.accept_tos),
        "gpu_users": lambda: account_names(field),
        "shell_exports": lambda: read_shell_exports(field),
        "ld_library_path": lambda: field.choice(AUTO, "global", "never"),
        "reboot": lambda: field.choice(AUTO, "never"),
        "gpu": lambda: field.choice(AUTO, "none"),
        "compatibility": lambda: _read_compatibility(field),
        "roles": lambda: _read_roles(field),
        "extra_roles": lambda: _read_roles(field),
        "drain_roles": lambda: _read_roles(field),
        "resume_roles": lambda: _read_roles(field),
    }
    return readers[field.name]()


def evaluated(scope: Scope, name: str, place: Place) -> Field:
    """Return a setting with its templates evaluated."""
    try:
        value = scope.value_of(name)
    except NotKnownYet as unknown:
        raise needed_too_early(name, unknown, place) from None
    if value is None and name not in ("envs", "shell_exports"):
        raise bad_input(f"`{name}` has no value", place, "give it one, or remove the line for the default")
    return Field(name, value, place)


def _envs_for_nobody(values: dict[str, Any]) -> list[Problem]:
    """Return a problem for each env that no account would get, because `gpu_users` is empty."""
    if values.get("gpu_users") != ():
        return []
    problems = []
    for env in values.get("envs", ()):
        if not env.users and not env.shared:
            hint = "name an account in `gpu_users`, or in the env's `users`"
            problems.append(Problem(f"the env `{env.name}` is for nobody", (env.cite,), hint=hint))
    return problems


def _contradictions(settings: Settings) -> list[Problem]:
    """Return a problem for each setting that another one rules out."""
    problems = []
    for env in settings.present_envs:
        cites = tuple(cite for cite in (env.cite, settings.conda.cite) if cite)
        if settings.conda.absent and not env.venv:
            hint = "take the env out of `envs`, which leaves it on the host, or give it `state: absent`"
            problems.append(Problem(f"the env `{env.name}` needs conda, which is to be removed", cites, hint=hint))
        if env.venv and env.venv.startswith("/") and len(env.users or settings.gpu_users or ()) > 1:
            hint = "name one account in the env's `users`, or start the path with ~/"
            problems.append(Problem(f"several accounts would each own {env.venv}", cites[:1], hint=hint))
    if settings.mirror.huggingface and any(export.name == "HF_ENDPOINT" for export in settings.shell_exports):
        cites = (settings.mirror.cite,) if settings.mirror.cite else ()
        message = "both `mirror: {huggingface: ...}` and `shell_exports` set HF_ENDPOINT"
        problems.append(Problem(message, cites, hint="remove one of them"))
    return problems


def _with_extra_roles(roles: tuple[Citation, ...], extra: tuple[Citation, ...]) -> tuple[Citation, ...]:
    """Add the extra roles after the others, and before a closing `verify`. A role that is in both runs once."""
    names = [role.text for role in roles]
    added = [role for role in extra if role.text not in names]
    if names and names[-1] == "verify":
        return (*roles[:-1], *added, roles[-1])
    return (*roles, *added)


def _parts_to_let_go(settings: Settings, given: dict[str, Any]) -> frozenset[str]:
    """Return the roles whose part the user has made `unmanaged`. A role that is left out of `roles` is not undone."""
    parts = set()
    if settings.driver.version == UNMANAGED and not settings.driver.absent:
        parts.add("driver")
    if any(toolkit.version == UNMANAGED for toolkit in given.get("cuda", ())):
        parts.add("cuda")
    if settings.cudnn.version == UNMANAGED and not settings.cudnn.absent:
        parts.add("cudnn")
    has_exports = settings.present_envs or settings.exports or settings.conda.distribution != UNMANAGED
    if {"driver", "cuda"} <= parts and not has_exports:
        parts.add("shell")
    return frozenset(parts.intersection(role.text for role in settings.roles))


def _settings_from(values: dict[str, Any]) -> Settings:
    """Return the settings for what was read, by variable. Most variables are a field of the same name."""
    fields = dict(values)
    default_roles = tuple(Citation(NOWHERE, name) for name in DEFAULT_ROLES)
    roles = _with_extra_roles(fields.pop("roles", default_roles), fields.pop("extra_roles", ()))

    toolkits = fields.pop("cuda", Settings.toolkits)
    absent = tuple(toolkit.version for toolkit in toolkits if toolkit.absent)
    present = tuple(toolkit for toolkit in toolkits if not toolkit.absent)
    if not present:  # a list that only removes toolkits leaves the others alone
        present = (ToolkitSpec(UNMANAGED, cite=toolkits[0].cite),)
    settings = Settings(roles=roles, toolkits=present, absent_toolkits=absent, **fields)
    return replace(settings, lets_go=_parts_to_let_go(settings, values))


def _names_to_read(roles: tuple[Citation, ...] | None) -> tuple[str, ...]:
    if roles is None:
        return SETTING_NAMES
    if not roles:
        return _SETTINGS_OF_ANY_PLAY
    return tuple(name for name in SETTING_NAMES if name not in ("roles", "extra_roles"))


def read_settings(
    inventory: Inventory, host: str, roles: tuple[Citation, ...] | None = None, play_vars: PlacedDict | None = None
) -> Settings:
    """Return what the inventory asks of a host. Raises every problem in the host's variables at once.

    With a playbook, `roles` has the bundled roles that it names, and `play_vars` the variables of their plays.
    """
    variables = inventory.variables(host)
    scope = host_scope(inventory, host, as_written=True)
    if play_vars:
        variables.absorb(play_vars)
        variables.absorb(inventory.extra_vars)
        scope = scope.overlaid_with({name: variables[name] for name in play_vars})
    last_place = next(reversed(variables.places.values()), NOWHERE)
    check_variables_in_one_place(len(variables), last_place)

    names = _names_to_read(roles)
    has_stack = roles != ()
    problems: list[Problem] = []
    if has_stack:
        try:
            NOTICES.tolerate(*misspelt_settings(variables, (*names, *CONNECTION_VARIABLES)))
        except InputError as error:
            problems += error.problems
    values: dict[str, Any] = {} if roles is None else {"roles": roles}
    for name in names:
        if name not in variables:
            continue
        try:
            field = evaluated(scope, name, variables.places[name])
            if not has_stack and not looks_like_ours(field):
                continue
            if not is_labs_own(inventory, field):
                values[name] = _read_setting(field, inventory.folder, values.get("conda", Settings.conda))
            elif name == "cuda" and is_switched_off(field):
                values[name] = (ToolkitSpec(UNMANAGED, cite=field.cite),)
        except InputError as error:
            if has_stack:
                problems += error.problems
    problems += _envs_for_nobody(values)
    if problems:
        raise InputError(*problems)
    settings = _settings_from(values)
    if problems := _contradictions(settings) + unread_driver_version(settings, variables, scope):
        raise InputError(*problems)
    if any(name in inventory.extra_vars for name in _SETTINGS_THAT_NAME_ACCOUNTS):
        return settings
    return replace(settings, inventory_name=inventory.path.name)


def hidden_envs(inventory: Inventory, host: str) -> list[Problem]:
    """Return a warning for each env that a later `envs` drops. It replaces the earlier one whole, which surprises."""
    layers = [layer for layer in (*inventory.layers(host), inventory.extra_vars) if "envs" in layer]
    if not layers:
        return []
    *earlier_layers, last_layer = layers
    if not isinstance(last_layer["envs"], dict):
        return []

    problems = []
    for layer in earlier_layers:
        if not isinstance(layer["envs"], dict):
            continue
        cites = (Citation(layer.places["envs"], "defines it"), Citation(last_layer.places["envs"], "replaces it"))
        for name in layer["envs"]:
            if name not in last_layer["envs"]:
                message = f"the env `{name}` is hidden, because a later `envs` replaces the earlier one whole"
                problems.append(Problem(message, cites, hint="repeat it in the later one if you want both"))
    return problems


def _override_note(inventory: Inventory, host: str, name: str) -> str | None:
    """Return a note on a setting that `-e` gives, or None if the inventory has the same value."""
    layers = [layer for layer in inventory.layers(host) if name in layer]
    if not layers:
        return f"-e sets `{name}`, and the inventory does not; add it there to keep it"
    value = layers[-1][name]
    if as_typed(value) == as_typed(inventory.extra_vars[name]):
        return None
    cite = Field(name, value, layers[-1].places[name]).cite
    is_quoted = cite.text != f"{name}:"  # a list or mapping is not
    asked = f"`{cite.text}`" if is_quoted else f"another `{name}`"
    return f"the inventory still asks for {asked} ({cite.place}); edit it, or the next apply goes back"


def overridden_settings(inventory: Inventory, host: str) -> list[str]:
    """Return a note for each setting that `-e` changes, since that lasts only until the next plain apply."""
    notes = []
    for name in SETTING_NAMES:
        # `reboot` is about this run alone, so there is nothing to keep.
        if name not in inventory.extra_vars or name == "reboot":
            continue
        if note := _override_note(inventory, host, name):
            notes.append(note)
    return notes
