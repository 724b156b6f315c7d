"""A host whose input is sound, and the forms of it that `update`, `status` and delegated tasks need."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from provision.inventory.ansible.login import read_login
from provision.inventory.ansible.tree import LOCALHOST_NAMES, Inventory
from provision.model.errors import Citation, HostError, Problem
from provision.model.settings import AUTO, UNMANAGED, CondaSettings, Login, Settings
from provision.model.values import NOWHERE
from provision.stack.tables import Tables
from provision.tasks.playbook import Playbook
from provision.tasks.tree import Role


@dataclass(frozen=True)
class Target:
    """A host whose input is sound."""

    name: str
    inventory: Inventory
    settings: Settings
    login: Login
    tables: Tables
    playbook: Playbook
    drain: Playbook
    resume: Playbook
    is_update: bool = False
    shows_private: bool = False
    warnings: tuple[Problem, ...] = ()  # about its input

    @property
    def playbooks(self) -> tuple[Playbook, Playbook, Playbook]:
        return self.playbook, self.drain, self.resume

    def with_only_roles(self, *roles: Role) -> "Target":
        """Return the target with these roles in place of its own, and with no drain or resume roles."""
        library = self.playbook.library
        nothing = Playbook.of_roles(library, ())
        return replace(self, playbook=Playbook.of_roles(library, roles), drain=nothing, resume=nothing)


def within_roles(settings: Settings) -> Settings:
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


def as_delegate(other: Target, name: str, login_of: Callable[[str], Login] | None) -> Target:
    """Return a target with no roles, for a host that only tasks are delegated to. `other` is any of the run's."""
    if name in LOCALHOST_NAMES:
        login = read_login(other.inventory, name, None, other.login.become_password)
    elif login_of:
        login = login_of(name)
    else:
        raise HostError(f"a task is delegated to {name}, and with --local no other host is logged in to")
    settings = within_roles(Settings(roles=(), mirror=other.settings.mirror))
    return replace(other.with_only_roles(), name=name, login=login, settings=settings, warnings=())


def _missing_verify_role(target: Target) -> list[Role]:
    playbook = target.playbook
    if target.inventory.playbook:  # one that sets up the stack has been given that role already
        return []
    if any(role.name == "verify" for role in playbook.roles):
        return []
    return [playbook.library.role(Citation(NOWHERE, "verify"))]


def for_update(target: Target) -> Target:
    """Of the host's roles, `update` runs those that keep the driver working, and the checks of all."""
    # A lab may well have a role of its own that is called `update`, so these two are always the bundled ones.
    library = target.playbook.library
    first, last = library.bundled("old_kernels"), library.bundled("update")
    running = [first, last]
    for role in target.playbook.roles:
        if role.name in ("nouveau", "driver") and (role.is_bundled or not target.inventory.playbook):
            running.append(role)
    playbook = target.playbook.with_roles_around([first], [last, *_missing_verify_role(target)])
    return replace(target, playbook=playbook.only_checks(except_of=running), is_update=True)


def with_verify_role(target: Target) -> Target:
    """Return the target as `verify` would have it: with only the checks of its roles, and with the `verify` role."""
    return replace(target, playbook=target.playbook.with_roles_around((), _missing_verify_role(target)).only_checks())
