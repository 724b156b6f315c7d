"""Checks everything that can be checked without a host, for all hosts, and reports every problem at once."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from provision.engine.own_tables import tables_beside
from provision.engine.role_order import bundled_role, in_running_order, optional_roles_in
from provision.inventory.ansible.login import read_login
from provision.inventory.ansible.tree import Inventory
from provision.inventory.settings.read import read_settings
from provision.model.errors import Citation, InputError, Problem, bad_input, merge_problems
from provision.model.settings import AUTO, UNMANAGED, CondaSettings, Login, Settings
from provision.model.values import NOWHERE
from provision.resources.system.check_task import Check
from provision.resources.system.reboot_task import Reboot
from provision.stack.sources import mirror_for
from provision.stack.tables import Tables
from provision.tasks.load import load_role
from provision.tasks.outline import outline
from provision.tasks.play import Play, Selection, check_tags
from provision.tasks.render import RenderContext
from provision.tasks.tree import Role
from provision.tasks.unused_settings import (
    check_copies_are_recent,
    check_env_keys_are_in_envs,
    check_settings_are_used,
    unread_role_variables,
)

_REMEMBERED_SETTINGS = 10


@dataclass(frozen=True)
class Request:
    """What the command line asks of every host."""

    selection: Selection | None = None
    checks_only: bool = False
    password: str | None = None
    become_password: str | None = None
    local: bool = False
    shows_private: bool = False  # plans show the contents of private files


@dataclass(frozen=True)
class Target:
    """A host whose input is sound."""

    name: str
    inventory: Inventory
    settings: Settings
    login: Login
    tables: Tables
    play: Play
    drain_play: Play
    resume_play: Play
    is_update: bool = False
    shows_private: bool = False
    warnings: tuple[Problem, ...] = ()  # about its input


def _within_roles(settings: Settings) -> Settings:
    """Mark as unmanaged what no role will install, so that the resolver does not count on it."""
    roles = {cite.text for cite in settings.roles}
    if "driver" not in roles and settings.driver.version == AUTO:
        settings = replace(settings, driver=replace(settings.driver, version=UNMANAGED))
    if "cuda" not in roles and settings.toolkits[0].version == AUTO:
        settings = replace(settings, toolkits=(replace(settings.toolkits[0], version=UNMANAGED),))
    if "cudnn" not in roles and settings.cudnn.version == AUTO:
        settings = replace(settings, cudnn=replace(settings.cudnn, version=UNMANAGED))
    if "conda" not in roles and settings.conda == CondaSettings():
        settings = replace(settings, conda=CondaSettings(UNMANAGED))
    return settings


def _with_role_names(roles: list[Role]) -> list[Role]:
    """Give each role the names of all, in the variable that Ansible has for that."""
    names = [role.name for role in roles]
    return [replace(role, vars=role.vars.with_values({"ansible_role_names": names, **role.vars})) for role in roles]


def _check_stack(settings: Settings, tables: Tables) -> None:
    versions = {settings.driver.version, settings.toolkits[0].version, settings.cudnn.version}
    if settings.envs or settings.driver.modules != AUTO or not versions <= {AUTO, UNMANAGED}:
        from provision.stack.resolve import check_without_host  # slow to import

        check_without_host(settings, tables)


def _check_drain_or_resume(play: Play, context: RenderContext) -> None:
    for task in play.tasks:
        if task.written.resource in (Check, Reboot):
            message = f"a drain or resume role cannot have a `{task.written.action}` task"
            raise bad_input(message, task.written.place, "put it in `roles`")
    outline(play, context)


class _TargetReader:
    """Reads one host after another. It goes on after an error, so that `problems` has them all."""

    def __init__(self, inventory: Inventory, request: Request) -> None:
        self.inventory = inventory
        self.request = request
        self.tables = tables_beside(inventory.folder)
        self.problems: list[Problem] = []
        self._roles: dict[Citation, Role] = {}
        self._sound_settings: list[Settings] = []  # most hosts have their group's, and checking those takes time

    @contextmanager
    def _noting_problems(self, host: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.problems += [problem.on(host) for problem in error.problems]

    def read(self, host: str) -> Target | None:
        request = self.request
        login = None
        settings = None
        with self._noting_problems(host):
            login = read_login(self.inventory, host, request.password, request.become_password, request.local)
        with self._noting_problems(host):
            settings = read_settings(self.inventory, host)
        if settings is None:
            return None

        roles = self._main_roles(host, settings)
        optional = optional_roles_in(roles)
        warnings = unread_role_variables(self.inventory, host, roles, optional)
        roles = _with_role_names(in_running_order(roles, optional, settings))
        roles = [replace(role, checks_only=request.checks_only) for role in roles]
        settings = self._with_optional_variables(host, _within_roles(settings), optional)
        self._check_settings(host, settings)

        context = RenderContext(self.inventory, host)
        play = Play(tuple(roles), request.selection or Selection())
        with self._noting_problems(host):
            outline(play, context)
        drain = Play(tuple(self._load(host, settings.drain_roles)), name="drain")
        resume = Play(tuple(self._load(host, settings.resume_roles)), name="resume")
        for other_play in (drain, resume):
            with self._noting_problems(host):
                _check_drain_or_resume(other_play, context)

        if login is None:
            return None
        target = Target(host, self.inventory, settings, login, self.tables, play, drain, resume)
        return replace(target, shows_private=request.shows_private, warnings=tuple(warnings))

    def _with_optional_variables(self, host: str, settings: Settings, roles: Iterable[str]) -> Settings:
        for role in roles:
            from provision.inventory.settings.optional_roles import read_optional_role  # slow to import

            with self._noting_problems(host):
                variables = read_optional_role(self.inventory, host, role)
                settings = replace(settings, optional=settings.optional | {role: variables})
        return settings

    def _load(self, host: str, names: Sequence[Citation]) -> list[Role]:
        """Return the named roles, or none at all if one of them cannot be loaded."""
        for name in names:
            if name not in self._roles:
                with self._noting_problems(host):
                    self._roles[name] = load_role(name, self.inventory.folder)
        if any(name not in self._roles for name in names):
            return []
        return [self._roles[name] for name in names]

    def _main_roles(self, host: str, settings: Settings) -> list[Role]:
        names = list(settings.roles)
        if self.request.checks_only and not any(name.text == "verify" for name in names):
            names.append(Citation(NOWHERE, "verify"))
        roles = self._load(host, names)
        if len(roles) < len(names):
            return []

        listed = roles[: len(settings.roles)]
        with self._noting_problems(host):
            check_settings_are_used(self.inventory, host, settings, listed)
        with self._noting_problems(host):
            check_env_keys_are_in_envs(self.inventory, host, listed)
        with self._noting_problems(host):
            check_copies_are_recent(settings, listed)
        return roles

    def _check_settings(self, host: str, settings: Settings) -> None:
        if settings in self._sound_settings:
            return
        problems_before = len(self.problems)
        with self._noting_problems(host):
            mirror_for(settings.mirror)
        with self._noting_problems(host):
            _check_stack(settings, self.tables)
        if len(self.problems) == problems_before:
            self._sound_settings = [settings, *self._sound_settings][:_REMEMBERED_SETTINGS]


def prepare(inventory: Inventory, hosts: list[str], request: Request) -> list[Target]:
    """Return a target for each host, or raise an InputError with the problems of all."""
    reader = _TargetReader(inventory, request)
    targets = []
    for host in hosts:
        target = reader.read(host)
        if target:
            targets.append(target)
    if reader.problems:
        raise InputError(*merge_problems(reader.problems))
    if request.selection:
        check_tags([target.play for target in targets], request.selection)
    return targets


def _including_verify(roles: Sequence[Role], inventory: Inventory) -> tuple[Role, ...]:
    if any(role.name == "verify" for role in roles):
        return tuple(roles)
    return (*roles, load_role(Citation(NOWHERE, "verify"), inventory.folder))


def for_update(target: Target) -> Target:
    """Of the inventory's roles, `update` runs those that keep the driver working, and the checks of all."""
    # A lab may well have a role of its own that is called `update`, so these two are always the bundled ones.
    roles = [bundled_role("old_kernels")]
    for role in target.play.roles:
        roles.append(replace(role, checks_only=role.name not in ("nouveau", "driver")))
    roles.append(bundled_role("update"))
    play = replace(target.play, roles=_including_verify(roles, target.inventory))
    return replace(target, play=play, is_update=True)


def with_verify_role(target: Target) -> Target:
    """Return the target as `verify` would have it: with only the checks of its roles, and with the `verify` role."""
    roles = _including_verify(target.play.roles, target.inventory)
    checks = tuple(replace(role, checks_only=True) for role in roles)
    return replace(target, play=replace(target.play, roles=checks))
