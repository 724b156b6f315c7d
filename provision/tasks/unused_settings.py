"""Settings that would do nothing, because they stand outside an env, or `roles` leaves out their roles."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from provision.inventory.ansible.tree import Inventory
from provision.inventory.text import shown
from provision.model.errors import Citation, InputError, Place, Problem, bad_input
from provision.model.settings import AUTO, DEFAULT_ROLES, OPTIONAL_ROLES, UNMANAGED, CondaSettings, Settings
from provision.model.values import NOWHERE, PlacedDict
from provision.stack.frameworks.registry import FRAMEWORKS
from provision.tasks.tree import BUNDLED, Role

# For each setting, the keys of the `provision` variable through which a lab's own role can carry it out.
_KEYS = {
    "driver": "driver",
    "cuda": "toolkits",
    "cudnn": "toolkits",
    "conda": "conda|users",
    "envs": "envs",
    "ld_library_path": "ld_library_path",
    "shell_exports": "users",
    "mirror": "users",
}
_FRAMEWORK_VERSION = re.compile(r"\d+(\.\d+)*(\+\w+)?|latest")  # as in 2.7 or 2.7.1+cu128


def _chooses_driver(settings: Settings) -> bool:
    driver = settings.driver
    return driver.version != UNMANAGED and {driver.version, driver.source, driver.modules} != {AUTO}


def _chooses_conda(conda: CondaSettings) -> bool:
    if not conda.is_managed:
        return False
    is_placed = bool(conda.prefix or conda.version) or conda.shared
    return conda.distribution != AUTO or is_placed or conda.channels != CondaSettings().channels


def _needs(settings: Settings) -> Iterator[tuple[str, str]]:
    """Yield each setting that asks for something, with a role that it needs."""
    if _chooses_driver(settings):
        yield "driver", "driver"
    toolkits = [toolkit for toolkit in settings.toolkits if toolkit.version != UNMANAGED]
    if settings.absent_toolkits or any(toolkit.version != AUTO or toolkit.components for toolkit in toolkits):
        yield "cuda", "cuda"
    if any(toolkit.cudnn and toolkit.cudnn.version != UNMANAGED for toolkit in toolkits):
        yield "cuda", "cudnn"
    if settings.cudnn.version != UNMANAGED and {settings.cudnn.version, settings.cudnn.method} != {AUTO}:
        yield "cudnn", "cudnn"
    if _chooses_conda(settings.conda):
        yield "conda", "conda"
    if settings.envs:
        yield "envs", "conda"
    if any(env.uses_pip or env.repo or (env.variables and not env.has_file) for env in settings.present_envs):
        yield "envs", "frameworks"
    if settings.ld_library_path == "global":
        yield "ld_library_path", "shell"
    if settings.shell_exports:
        yield "shell_exports", "shell"
    if settings.mirror.huggingface:
        yield "mirror", "shell"


def _is_read_by_any(roles: list[Role], setting: str) -> bool:
    """Return whether one of the lab's own roles uses the setting, as a renamed copy of a bundled role does."""
    through_the_stack = rf"provision\.({_KEYS.get(setting, setting)})\b"
    # The bare name inside `{{ }}`, `{% %}` or a `when`, and not as a part of a path or of another name.
    by_its_name = rf"(\{{[{{%][^{{}}]*|when:.*)(?<![\w./'\"-]){setting}(?![\w/-])"
    use = re.compile(f"{through_the_stack}|{by_its_name}")
    return any(not role.is_bundled and role.mentions(use) for role in roles)


def _looks_like_part_of_an_env(name: str, value: Any) -> bool:
    if name == "pip":
        return isinstance(value, list)
    return bool(_FRAMEWORK_VERSION.fullmatch(str(value)))


def check_env_keys_are_in_envs(inventory: Inventory, host: str, roles: list[Role]) -> None:
    """`torch: 2.7` among a host's variables installs nothing. It is the user's own only if something reads it."""
    for layer in (*inventory.layers(host), inventory.extra_vars):
        for name in (*FRAMEWORKS, "pip"):
            if name not in layer or not _looks_like_part_of_an_env(name, layer[name]):
                continue
            is_in_a_template = re.search(rf"\{{[{{%][^{{}}]*\b{name}\b", repr(inventory.variables(host)))
            if is_in_a_template or _is_read_by_any(roles, name):
                continue
            hint = f"put it in an env, as in `envs: {{work: {{{name}: ...}}}}`; if it is yours, give it another name"
            raise bad_input(f"`{name}` would do nothing outside an env", layer.places[name], hint)


def _left_out(setting: str, role: str, places: Mapping[str, Place]) -> Problem:
    cites = (Citation(places[setting], f"sets `{setting}`"), Citation(places["roles"], "replaces the default roles"))
    hint = (
        "to run your roles as well as the default ones, write `extra_roles` in place of `roles`;"
        f" or add `{role}` to `roles`, or remove `{setting}`"
    )
    return Problem(f"`{setting}` would do nothing, since `roles` leaves out `{role}`", cites, hint=hint)


def _check_settings_of_playbook(settings: Settings, roles: list[Role], places: Mapping[str, Place]) -> None:
    """A host's variables may serve several playbooks, so only a setting that stands in this one must take effect."""
    names = [role.text for role in settings.roles]
    problems = []
    for setting, role in _needs(settings):
        if role not in names and setting in places and not _is_read_by_any(roles, setting):
            message = f"`{setting}` would do nothing, since no play gives this host `provision.{role}`"
            problems.append(
                Problem(message, (Citation(places[setting]),), hint=f"add that role, or remove `{setting}`")
            )
    if problems:
        raise InputError(*problems)


def check_settings_are_used(
    inventory: Inventory, host: str, settings: Settings, roles: list[Role], play_variables: PlacedDict | None = None
) -> None:
    """Refuse a setting whose role the inventory's `roles`, or the playbook, leaves out."""
    if play_variables is not None:
        _check_settings_of_playbook(settings, roles, play_variables.places)
        return
    names = [role.name for listed in roles for role in listed.with_dependencies()]
    missing = [(setting, role) for setting, role in _needs(settings) if role not in names]
    # With `verify` alone, the settings say what is to be checked. `-e roles=...` picks a part for one run.
    if not missing or names == ["verify"] or "roles" in inventory.extra_vars:
        return
    places = inventory.variables(host).places
    if places.get("roles", NOWHERE) == NOWHERE:
        return

    problems = []
    for setting, needed_role in missing:
        if not inventory.is_inherited_past(host, setting, "roles") and not _is_read_by_any(roles, setting):
            problems.append(_left_out(setting, needed_role, places))
    if problems:
        raise InputError(*problems)


def check_copies_are_recent(settings: Settings, roles: list[Role]) -> None:
    """Refuse a setting that the lab's own copy of a bundled role is too old to know of."""
    # Each is a setting that is in use, the role that carries it out, and a word that only a newer copy has.
    needs = []
    if any(env.venv for env in settings.envs):
        needs += [("venv", role, "is_venv") for role in ("conda", "verify")]
    if any(env.renamed_from for env in settings.envs):
        needs.append(("renamed_from", "conda", "successor"))
    if settings.conda.shared:
        needs.append(("shared", "conda", "for_all"))
    if settings.exports:
        needs.append(("shell_exports", "shell", r"item\.exports"))

    for setting, name, word in needs:
        for role in roles:
            is_a_copy = not role.is_bundled and role.mentions(re.compile(r"provision\.(envs|users)"))
            if role.name == name and is_a_copy and not role.mentions(re.compile(word)):
                message = f"`{setting}` needs a newer `{name}` role than the one in {shown(role.folder)}"
                raise bad_input(message, None, f"copy {BUNDLED / name} again, and make your changes to that")


def unread_role_variables(
    inventory: Inventory, host: str, roles: list[Role], running: Collection[str]
) -> list[Problem]:
    """Return a warning for each variable of an optional role that the host does not run.

    It is no error, since the lab may have had a variable of that name before provision did.
    """
    variables = inventory.variables(host)
    warnings = []
    for role, names in OPTIONAL_ROLES.items():
        for name in names:
            if name not in variables or role in running or "roles" in inventory.extra_vars:
                continue
            if not any(not own.is_bundled and own.mentions(re.compile(name)) for own in roles):
                cites = (Citation(variables.places[name]),)
                hint = f"add `{role}` to `extra_roles`, or set it only for the hosts that have that role"
                warnings.append(Problem(f"`{name}` does nothing, since no role reads it", cites, hint=hint))
    return warnings


def replaced_roles(settings: Settings, roles: list[Role]) -> list[Problem]:
    """Return a warning for each role of the lab's that has a default role's name, and is no copy of that role."""
    warnings = []
    for role in roles:
        if role.name not in DEFAULT_ROLES or role.is_bundled or role.mentions(re.compile(r"\bprovision\.\w")):
            continue
        is_named = any(cite.text == role.name and cite.place != NOWHERE for cite in settings.roles)
        unread = [setting for setting, needed in _needs(settings) if needed == role.name]
        unread = [setting for setting in unread if not _is_read_by_any([role], setting)]
        if is_named and not unread:
            continue
        message = f"{shown(role.folder)} takes the place of the bundled `{role.name}` role"
        if unread:
            message += f", and does not read `{unread[0]}`"
        hint = f"rename yours, or for ours write `provision.{role.name}` in `roles`"
        warnings.append(Problem(message, (Citation(Place(shown(role.folder))),), hint=hint))
    return warnings
