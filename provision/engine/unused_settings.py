"""Settings that would do nothing, because they stand outside an env, or `roles` leaves out their roles."""

import re
from collections.abc import Iterator
from typing import Any

from provision.engine.roles import BUNDLED, Role
from provision.inventory.tree import Inventory
from provision.model.errors import Citation, InputError, Problem, bad_input
from provision.model.frameworks import FRAMEWORKS
from provision.model.settings import AUTO, PIP, UNMANAGED, WHEEL, CondaWish, EnvWish, Settings
from provision.model.values import NOWHERE

# For each setting, the keys of the `provision` variable through which a lab's own role can carry it out.
_KEYS = {
    "driver": "driver",
    "cuda": "toolkits",
    "cudnn": "toolkits",
    "conda": "conda|users",
    "envs": "envs",
    "ld_library_path": "ld_library_path",
}


def _uses_pip(env: EnvWish) -> bool:
    return bool(env.pip or env.wheels or any(framework.source in (PIP, WHEEL) for framework in env.frameworks))


def _needs(settings: Settings) -> Iterator[tuple[str, str]]:
    """Yield each setting that asks for something, with a role that it needs."""
    driver = settings.driver
    if driver.version != UNMANAGED and {driver.version, driver.source, driver.modules} != {AUTO}:
        yield "driver", "driver"
    toolkits = [toolkit for toolkit in settings.toolkits if toolkit.version != UNMANAGED]
    if settings.absent_toolkits or any(toolkit.version != AUTO or toolkit.components for toolkit in toolkits):
        yield "cuda", "cuda"
    if any(toolkit.cudnn and toolkit.cudnn.version != UNMANAGED for toolkit in toolkits):
        yield "cuda", "cudnn"
    if settings.cudnn.version != UNMANAGED and {settings.cudnn.version, settings.cudnn.method} != {AUTO}:
        yield "cudnn", "cudnn"
    conda = settings.conda
    is_chosen = conda.distribution != AUTO or conda.prefix or conda.channels != CondaWish().channels
    if is_chosen and conda.distribution != UNMANAGED:
        yield "conda", "conda"
    if settings.envs:
        yield "envs", "conda"
    if any(map(_uses_pip, settings.present_envs)):
        yield "envs", "frameworks"
    if settings.ld_library_path == "global":
        yield "ld_library_path", "shell"


def _is_read_by(role: Role, setting: str) -> bool:
    """Whether a lab's own role uses the setting, as a renamed copy of a bundled role does."""
    if role.folder.parent == BUNDLED:
        return False
    use = re.compile(
        rf"provision\.({_KEYS.get(setting, setting)})\b|(\{{[{{%][^{{}}]*|when:.*)(?<![\w./'\"-]){setting}(?![\w/-])"
    )
    for part in ("tasks", "handlers", "defaults", "vars", "templates"):
        for path in (role.folder / part).rglob("*"):
            if path.is_file() and use.search(path.read_text("utf-8", "replace")):
                return True
    return False


def _looks_like_part_of_an_env(name: str, value: Any) -> bool:
    if name == "pip":
        return isinstance(value, list)
    return name in FRAMEWORKS and bool(re.fullmatch(r"\d+(\.\d+)*(\+\w+)?|latest", str(value)))


def check_env_keys_are_in_envs(inventory: Inventory, host: str, roles: list[Role]) -> None:
    """`torch: 2.7` among a host's variables installs nothing. It is the user's own only if something reads it."""
    for layer in (*inventory.layers(host), inventory.extra_vars):
        for name in (*FRAMEWORKS, "pip"):
            if name not in layer or not _looks_like_part_of_an_env(name, layer[name]):
                continue
            is_in_a_template = re.search(rf"\{{[{{%][^{{}}]*\b{name}\b", repr(inventory.variables(host)))
            if not is_in_a_template and not any(_is_read_by(role, name) for role in roles):
                hint = (
                    f"put it in an env, as in `envs: {{work: {{{name}: ...}}}}`; if it is yours, give it another name"
                )
                raise bad_input(f"`{name}` would do nothing outside an env", layer.places[name], hint)


def check_settings_are_used(inventory: Inventory, host: str, settings: Settings, roles: list[Role]) -> None:
    names = [role.name for role in roles]
    missing = [(setting, role) for setting, role in _needs(settings) if role not in names]
    # With `verify` alone, the settings say what is to be checked. `-e roles=...` picks a part for one run.
    if not missing or names == ["verify"] or "roles" in inventory.extra_vars:
        return
    places = inventory.variables(host).places
    if places.get("roles", NOWHERE) == NOWHERE:
        return
    problems = []
    for setting, needed in missing:
        if inventory.is_inherited_past(host, setting, "roles") or any(_is_read_by(role, setting) for role in roles):
            continue
        cites = (
            Citation(places[setting], f"sets `{setting}`"),
            Citation(places["roles"], "replaces the default roles"),
        )
        hint = (
            "to run your roles as well as the default ones, write `extra_roles` in place of `roles`;"
            f" or add `{needed}` to `roles`, or remove `{setting}`"
        )
        problems.append(Problem(f"`{setting}` would do nothing, since `roles` leaves out `{needed}`", cites, hint=hint))
    if problems:
        raise InputError(*problems)
