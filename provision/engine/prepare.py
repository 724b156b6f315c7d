"""Everything that can be checked without a host, for all hosts, with every problem at once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TypeVar

from provision.engine.own_tables import tables_beside
from provision.engine.roles import BUNDLED, Role, load_role
from provision.engine.steps import Selection, check_tags, expand_roles
from provision.engine.unused_settings import check_env_keys_are_in_envs, check_settings_are_used
from provision.inventory.login import read_login
from provision.inventory.settings import read_settings
from provision.inventory.tree import Inventory
from provision.model.errors import Citation, InputError, Problem, bad_input, merge_problems
from provision.model.settings import AUTO, UNMANAGED, CondaWish, Login, Settings
from provision.model.values import NOWHERE
from provision.resources.check import Check
from provision.resources.reboot import Reboot
from provision.stack.sources import mirror_for
from provision.stack.tables import Tables

T = TypeVar("T")


@dataclass(frozen=True)
class Target:
    """A host whose input is sound."""

    name: str
    inventory: Inventory
    settings: Settings
    login: Login
    roles: list[Role]
    selection: Selection
    tables: Tables
    drain_roles: list[Role]
    resume_roles: list[Role]
    is_update: bool = False


def _within_roles(settings: Settings) -> Settings:
    """What no role will install must not be counted on."""
    roles = {cite.text for cite in settings.roles}
    if "driver" not in roles and settings.driver.version == AUTO:
        settings = replace(settings, driver=replace(settings.driver, version=UNMANAGED))
    if "cuda" not in roles and settings.toolkits[0].version == AUTO:
        settings = replace(settings, toolkits=(replace(settings.toolkits[0], version=UNMANAGED),))
    if "cudnn" not in roles and settings.cudnn.version == AUTO:
        settings = replace(settings, cudnn=replace(settings.cudnn, version=UNMANAGED))
    if "conda" not in roles and settings.conda == CondaWish():
        settings = replace(settings, conda=CondaWish(UNMANAGED))
    return settings


def _knowing_each_other(roles: list[Role]) -> list[Role]:
    """Give each role the names of all, in the variable that Ansible has for that."""
    names = [role.name for role in roles]
    return [replace(role, vars=role.vars.with_values({"ansible_role_names": names, **role.vars})) for role in roles]


def _check_stack(settings: Settings, tables: Tables) -> None:
    versions = {settings.driver.version, settings.toolkits[0].version, settings.cudnn.version}
    if settings.envs or settings.driver.modules != AUTO or not versions <= {AUTO, UNMANAGED}:
        from provision.stack.resolve import check_without_host  # slow to import

        check_without_host(settings, tables)


def _check_apart(inventory: Inventory, host: str, roles: list[Role]) -> None:
    for task in (task for role in roles for task in role.tasks if task.resource in (Check, Reboot)):
        raise bad_input(f"a drain or resume role cannot have a `{task.action}` task", task.place, "put it in `roles`")
    expand_roles(inventory, host, roles, Selection())


def for_update(target: Target) -> Target:
    """Of the inventory's roles, `update` runs those that keep the driver working, and the checks of all."""
    # A lab may well have a role of its own that is called `update`, so these two are always the bundled ones.
    first, last = (load_role(Citation(NOWHERE, name), BUNDLED.parent) for name in ("old_kernels", "update"))
    roles = [first]
    for role in target.roles:
        checks = tuple(task for task in role.tasks if task.resource is Check)
        roles.append(role if role.name in ("nouveau", "driver") else replace(role, tasks=checks))
    roles.append(last)
    if not any(role.name == "verify" for role in roles):
        roles.append(load_role(Citation(NOWHERE, "verify"), target.inventory.folder))
    return replace(target, roles=roles, is_update=True)


def prepare(
    inventory: Inventory,
    hosts: list[str],
    selection: Selection,
    password: str | None = None,
    become_password: str | None = None,
    local: bool = False,
) -> list[Target]:
    problems: list[Problem] = []
    targets: list[Target] = []
    tables = tables_beside(inventory.folder)
    role_named = cache(partial(load_role, inventory_folder=inventory.folder))
    sound: list[Settings] = []  # most hosts have their group's

    def attempt(host: str, work: Callable[[], T]) -> T | None:
        try:
            return work()
        except InputError as error:
            problems.extend(problem.on(host) for problem in error.problems)
            return None

    for host in hosts:
        login = attempt(host, partial(read_login, inventory, host, password, become_password, local))
        if (settings := attempt(host, partial(read_settings, inventory, host))) is None:
            continue
        named = list(settings.roles)
        if selection.checks_only and "verify" not in [cite.text for cite in named]:
            named.append(Citation(NOWHERE, "verify"))
        roles = [role for cite in named if (role := attempt(host, partial(role_named, cite)))]
        if len(roles) == len(named):
            own = roles[: len(settings.roles)]
            attempt(host, partial(check_settings_are_used, inventory, host, settings, own))
            attempt(host, partial(check_env_keys_are_in_envs, inventory, host, own))
        roles = _knowing_each_other(roles)
        settings = _within_roles(settings)
        if settings not in sound:
            before = len(problems)
            attempt(host, partial(mirror_for, settings.mirror))
            attempt(host, partial(_check_stack, settings, tables))
            sound = [settings, *sound[:9]] if len(problems) == before else sound
        if len(roles) == len(named):
            attempt(host, partial(expand_roles, inventory, host, roles, selection))
        drain, resume = (
            [role for cite in cites if (role := attempt(host, partial(role_named, cite)))]
            for cites in (settings.drain_roles, settings.resume_roles)
        )
        for apart in filter(None, (drain, resume)):
            attempt(host, partial(_check_apart, inventory, host, apart))
        if login:
            targets.append(Target(host, inventory, settings, login, roles, selection, tables, drain, resume))
    if problems:
        raise InputError(*merge_problems(problems))
    check_tags([role for target in targets for role in target.roles], selection)
    return targets
