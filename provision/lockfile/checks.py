"""What `verify` takes from a lock: which packages an env is meant to have."""

from dataclasses import replace

from provision.engine.host import Host
from provision.lockfile.file import LockFile
from provision.model.facts import InstalledEnv
from provision.model.lock import HostLock
from provision.model.settings import EnvSpec
from provision.model.versions import Version
from provision.stack.envs.conda_homes import installed_env
from provision.stack.frameworks.installed import installed_build


def _python_series(env: InstalledEnv) -> str:
    return Version(env.python or "").series(2)


def _have_same_builds(spec: EnvSpec, locked: InstalledEnv, installed: InstalledEnv) -> bool:
    """Return whether the two envs have the same Python, and the same build of each framework in the spec."""
    if _python_series(locked) != _python_series(installed):
        return False
    for framework in spec.frameworks:
        if installed_build(framework, locked) != installed_build(framework, installed):
            return False
    return True


def envs_still_as_locked(host: Host, lock_file: LockFile | None) -> HostLock | None:
    """Return the host's entry, cut down to the envs whose Python and frameworks the host still has.

    The rest is left out, since a host may work with other versions too.
    """
    entry = lock_file.hosts.get(host.name) if lock_file else None
    if entry is None:
        return None
    settings = host.target.settings
    names = []
    for spec in settings.present_envs:
        locked = entry.env(spec.name)
        installed = installed_env(settings, host.facts, spec)
        if locked and installed and _have_same_builds(spec, locked.installed, installed):
            names.append(spec.name)
    envs = tuple(env for env in entry.envs if env.name in names)
    return replace(entry, driver=None, toolkits=(), envs=envs)
