"""Keeping the lock in step with a driver that has been updated. Otherwise the next `apply` would undo the update."""

from dataclasses import replace

from provision.engine.host import Host
from provision.engine.lock_file import LockFile
from provision.engine.lock_record import record_system
from provision.facts.gather import gather
from provision.model.errors import HostError, InputError
from provision.model.lock import HostLock
from provision.model.versions import major
from provision.stack.locking import has_locked_driver


def with_hosts_driver(host: Host, lock: HostLock) -> HostLock:
    """An update starts from the driver that the host has, even if the lock has another release of its branch."""
    installed = host.facts.driver
    if not lock.driver or not installed or major(installed.version) != major(lock.driver.version):
        return lock
    return lock if has_locked_driver(host.facts, lock.driver) else replace(lock, driver=None)


def record_driver(host: Host, lock: LockFile) -> None:
    """This is done even if the run was held back or failed, as long as the new driver is whole."""
    entry = lock.hosts.get(host.report.name)
    if entry is None or entry.driver is None or "driver" in host.target.inventory.extra_vars:
        return
    try:
        facts = gather(host.agent, {})
        driver = facts.driver
        if driver is None or driver.unfinished or driver.source not in ("nvidia", "distro"):
            return
        if has_locked_driver(facts, entry.driver) and major(driver.version) == major(entry.driver.version):
            return
        recorded = record_system(host, facts.packages, driver, {}).driver
        lock.save({host.report.name: replace(entry, driver=recorded)})
        host.report.warnings.append(f"{lock.name} now has driver {driver.version}")
    except (HostError, InputError, OSError) as error:
        host.report.warnings.append(f"{lock.name} may have the old driver ({error}); run `provision lock`")
