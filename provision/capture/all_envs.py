"""Finds the conda envs and virtualenvs that an inventory can describe, over all of a host's accounts."""

import glob
import itertools
import posixpath
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from provision import remote
from provision.capture.env_extras import env_variables, note_files_in_conda, note_files_in_env
from provision.capture.envs import channel_of, channel_url, describe_env, not_recorded
from provision.capture.findings import Findings, Variables
from provision.engine.host import Host
from provision.facts.files import FileInfo, joined_text
from provision.inventory.settings.envs import VENV_PATH, is_env_name
from provision.lockfile.env_record import EnvRecord, record_env
from provision.lockfile.pip_record import PipSources
from provision.model.facts import SHARED_CONDA, Account, Conda, Facts
from provision.model.secrets import without_credentials
from provision.model.settings import CondaSettings, EnvSpec
from provision.stack.envs.conda_homes import (
    candidate_prefixes,
    conda_of,
    copies_of,
    prefix_for_all,
)

_SEES_THE_SYSTEM = re.compile(r"(?mi)^include-system-site-packages *= *true")
_ROOTS_FOLDERS = ("/", "/home", "/media", "/mnt", "/opt", "/srv", "/usr/local")  # a fresh Ubuntu has them already
_CACHES_IN_HOME = ("~/.conda/pkgs", "~/.conda/environments.txt", "~/.conda/envs/.conda_envs_dir_test")


def _conda_in_use(settings: CondaSettings, account: Account) -> Conda | None:
    """Return the account's installation that an apply with these settings would use, if it has that one."""
    prefixes = [prefix.replace("~", account.home) for prefix in candidate_prefixes(settings, account.name)]
    candidates = [conda for conda in account.condas if conda.prefix in prefixes]
    candidates.sort(key=lambda conda: prefixes.index(conda.prefix))
    conda = conda_of(settings, replace(account, condas=tuple(candidates)))
    return conda if conda in candidates else None


def _envs_out_of_reach(account: Account, in_reach: Collection[str], registered: Sequence[str]) -> list[str]:
    """Return the folders of the account's envs that are in none of the folders that an inventory can name."""
    folders = set(registered)
    for conda in account.condas:
        folders.update(f"{conda.envs_folder}/{name}" for name in conda.envs)
    folders -= {conda.prefix for conda in (*account.condas, SHARED_CONDA)}  # these are the base envs
    left_out = [folder for folder in sorted(folders) if posixpath.dirname(folder) not in in_reach]
    return [folder for folder in left_out if "/provision/python/" not in folder]  # a virtualenv brings its Python back


def _name_for_venv(folder: str) -> str:
    """Return `paper` for ~/venvs/paper, and for ~/paper/.venv too."""
    parent, name = posixpath.split(folder)
    if name.lstrip(".") in ("venv", "env", "virtualenv") and parent not in ("~", "/"):
        name = posixpath.basename(parent)
    name = re.sub(r"[^\w.+-]+", "-", name, flags=re.ASCII).strip(".+-")
    return name if is_env_name(name) else "venv"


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
    """A host's envs. The `read` methods fill in the attributes, and add to the findings."""

    def __init__(self, host: Host, facts: Facts, findings: Findings) -> None:
        self._host = host
        self.facts = facts
        self._findings = findings
        self._notes = findings.notes
        self._entries: dict[str, Variables] = {}
        self._users_by_env: dict[str, list[str]] = {}
        self._conda_users: list[str] = []
        self._noted_condas: set[str] = set()

        self.channels: dict[str, str] = {}  # the addresses of mirrored channels, by name
        self.records: list[EnvRecord] = []

    def read_conda_envs(self, settings: CondaSettings, registered: dict[str, list[str]]) -> None:
        """Read the envs that the settings reach. `registered` has the envs that conda lists for each account."""
        for account in self.facts.accounts.values():
            self._read_account(settings, account, registered[account.name])
        if not self._host.agent.is_root:
            return
        shared = self.facts.shared_conda
        for name in shared.envs:
            self._read_conda_env("root", shared, name)
        for prefix in self.facts.roots_condas:
            self._note_installation("root", prefix)
        if settings.shared and not self.facts.conda_for_all:
            where = "belongs to root, and each account's envs are in its ~/.conda/envs"
            self._notes.append(
                f"accounts can change the conda in {prefix_for_all(settings)}; after a rebuild it {where}"
            )

    def _note_installation(self, account: str, prefix: str) -> None:
        if prefix not in self._noted_condas:
            self._noted_condas.add(prefix)
            note_files_in_conda(self._host.session().as_account(account), prefix, self._findings)

    def _gets_conda(self, account: Account, conda: Conda) -> bool:
        """A new inventory names every account that has conda, while an update adds only those that have envs."""
        target = self._host.target
        is_new_inventory = not target.inventory.path.is_file()
        return is_new_inventory or bool(conda.envs) or account.name in target.settings.conda_users(self.facts.login)

    def _own_envs(self, settings: CondaSettings, account: Account, conda: Conda) -> list[str]:
        """Return the account's envs. Those in a folder that several can write to are their owners'."""
        if not settings.shared or not conda.envs_folder.startswith(conda.prefix):
            return list(conda.envs)
        found = self._host.session().call(remote.files.find, patterns=[f"{glob.escape(conda.envs_folder)}/*"])
        owners = {posixpath.basename(file.path): file.owner for file in FileInfo.all_of(found)}
        return [name for name in conda.envs if owners.get(name) == account.name]

    def _read_account(self, settings: CondaSettings, account: Account, registered: Sequence[str]) -> None:
        conda = _conda_in_use(settings, account)
        in_reach = [self.facts.shared_conda.envs_folder]
        if conda:
            in_reach.append(conda.envs_folder)
            is_its_own = conda.envs_folder.startswith(conda.prefix)
            if conda.envs or is_its_own or settings.shared:
                self._conda_users.append(account.name)
            if not settings.is_managed:
                self._notes.append(f"the conda in {conda.prefix} will not come back, since `conda` is `unmanaged`")
            elif is_its_own and conda.prefix not in self.facts.roots_condas and self._gets_conda(account, conda):
                self._note_installation(account.name, conda.prefix)
            for name in self._own_envs(settings, account, conda):
                self._read_conda_env(account.name, conda, name)
            self._findings.covered += [account.expanded(path) for path in _CACHES_IN_HOME]
        reason = "an inventory has only the `envs` folder of one conda prefix for all"
        for folder in _envs_out_of_reach(account, in_reach, registered):
            self._notes.append(f"the env in {folder} is left out, since {reason}")

    def _read_conda_env(self, account: str, conda: Conda, name: str) -> None:
        is_shared = conda is self.facts.shared_conda
        label = f"the shared env {name}" if is_shared else f"{account}'s env {name}"
        if "python" not in conda.envs[name].conda or not is_env_name(name):
            self._notes.append(f"{label} is left out, since it has no Python, or a name that an inventory cannot give")
            return
        self._read_env(account, f"{conda.envs_folder}/{name}", name, label, {"shared": True} if is_shared else {})

    def read_venvs(self, folders: Mapping[str, Sequence[str]]) -> None:
        """Read each account's virtualenvs. One that the inventory has keeps its name."""
        for owner, own_folders in folders.items():
            account = self.facts.accounts.get(owner) or Account(owner, "/root")
            for folder in own_folders:
                self._read_venv(account, folder)

    def _declared_at(self, account: str, prefix: str) -> EnvSpec | None:
        """Return the inventory's env of which this folder is the account's copy."""
        settings = self._host.target.settings
        for spec in settings.envs:
            if any(
                (copy.owner, copy.prefix) == (account, prefix) for copy in copies_of(settings, self._host.facts, spec)
            ):
                return spec
        return None

    def _is_taken(self, name: str) -> bool:
        return name in self._entries or any(spec.name == name for spec in self._host.target.settings.envs)

    def _name_of_venv(self, account: Account, folder: str) -> str:
        if declared := self._declared_at(account.name, folder):
            return declared.name
        name = _name_for_venv(account.abbreviated(folder))
        numbered = (f"{name}-{number}" for number in itertools.count(2))
        candidates = itertools.chain([name, f"{account.name}-{name}"], numbered)
        return next(candidate for candidate in candidates if not self._is_taken(candidate))

    def _read_venv(self, account: Account, folder: str) -> None:
        path = account.abbreviated(folder)
        label = f"{account.name}'s virtualenv {path}"
        session = self._host.session().as_account(account.name)
        listing = session.call(remote.envs.environment, prefix=folder)
        if not listing or listing["has_lost_its_python"] or not re.fullmatch(VENV_PATH, path):
            self._notes.append(f"{label} is left out, since its Python is gone, or an inventory cannot give its path")
            return
        if account.name != "root" and posixpath.dirname(folder) in _ROOTS_FOLDERS:
            self._notes.append(f"{label} is left out, since only root can make a folder there")
            return
        settings = session.call(remote.files.find, patterns=[f"{glob.escape(folder)}/pyvenv.cfg"], content=1 << 16)
        if _SEES_THE_SYSTEM.search(joined_text(settings)):
            self._notes.append(f"{label}: it also imports the system's packages, and a rebuilt one does not")
        self._findings.covered.append(account.expanded(EnvSpec.pythons_folder))
        self._read_env(account.name, folder, self._name_of_venv(account, folder), label, {"venv": path})

    def _read_env(self, account: str, prefix: str, name: str, label: str, first_keys: Variables) -> None:
        self._host.announce(f"reading {label}")
        session = self._host.session().as_account(account)
        record = record_env(session, self.facts, name, prefix, PipSources())
        entry = first_keys | describe_env(record, label, self._notes)
        declared = self._declared_at(account, prefix)
        if declared and declared.absent:
            return
        variables = env_variables(session, prefix, declared.variables if declared else {}, label, self._notes)
        if variables:
            entry["variables"] = variables
        if declared is None and self._is_taken(name) and not self._is_like_an_undeclared_one(name, entry):
            remedy = "`conda rename` lets it be recorded"
            self._notes.append(f"{label} is left out, since another env has that name in the inventory; {remedy}")
            return
        if declared:
            self._keep_common_variables(declared, label, variables)

        self._notes += [f"{label}: {note}" for note in not_recorded(session, record, prefix)]
        note_files_in_env(session, prefix, self._findings)
        self._entries.setdefault(name, entry)
        self._users_by_env.setdefault(name, []).append(account)
        self.channels.update(_mirrored_channels(record))
        self.records.append(record)

    def _is_like_an_undeclared_one(self, name: str, entry: Variables) -> bool:
        is_declared = any(spec.name == name for spec in self._host.target.settings.envs)
        return not is_declared and self._entries[name] == entry

    def _keep_common_variables(self, spec: EnvSpec, label: str, variables: dict[str, str]) -> None:
        """An env's entry gives all its users the same variables, so one that only some have set is just named."""
        common = self._entries[spec.name].get("variables", {}) if spec.name in self._entries else variables
        for name in sorted(common.keys() | variables.keys()):
            if name in spec.variables and variables.get(name, spec.variables[name]) != spec.variables[name]:
                self._notes.append(f"{label}: its variable {name} differs from the inventory's, which a rebuild gets")
            elif name not in spec.variables and common.get(name) != variables.get(name):
                self._notes.append(f"the env {spec.name}: {name} is left out, since not all its users have the same")
                common.pop(name, None)

    @property
    def gpu_users(self) -> list[str]:
        return self._conda_users or [self.facts.login]

    @property
    def users(self) -> set[str]:
        """Every account that the variables name."""
        return set(self.gpu_users).union(*self._users_by_env.values()) - {"root"}

    def variables(self) -> Variables:
        """Return `gpu_users` and `envs`, each unless the default says the same."""
        variables: Variables = {}
        if self.gpu_users != [self.facts.login]:
            variables["gpu_users"] = self.gpu_users

        envs = {}
        for name, entry in self._entries.items():
            envs[name] = dict(entry)
            # Several virtualenvs may have the same path, each in another home.
            if "venv" in entry or (not entry.get("shared") and self._users_by_env[name] != self.gpu_users):
                envs[name]["users"] = self._users_by_env[name]
        if envs:
            variables["envs"] = envs
        return variables
