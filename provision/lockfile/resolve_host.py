"""Resolves a connected host's stack under its entry in a lock."""

from dataclasses import replace
from functools import partial

from provision.engine.host import Host
from provision.engine.resolution import Resolution, resolve_stack
from provision.lockfile.resolution import has_locked_driver, resolve_with_lock
from provision.model.lock import HostLock
from provision.model.versions import Version
from provision.rollback.unfinished import packages_replaced_by_unfinished_run


def resolve_host(host: Host, entry: HostLock | None, is_strict: bool = False) -> Resolution:
    locked = None
    if entry:
        locked = resolve_with_lock(host.target.settings, host.facts, host.target.tables, entry)
    host.network.expected = dict(entry.files) if entry else {}
    return resolve_stack(host, partial(packages_replaced_by_unfinished_run, host), locked, is_strict)


def with_hosts_driver(host: Host, entry: HostLock) -> HostLock:
    """An update starts from the driver that the host has, even if the lock has another release of its branch."""
    installed = host.facts.driver
    if not entry.driver or not installed or has_locked_driver(host.facts, entry.driver):
        return entry
    if Version(installed.version).major != Version(entry.driver.version).major:
        return entry
    return replace(entry, driver=None)
