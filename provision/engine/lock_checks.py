"""What `verify` takes from a lock: which packages an env is meant to have."""

from dataclasses import replace

from provision.engine.host import Host
from provision.engine.lock_file import LockFile
from provision.model.facts import InstalledEnv
from provision.model.lock import HostLock
from provision.model.settings import EnvWish
from provision.model.versions import cut
from provision.stack.candidates import installed_build
from provision.stack.conda_homes import installed_env


def _builds(wish: EnvWish, env: InstalledEnv) -> list[object]:
    return [cut(env.python or "", 2), *(installed_build(framework, env) for framework in wish.frameworks)]


def envs_still_as_locked(host: Host, lock_file: LockFile | None) -> HostLock | None:
    """Return the lock's envs whose Python and frameworks the host has. A host may work with other versions too."""
    lock = lock_file.hosts.get(host.target.name) if lock_file else None
    if lock is None:
        return None
    settings, names = host.target.settings, []
    for wish in settings.present_envs:
        locked, installed = lock.env(wish.name), installed_env(settings, host.facts, wish)
        if locked and installed and _builds(wish, locked.installed) == _builds(wish, installed):
            names.append(wish.name)
    return replace(lock, driver=None, toolkits=(), envs=tuple(env for env in lock.envs if env.name in names))
