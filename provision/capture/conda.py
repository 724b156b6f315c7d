"""Finds the conda installation and the envs that an inventory can describe, over all of a host's accounts."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace

from provision.capture.description import Variables, describe_conda
from provision.capture.envs import channel_of, channel_url, describe_env, not_recorded
from provision.engine.host import Host
from provision.lockfile.env_record import EnvRecord, record_env
from provision.lockfile.pip_record import PipSources
from provision.model.facts import SHARED_CONDA, Account, Conda, Facts
from provision.model.secrets import without_credentials
from provision.model.settings import UNMANAGED, CondaSettings
from provision.stack.envs.conda_homes import candidate_prefixes, conda_of

_ENV_NAME = re.compile(r"\w[\w.+-]*")  # the names that an inventory can give


def has_conda(facts: Facts) -> bool:
    return bool(facts.shared_conda.envs) or any(account.condas for account in facts.accounts.values())


def describe_main_conda(facts: Facts, notes: list[str]) -> Variables:
    """Return the `conda` variable for the installation with the most envs. An inventory has one for all accounts."""
    if not has_conda(facts):
        return {"conda": UNMANAGED}
    owners = [account for account in facts.accounts.values() if account.condas]
    if not owners:
        return {}

    def largest_conda(account: Account) -> Conda:
        return max(account.condas, key=lambda conda: len(conda.envs))

    owner = max(owners, key=lambda account: len(largest_conda(account).envs))
    return describe_conda(largest_conda(owner), owner.home, len(owners) == 1, notes)


def _conda_in_use(settings: CondaSettings, account: Account) -> Conda | None:
    """Return the account's installation that an apply with these settings would use, if it has that one."""
    prefixes = [prefix.replace("~", account.home) for prefix in candidate_prefixes(settings, account.name)]
    candidates = [conda for conda in account.condas if conda.prefix in prefixes]
    candidates.sort(key=lambda conda: prefixes.index(conda.prefix))
    conda = conda_of(settings, replace(account, condas=tuple(candidates)))
    return conda if conda in candidates else None


def _envs_out_of_reach(account: Account, conda_in_use: Conda | None, registered: Sequence[str]) -> list[str]:
    """Return the folders of the account's envs that an inventory cannot name."""
    folders = set(registered)
    for conda in account.condas:
        folders.update(f"{conda.envs_folder}/{name}" for name in conda.envs)
    folders -= {conda.prefix for conda in (*account.condas, SHARED_CONDA)}  # these are the base envs
    in_reach = [SHARED_CONDA.envs_folder]
    if conda_in_use:
        in_reach.append(conda_in_use.envs_folder)
    return [folder for folder in sorted(folders) if posixpath.dirname(folder) not in in_reach]


def _mirrored_channels(record: EnvRecord) -> dict[str, str]:
    """Return the address that each channel's packages came from, where that is not the official one."""
    channels = {}
    for package in record.found["conda"]:
        if package["name"] not in record.locked.conda:
            continue
        url = without_credentials(package["url"])
        official_url = record.locked.conda[package["name"]]["url"]
        if channel_url(url) == channel_url(official_url):
            continue
        name = channel_of(official_url)
        if name != "defaults" or "/pkgs/main/" in url:  # `defaults` is several channels, and `main` stands for them
            channels[name] = channel_url(url)
    return channels


class CapturedEnvs:
    """A host's envs. `read` fills in the attributes, and adds to the notes."""

    def __init__(self, host: Host, facts: Facts, notes: list[str]) -> None:
        self._host = host
        self._facts = facts
        self._notes = notes
        self._entries: dict[str, Variables] = {}
        self._users_by_env: dict[str, list[str]] = {}
        self._conda_users: list[str] = []

        self.channels: dict[str, str] = {}  # the addresses of mirrored channels, by name
        self.records: list[EnvRecord] = []

    def read(self, settings: CondaSettings, registered: dict[str, list[str]]) -> None:
        """Read the envs that the settings reach. `registered` has the envs that conda lists for each account."""
        for account in self._facts.accounts.values():
            self._read_account(settings, account, registered[account.name])
        if self._host.agent.is_root:
            for name in self._facts.shared_conda.envs:
                self._read_env("root", self._facts.shared_conda, name)

    def _read_account(self, settings: CondaSettings, account: Account, registered: Sequence[str]) -> None:
        conda = _conda_in_use(settings, account)
        if conda:
            if conda.envs or conda.envs_folder.startswith(conda.prefix):  # it has envs, or the installation is its own
                self._conda_users.append(account.name)
            for name in conda.envs:
                self._read_env(account.name, conda, name)
        reason = "an inventory has only the `envs` folder of one conda prefix for all"
        for folder in _envs_out_of_reach(account, conda, registered):
            self._notes.append(f"the env in {folder} is left out, since {reason}")

    def _read_env(self, account: str, conda: Conda, name: str) -> None:
        is_shared = conda.prefix == SHARED_CONDA.prefix
        label = f"the shared env {name}" if is_shared else f"{account}'s env {name}"
        if "python" not in conda.envs[name].conda or not _ENV_NAME.fullmatch(name):
            self._notes.append(f"{label} is left out, since it has no Python, or a name that an inventory cannot give")
            return

        self._host.announce(f"reading {label}")
        session = self._host.session().as_account(account)
        prefix = f"{conda.envs_folder}/{name}"
        record = record_env(session, self._facts, name, prefix, PipSources())
        entry = describe_env(record, label, self._notes)
        if is_shared:
            entry["shared"] = True
        if name in self._entries and self._entries[name] != entry:
            first_user = self._users_by_env[name][0]
            self._notes.append(f"{label} is left out, since it differs from {first_user}'s of that name")
            return

        self._notes += [f"{label}: {note}" for note in not_recorded(session, record, prefix)]
        self._entries.setdefault(name, entry)
        self._users_by_env.setdefault(name, []).append(account)
        self.channels.update(_mirrored_channels(record))
        self.records.append(record)

    def variables(self) -> Variables:
        """Return `gpu_users` and `envs`, each unless the default says the same."""
        variables: Variables = {}
        gpu_users = self._conda_users or [self._facts.login]
        if gpu_users != [self._facts.login]:
            variables["gpu_users"] = gpu_users

        envs = {}
        for name, entry in self._entries.items():
            envs[name] = dict(entry)
            if not entry.get("shared") and self._users_by_env[name] != gpu_users:
                envs[name]["users"] = self._users_by_env[name]
        if envs:
            variables["envs"] = envs
        return variables
