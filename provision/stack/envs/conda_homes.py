"""Where each account's conda is, or will go."""

from provision.model.facts import Account, Conda, Facts, InstalledEnv
from provision.model.settings import AUTO, UNMANAGED, CondaSettings, EnvSpec, Settings

LOCAL_DISK = "/opt/conda-users"  # for the accounts whose homes are on the network
FOLDERS = {"miniforge": "miniforge3", "miniconda": "miniconda3", "anaconda": "anaconda3"}


def candidate_prefixes(settings: CondaSettings, account: str) -> list[str]:
    """Return the folders in which to look for the account's conda, the preferred one first."""
    if settings.prefix:
        return [settings.prefix]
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
    if settings.distribution == UNMANAGED:
        return None

    folder = FOLDERS["miniforge" if settings.distribution == AUTO else settings.distribution]
    parent = f"{LOCAL_DISK}/{account.name}" if avoids_home else "~"
    prefix = settings.prefix or f"{parent}/{folder}"
    if prefix.startswith("~"):
        prefix = account.home.rstrip("/") + prefix.removeprefix("~")
    return Conda(prefix, f"{prefix}/envs")


def installed_env(settings: Settings, facts: Facts, env: EnvSpec) -> InstalledEnv | None:
    """Return the installed copy of this env from the first account that has one. The others get the same versions."""
    if env.shared:
        return facts.shared_conda.envs.get(env.name)
    for name in settings.users_of(env, facts.login):
        if name not in facts.accounts:
            continue
        conda = conda_of(settings.conda, facts.accounts[name])
        if conda and env.name in conda.envs:
            return conda.envs[env.name]
    return None
