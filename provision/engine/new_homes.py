"""Lets one run make an account, or mount its home, and then set that account up.

The stack is resolved before anything is changed, when nothing can be read in such a home. So the plan takes it to be
empty, and `NewHomes` looks once it is there.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import takewhile
from typing import TYPE_CHECKING

from provision.engine.consent import HeldBack
from provision.engine.desired_state import DesiredState
from provision.engine.hooks.base import Hook
from provision.engine.host import Host
from provision.model import fstab
from provision.model.facts import Account, Facts
from provision.model.paths import is_within
from provision.resources.accounts.user_task import User
from provision.resources.state import State
from provision.resources.system.mount_task import Mounted
from provision.stack.envs.conda_homes import conda_of, copies_of
from provision.tasks.steps import Step

if TYPE_CHECKING:
    from provision.engine.resolution import Resolution

_ROLES_THAT_WORK_IN_HOMES = ("shell", "conda", "frameworks")


def _early_steps(desired: DesiredState) -> list[Step]:
    return list(takewhile(lambda step: step.role not in _ROLES_THAT_WORK_IN_HOMES, desired.main.steps))


def _mounts_to_come(host: Host, steps: list[Step]) -> list[fstab.Entry]:
    mounts = [step.resource for step in steps if isinstance(step.resource, Mounted)]
    if not mounts:
        return []
    statuses = host.agent.ask_all([mount.status_read for mount in mounts])
    return [mount.entry for mount, status in zip(mounts, statuses, strict=True) if not status["mounted"]]


def _new_account(task: User, facts: Facts) -> Account:
    is_remote = any(is_within(task.new_home, folder.rstrip("/")) for folder in facts.network_mounts)
    shell = task.shell or task.new_shell or "/bin/sh"
    return Account(task.name, task.new_home, task.group or task.name, shell, home_is_remote=is_remote, is_foreseen=True)


def _after_mount(account: Account, mount: fstab.Entry) -> Account:
    if is_within(account.home, mount.path):
        emptied = Account(account.name, account.home, account.group, account.shell)
        return replace(emptied, home_is_remote=mount.is_on_network, is_foreseen=True)
    return account


def with_new_homes(host: Host, desired: DesiredState) -> Host | None:
    """Return the host with the accounts and homes that its first steps bring, or None if they bring none."""
    steps = _early_steps(desired)
    managed = host.target.settings.accounts(host.facts.login)
    accounts = dict(host.facts.accounts)
    for step in steps:
        task = step.resource
        if isinstance(task, User) and task.name in managed and task.name not in accounts:
            accounts[task.name] = _new_account(task, host.facts)
    for mount in _mounts_to_come(host, steps):
        accounts = {name: _after_mount(account, mount) for name, account in accounts.items()}
    if accounts == host.facts.accounts:
        return None
    return replace(host, facts=replace(host.facts, accounts=accounts))


class NewHomes(Hook):
    """Holds a run back if a new home or a new mount has brought envs that the plan knew nothing of."""

    def __init__(self, host: Host, desired: DesiredState, resolution: "Resolution") -> None:
        self.host = host
        self.view = resolution.view
        self._early_ids = {step.id for step in _early_steps(desired)}
        self._has_looked = False

    def _surprises(self, facts: Facts) -> Iterator[str]:
        settings = self.view.settings
        for name, foreseen in self.host.facts.accounts.items():
            account = facts.accounts.get(name)
            if not foreseen.is_foreseen:
                continue
            if account is None or not account.home_exists:
                yield f"{name} has no home at {foreseen.home}"
                continue
            planned, found = conda_of(settings.conda, foreseen), conda_of(settings.conda, account)
            if planned and found and planned.envs_folder != found.envs_folder:
                yield f"{name} has a conda in {found.prefix}"

        for spec in settings.present_envs:
            was_seen = {copy.prefix for copy in self.view.copies(spec) if copy.installed}
            for copy in copies_of(settings, facts, spec):
                if not copy.installed or copy.prefix in was_seen:
                    continue
                # A locked env gets the same packages whether or not it was seen.
                if not (copy.installed.ours or spec.adopt) or not self.view.lock.env(spec.name):
                    yield f"there is an env in {copy.prefix}"

    @contextmanager
    def around_step(self, step: Step, state: State) -> Iterator[None]:
        if not self._has_looked and step.id not in self._early_ids:
            self._has_looked = True
            for surprise in self._surprises(self.host.with_fresh_facts().facts):
                raise HeldBack(f"{surprise}, which the plan could not see; run it again")
        yield
