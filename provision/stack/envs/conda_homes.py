"""Where each account's conda and each copy of an env is, or will go."""

from dataclasses import dataclass

from provision.model.facts import Account, Conda, Facts, InstalledEnv
from provision.model.settings import UNMANAGED, CondaSettings, EnvSpec, Settings

LOCAL_DISK = "/opt/conda-users"  # for the accounts whose homes are on the network
FOLDERS = {"miniforge": "miniforge3", "miniconda": "miniconda3", "anaconda": "anaconda3"}


@dataclass(frozen=True)
class Copy:
    """One installation of an env: an account's own, or the shared one."""

    spec: EnvSpec
    owner: str
    users: list[str]
    prefix: str
    installed: InstalledEnv | None
    conda: Conda | None  # only a virtualenv's owner may have none


def prefix_for_all(settings: CondaSettings) -> str | None:
    """Return the folder of the conda that all accounts share, if they do."""
    if not settings.shared:
        return None
    return settings.prefix or f"/opt/{FOLDERS[settings.product]}"


def candidate_prefixes(settings: CondaSettings, account: str) -> list[str]:
    """Return the folders in which to look for the account's conda, the preferred one first."""
    if named := prefix_for_all(settings) or settings.prefix:
        return [named]
    folders = [FOLDERS[settings.distribution]] if settings.distribution in FOLDERS else list(FOLDERS.values())
    prefixes = []
    for parent in (f"{LOCAL_DISK}/{account}", "~"):
        prefixes += [f"{parent}/{folder}" for folder in folders]
    if settings.distribution == UNMANAGED:
        prefixes.append("/opt/conda")
    return prefixes


def conda_of(settings: CondaSettings, account: Account) -> Conda | None:
    """Return the conda that the account has or will get, or None where it has none and is to get none."""
    # A conda in a network home may belong to another host, with another GPU.
    avoids_home = account.home_is_remote and not settings.prefix and settings.distribution != UNMANAGED
    for conda in account.condas:
        if not (avoids_home and conda.prefix.startswith(account.home)):
            return conda
    if not settings.is_managed:
        return None

    shared_prefix = prefix_for_all(settings)
    if shared_prefix and account.name != "root":
        return Conda(shared_prefix, account.expanded("~/.conda/envs"), account.envs_in_home)
    parent = f"{LOCAL_DISK}/{account.name}" if avoids_home else "~"
    prefix = account.expanded(shared_prefix or settings.prefix or f"{parent}/{FOLDERS[settings.product]}")
    return Conda(prefix, f"{prefix}/envs")


def _in_conda(spec: EnvSpec, owner: str, users: list[str], conda: Conda) -> Copy:
    return Copy(spec, owner, users, f"{conda.envs_folder}/{spec.name}", conda.envs.get(spec.name), conda)


def copies_of(settings: Settings, facts: Facts, spec: EnvSpec) -> list[Copy]:
    """Return the env's one shared copy, or a copy for each of its users who has a home and a place for it."""
    accounts = []
    for name in settings.users_of(spec, facts.login):
        if name in facts.accounts and facts.accounts[name].home_exists:
            accounts.append(facts.accounts[name])
    if spec.shared:
        return [_in_conda(spec, "root", [account.name for account in accounts], facts.shared_conda)]

    copies = []
    for account in accounts:
        conda = conda_of(settings.conda, account)
        if spec.venv:
            prefix = account.expanded(spec.venv)
            copies.append(Copy(spec, account.name, [account.name], prefix, account.venvs.get(prefix), conda))
        elif conda:
            copies.append(_in_conda(spec, account.name, [account.name], conda))
    return copies


def first_installed_copy(settings: Settings, facts: Facts, spec: EnvSpec) -> Copy | None:
    """Return the copy of the first account that has the env. The others get the same versions."""
    for copy in copies_of(settings, facts, spec):
        if copy.installed:
            return copy
    return None


def installed_env(settings: Settings, facts: Facts, spec: EnvSpec) -> InstalledEnv | None:
    copy = first_installed_copy(settings, facts, spec)
    return copy.installed if copy else None
