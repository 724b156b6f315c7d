"""Finds an account's envs, and chooses those that `doctor` is to examine."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from provision.doctor.reading.checks import DeclaredChecks
from provision.doctor.reading.env import EnvExaminer
from provision.doctor.reading.pythons import Python, conda_envs_of, read_env, virtualenvs_in
from provision.doctor.reading.shell import Login
from provision.doctor.readings import EnvReading
from provision.engine.discovery import QUICK_SEARCH_SECONDS, find_venvs
from provision.engine.host import Host
from provision.model.facts import Account, Facts


@dataclass(frozen=True)
class Scope:
    """How much of a host is to be examined."""

    env_names: Sequence[str] = ()  # if there are any, no other env is examined
    only_declared: bool = False  # leave out the envs that the declared checks do not name
    starts_in_terminal: bool = False  # the account that logged in starts from the shell that started provision


class EnvFinder:
    def __init__(self, host: Host, facts: Facts, account: Account, declared: DeclaredChecks, scope: Scope) -> None:
        self.host = host
        self.facts = facts
        self.account = account
        self.declared = declared
        self.scope = scope
        self.session = host.session().as_account(account.name)

        settings = host.target.settings
        self._specs = [env for env in settings.present_envs if account.name in settings.users_of(env, facts.login)]

    def conda_envs(self, registered: Sequence[str]) -> list[Python]:
        """Return the envs that a search finds, and those of the inventory that lie where no search looks."""
        pythons = conda_envs_of(self.session, self.facts, self.account, registered)
        found = {python.prefix for python in pythons}
        for (account, prefix), its_checks in self.declared.in_envs.items():
            name = its_checks[0].conda_env
            if not name or account != self.account.name or prefix in found:
                continue
            if installed := read_env(self.session, prefix):
                pythons.append(Python(name, prefix, installed, prefix.rpartition("/envs/")[0]))
        return pythons

    def virtualenvs(self, login: Login) -> list[Python]:
        """Return the virtualenvs, each under its name in the inventory, or else under its path."""
        account = self.account
        labels = {}
        if not self.scope.only_declared:
            found = find_venvs(self.host, [account.name], QUICK_SEARCH_SECONDS)
            labels = {folder: account.abbreviated(folder) for folder in found.folders[account.name]}
        for spec in self._specs:
            if spec.venv:
                labels[account.expanded(spec.venv)] = spec.name
        for given in self.scope.env_names:
            if given.startswith(("/", "~/")) and login.files([f"{given}/pyvenv.cfg"]):
                labels[account.expanded(given).rstrip("/")] = given
        return virtualenvs_in(self.session, labels)

    def _is_in_scope(self, python: Python) -> bool:
        if self.scope.only_declared:
            return (self.account.name, python.prefix) in self.declared.in_envs
        return not self.scope.env_names or python.label in self.scope.env_names

    def _examiner_of(self, python: Python, login: Login) -> EnvExaminer:
        its_checks = self.declared.in_envs.get((self.account.name, python.prefix), [])
        is_required = bool(its_checks) or python.installed.ours or python.label in self.scope.env_names
        specs = [spec for spec in self._specs if its_checks and spec.name == python.label]
        frameworks = tuple(framework.name for spec in specs for framework in spec.frameworks)
        reading = EnvReading(python.label, python.prefix, python.installed, python.conda, is_required, frameworks)
        return EnvExaminer(self.session, login, python, its_checks, reading)

    def examiners_of(self, pythons: Sequence[Python], login: Login) -> list[EnvExaminer]:
        return [self._examiner_of(python, login) for python in pythons if self._is_in_scope(python)]

    def missing(self, present: Collection[str]) -> dict[str, bool]:
        """Return the envs that are asked for and are not there, each with whether the inventory has it."""
        if self.scope.only_declared:
            return {}
        declared = [spec.name for spec in self._specs]
        wanted = self.scope.env_names or declared
        return {name: name in declared for name in wanted if name not in present}
