"""What to say where a host and its lock have parted."""

from provision.engine.host import Host
from provision.model.lock import HostLock


def notes_on_drift(host: Host) -> list[str]:
    lock = host.honoured.in_force if host.honoured else None
    locked_envs = [env.name for env in lock.envs] if lock else []
    moved = [c for c in host.report.changes if c.disruptive and c.env and c.env.rpartition("/")[2] in locked_envs]
    versions = lock.versions() if lock else {}
    moves = [m for c in host.report.changes for m in c.packages if m.before and m.after == versions.get(m.name, "")]
    driver = lock and lock.driver and host.facts.driver and lock.driver.version != host.facts.driver.version
    note = "the host has other versions than the lock, and gets the lock's; `provision lock` records the host's instead"
    return [note] * bool(moved or moves or driver)


def notes_after_rollback(host: Host, lock: HostLock, name: str) -> list[str]:
    has_driver = not lock.driver or (host.facts.driver and host.facts.driver.version == lock.driver.version)
    has_toolkits = all(toolkit.version in host.facts.toolkit_versions for toolkit in lock.toolkits)
    undid_envs = any(change.env for change in host.report.changes)
    note = f"{name} may have the versions that were undone; `provision lock` records the host's"
    return [] if has_driver and has_toolkits and not undid_envs else [note]
