"""Where each account's conda is, or will go."""

from provision.model.facts import Account, Conda, Facts, InstalledEnv
from provision.model.settings import AUTO, UNMANAGED, CondaWish, EnvWish, Settings

LOCAL_DISK = "/opt/conda-users"
FOLDERS = {"miniforge": "miniforge3", "miniconda": "miniconda3", "anaconda": "anaconda3"}


def candidate_prefixes(wish: CondaWish, account: str) -> list[str]:
    if wish.prefix:
        return [wish.prefix]
    folders = [FOLDERS[wish.distribution]] if wish.distribution in FOLDERS else list(FOLDERS.values())
    own = [f"{parent}/{folder}" for parent in (f"{LOCAL_DISK}/{account}", "~") for folder in folders]
    return own + ["/opt/conda"] * (wish.distribution == UNMANAGED)


def conda_of(wish: CondaWish, account: Account) -> Conda | None:
    """The account's conda. None where it has none and is to get none."""
    shared_home = account.home_is_remote and not wish.prefix and wish.distribution != UNMANAGED
    # One in a network home may belong to another host, with another GPU.
    usable = [conda for conda in account.condas if not (shared_home and conda.prefix.startswith(account.home))]
    if usable or wish.distribution == UNMANAGED:
        return next(iter(usable), None)
    folder = FOLDERS["miniforge" if wish.distribution == AUTO else wish.distribution]
    prefix = wish.prefix or (f"{LOCAL_DISK}/{account.name}/{folder}" if shared_home else f"~/{folder}")
    prefix = prefix.replace("~", account.home.rstrip("/"), 1) if prefix.startswith("~") else prefix
    return Conda(prefix, f"{prefix}/envs")


def installed_env(settings: Settings, facts: Facts, env: EnvWish) -> InstalledEnv | None:
    """The env as the first of its users that has it has it; the others get the same versions."""
    if env.shared:
        return facts.shared_conda.envs.get(env.name)
    accounts = [facts.accounts[name] for name in settings.users_of(env, facts.login) if name in facts.accounts]
    condas = filter(None, (conda_of(settings.conda, account) for account in accounts))
    return next((conda.envs[env.name] for conda in condas if env.name in conda.envs), None)
