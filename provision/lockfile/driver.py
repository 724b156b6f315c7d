"""Keeps the lock in step with a driver that has been updated. Otherwise the next `apply` would undo the update."""

from dataclasses import replace

from provision.engine.host import Host
from provision.facts.gather import gather
from provision.lockfile.file import LockFile
from provision.lockfile.resolution import has_locked_driver
from provision.lockfile.system_record import driver_from_apt, record_system
from provision.model.errors import HostError, InputError
from provision.model.lock import LockedDriver
from provision.model.versions import Version


def _updated_driver(host: Host, locked: LockedDriver) -> LockedDriver | None:
    """Return the host's driver, if it is completely installed and is not the locked one."""
    facts = gather(host.agent, {})
    driver = driver_from_apt(facts)
    if driver is None or driver.unfinished:
        return None
    if has_locked_driver(facts, locked) and Version(driver.version).major == Version(locked.version).major:
        return None
    return record_system(host, facts.packages, driver, {}).driver


def record_driver(host: Host, lock: LockFile) -> None:
    """Write the host's new driver into its entry. This is done even if the run was held back or failed."""
    entry = lock.hosts.get(host.report.name)
    if entry is None or entry.driver is None or "driver" in host.target.inventory.extra_vars:
        return
    try:
        driver = _updated_driver(host, entry.driver)
        if driver:
            lock.save({host.report.name: replace(entry, driver=driver)})
            host.report.warnings.append(f"{lock.name} now has driver {driver.version}")
    except (HostError, InputError, OSError) as error:
        host.report.warnings.append(f"{lock.name} may have the old driver ({error}); run `provision lock`")
