"""A host's variables to its validated settings."""

from collections.abc import Callable
from typing import Any

from provision.inventory.env_settings import account_names, read_compatibility, read_conda, read_envs
from provision.inventory.fields import Field
from provision.inventory.host_scope import host_scope
from provision.inventory.login import CONNECTION_VARIABLES
from provision.inventory.mirror_settings import read_mirror
from provision.inventory.misspellings import likely_setting
from provision.inventory.size_limits import check_variables_in_one_place
from provision.inventory.system_settings import read_cudnn, read_driver, read_toolkits
from provision.inventory.templating import NeedsHost
from provision.inventory.tree import Inventory
from provision.model.errors import Citation, InputError, Problem, bad_input
from provision.model.settings import (
    AUTO,
    DEFAULT_ROLES,
    UNMANAGED,
    CondaWish,
    Settings,
    ToolkitWish,
)
from provision.model.values import NOWHERE, as_typed

SETTING_NAMES = (
    *("driver", "cuda", "cudnn", "mirror", "conda", "envs", "gpu_users", "ld_library_path", "reboot", "gpu"),
    *("compatibility", "roles", "extra_roles", "drain_roles", "resume_roles"),
)


def _roles(field: Field) -> tuple[Citation, ...]:
    names = {x.matching(r"\w[\w.-]*", "a role name", "name a folder in roles/"): x.place for x in field.words()}
    return tuple(Citation(place, name) for name, place in names.items())


def _with_extra_roles(roles: tuple[Citation, ...], extra: tuple[Citation, ...]) -> tuple[Citation, ...]:
    """Extra roles come after the others, and before a closing `verify`. A role that is in both runs once."""
    names = [cite.text for cite in roles]
    position = len(roles) - 1 if names[-1:] == ["verify"] else len(roles)
    return (*roles[:position], *(cite for cite in extra if cite.text not in names), *roles[position:])


def read_settings(inventory: Inventory, host: str) -> Settings:
    """Raises every problem in the host's variables at once."""
    values: dict[str, Any] = {"roles": tuple(Citation(NOWHERE, name) for name in DEFAULT_ROLES)}
    readers: dict[str, Callable[[Field], Any]] = {
        "driver": read_driver,
        "cuda": lambda field: read_toolkits(field, inventory.folder),
        "cudnn": lambda field: read_cudnn(field, inventory.folder),
        "mirror": lambda field: read_mirror(field, inventory.folder),
        "conda": read_conda,
        "envs": lambda field: read_envs(field, inventory.folder, values.get("conda", CondaWish()).accept_tos),
        "gpu_users": account_names,
        "ld_library_path": lambda field: field.choice(AUTO, "global", "never"),
        "reboot": lambda field: field.choice(AUTO, "never"),
        "gpu": lambda field: field.choice(AUTO, "none"),
        "compatibility": read_compatibility,
        "roles": _roles,
        "extra_roles": _roles,
        "drain_roles": _roles,
        "resume_roles": _roles,
    }
    variables, scope = inventory.variables(host), host_scope(inventory, host, as_written=True)
    check_variables_in_one_place(len(variables), next(reversed(variables.places.values()), NOWHERE))
    problems: list[Problem] = []
    for name, value in variables.items():
        if likely := likely_setting(str(name), value, (*SETTING_NAMES, *CONNECTION_VARIABLES)):
            hint = f"did you mean `{likely}`? If the variable is your own, give it a more distinct name"
            problems += bad_input(f"unknown setting `{name}`", variables.places[name], hint).problems
    for name in filter(variables.__contains__, readers):
        place = variables.places[name]
        try:
            if scope.value_of(name) is None and name != "envs":
                raise bad_input(f"`{name}` has no value", place, "give it one, or remove the line for the default")
            values[name] = readers[name](Field(name, scope.value_of(name), place))
        except NeedsHost:
            hint = "set it per group or host"
            problems += bad_input(f"`{name}` cannot depend on a host's facts", place, hint).problems
        except InputError as error:
            problems += error.problems
    for env in values.get("envs", ()) if values.get("gpu_users") == () else ():
        if not env.users and not env.shared:
            problems.append(
                Problem(f"the env `{env.name}` is for nobody", (env.cite,), hint="set `gpu_users` or `users`")
            )
    if problems:
        raise InputError(*problems)
    values["roles"] = _with_extra_roles(values["roles"], values.pop("extra_roles", ()))
    toolkits = values.pop("cuda", Settings.toolkits)
    values["absent_toolkits"] = tuple(toolkit.version for toolkit in toolkits if toolkit.absent)
    values["toolkits"] = tuple(t for t in toolkits if not t.absent) or (ToolkitWish(UNMANAGED, cite=toolkits[0].cite),)
    return Settings(**values)


def hidden_envs(inventory: Inventory, host: str) -> list[Problem]:
    """A host's `envs` replaces its group's whole, which people rarely expect."""
    layers = [layer for layer in (*inventory.layers(host), inventory.extra_vars) if "envs" in layer]
    if not layers or not isinstance(winner := layers[-1]["envs"], dict):
        return []
    return [
        Problem(
            f"the env `{name}` is hidden, because a later `envs` replaces the earlier one whole",
            (
                Citation(layer.places["envs"], "defines it"),
                Citation(layers[-1].places["envs"], "replaces it"),
            ),
            hint="repeat it in the later one if you want both",
        )
        for layer in layers[:-1]
        if isinstance(layer["envs"], dict)
        for name in layer["envs"]
        if name not in winner
    ]


def overridden_settings(inventory: Inventory, host: str) -> list[str]:
    """What `-e` changes lasts only until the next plain apply."""
    notes = []
    for name in (name for name in SETTING_NAMES if name in inventory.extra_vars and name != "reboot"):
        layer = next((layer for layer in reversed(inventory.layers(host)) if name in layer), None)
        if layer is None:
            notes.append(f"-e sets `{name}`, and the inventory does not; add it there to keep it")
        elif as_typed(layer[name]) != as_typed(inventory.extra_vars[name]):
            cite = Field(name, layer[name], layer.places[name]).cite
            asked = f"`{cite.text}`" if not cite.text.endswith(":") else f"another `{name}`"
            notes.append(f"the inventory still asks for {asked} ({cite.place}); edit it, or the next apply goes back")
    return notes
