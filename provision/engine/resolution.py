"""The stack that has been chosen for a host. This module brings the resolver, which is slow to import."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from provision.engine.host import Host
from provision.model.errors import InputError
from provision.model.lock import LockedResolution
from provision.model.settings import Settings
from provision.model.stack import Stack
from provision.stack.nvidia.packaging import has_kernel_left_its_module
from provision.stack.resolve import resolve
from provision.tasks.provision_variable.view import StackView


@dataclass(frozen=True)
class Resolution:
    stack: Stack
    view: StackView  # the stack as roles see it
    locked: LockedResolution | None  # what of the host's entry in the lock still holds
    may_update_driver: bool
    foreign_envs: dict[str, InputError]  # by folder, the error for a plan that would change somebody else's env
    warnings: tuple[str, ...]
    pending: tuple[str, ...]
    lock_warnings: tuple[str, ...] = ()  # these end when the lock has been written
    unsolved_envs: tuple[str, ...] = ()  # only once pip has run is it known what these hold
    asked: Settings | None = None  # the inventory's, with what the repositories add

    def on(self, host: Host) -> Host:
        """Return the host with its repositories read as they were for this resolution, at the same commits."""
        settings = host.target.settings
        for spec in self.asked.present_envs if self.asked else ():
            if spec.repo:
                settings = settings.with_env(spec)
        return replace(host, target=replace(host.target, settings=settings))

    def add_to_report(self, host: Host) -> None:
        host.report.stack = self.stack
        host.report.warnings += [*self.warnings, *self.lock_warnings]
        host.report.notes += self.stack.notes
        host.report.pending += self.pending


def _notes_on_accounts(host: Host) -> tuple[list[str], list[str]]:
    """Return the warnings about the accounts that get the stack, and the work that they leave pending."""
    warnings = []
    pending = []
    for name in dict.fromkeys(host.target.settings.accounts(host.facts.login)):
        account = host.facts.accounts.get(name)
        if account is None:
            pending.append(f"the account {name} does not exist; make it, then apply again")
        elif not account.home_exists:
            pending.append(f"the home of {name} does not exist; make it, then apply again")
        elif not account.shell.endswith(("bash", "zsh")):
            warnings.append(f"{name}'s shell is {account.shell}; the exports reach bash and zsh alone")
    return warnings, pending


def resolve_stack(
    host: Host,
    replaced_packages: Callable[[], list[str]],
    locked: LockedResolution | None = None,
    is_lock_strict: bool = False,
    solved: Stack | None = None,
) -> Resolution:
    """Choose the host's stack, unless a lock has chosen it, or it has been `solved`.

    `replaced_packages` returns the packages that the host had before an unfinished apply changed or removed them.
    """
    settings = host.target.settings
    tables = host.target.tables
    stack = locked.stack if locked else solved or resolve(settings, host.facts, tables)

    # `apply` too may update the driver, where a kernel has come that only a newer release has a signed module for.
    may_update_driver = host.target.is_update or (has_kernel_left_its_module(host.facts) and not is_lock_strict)
    view = StackView(settings, host.facts, stack, tables, locked, may_update_driver, replaced_packages)
    account_warnings, pending = _notes_on_accounts(host)
    account_warnings += view.accounts.warnings()
    pending += view.letting_go.pending()
    warnings = (*stack.warnings, *account_warnings, *view.name_clashes(), *view.letting_go.warnings())
    return Resolution(stack, view, locked, may_update_driver, view.foreign_envs(), warnings, tuple(pending))
