"""How `plan`, `apply`, `update` and `verify` follow the lock, and keep it in step with the host.

Most of the lock's code brings the resolver, which is slow to import. So it is imported where it is needed.
"""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from provision.engine.host import Host
from provision.engine.plan import Plan
from provision.lockfile.file import LockFile
from provision.model.errors import HostError, InputError, Problem
from provision.model.lock import HostLock

if TYPE_CHECKING:
    from provision.engine.resolution import Resolution

_LOCKED_SETTINGS = ("driver", "cuda", "cudnn", "conda", "envs", "gpu", "roles")


def _is_overridden(host: Host) -> bool:
    """Return whether `-e` has changed the stack. Such a stack goes only into a new entry of the lock."""
    return any(name in host.target.inventory.extra_vars for name in _LOCKED_SETTINGS)


def _differences(resolution: "Resolution", lock: LockFile) -> list[str]:
    """Return how the inventory differs from the lock. Raises an InputError where that must stop the run."""
    locked = resolution.locked
    if locked and locked.lost:
        hint = "`provision lock` keeps the rest and chooses anew for these; then apply"
        raise InputError(Problem(f"parts of {lock.name} cannot stay on this host", (), tuple(locked.lost), hint))
    if not lock.strict:
        return locked.stale if locked else []
    differences = locked.stale if locked else ["the host is not in it"]
    if differences:
        message = f"{lock.name} does not match the inventory"
        raise InputError(Problem(message, (), tuple(differences), "run `provision lock`"))
    return []


def resolve_under_lock(host: Host, lock: LockFile | None, refuses_differences: bool = True) -> "Resolution":
    """Resolve the host's stack, keeping to its entry in the lock where the inventory allows."""
    from provision.lockfile.resolve_host import resolve_host, with_hosts_driver

    may_solve = refuses_differences and not host.target.is_update and host.target.playbook.runs_any("conda_env", "pip")
    if lock is None:
        return resolve_host(host, None, may_solve=may_solve)
    entry = lock.hosts.get(host.name)
    if entry and host.target.is_update:
        entry = with_hosts_driver(host, entry)
    resolution = resolve_host(host, entry, lock.strict, may_solve)
    if host.target.is_update or not refuses_differences:
        return resolution
    differences = _differences(resolution, lock)
    if not differences:
        return resolution
    warning = f"{lock.name} is out of date: {'; '.join(differences)}"
    if not _is_overridden(host) and host.target.playbook.has_all_checks:
        warning += ". It is updated once an apply has verified"
    return replace(resolution, lock_warnings=(warning,))


def resolve_for_checks(host: Host, lock: LockFile | None) -> "Resolution":
    """Resolve the stack for `verify`, which takes from the lock only which packages an env is meant to have."""
    from provision.lockfile.checks import envs_still_as_locked
    from provision.lockfile.resolve_host import resolve_host, with_repositories

    host = with_repositories(host, lock.hosts.get(host.name) if lock else None)
    entry = envs_still_as_locked(host, lock) if host.target.settings.envs else None
    return resolve_host(host, entry)


def _moves_to_locked_versions(host: Host, entry: HostLock, plan: Plan) -> bool:
    if entry.driver and host.facts.driver and entry.driver.version != host.facts.driver.version:
        return True
    env_names = [env.name for env in entry.envs]
    versions = entry.versions()
    for change in plan.changes:
        if change.disruptive and change.env and posixpath.basename(change.env) in env_names:
            return True
        if any(move.before and move.after == versions.get(move.name, "") for move in change.packages):
            return True
    return False


def notes_on_drift(host: Host, resolution: "Resolution | None", plan: Plan) -> list[str]:
    if resolution and resolution.locked and _moves_to_locked_versions(host, resolution.locked.in_force, plan):
        warning = "the host has other versions than the lock, and gets the lock's"
        return [f"{warning}; `provision lock` records the host's instead"]
    return []


@contextmanager
def keeping_up_with_driver(host: Host, resolution: "Resolution | None", lock: LockFile | None) -> Iterator[None]:
    """Record a driver that the work inside updates, even if that work is then held back or fails."""
    try:
        yield
    finally:
        if lock and resolution and resolution.may_update_driver and host.report.changes:
            from provision.lockfile.driver import record_driver

            record_driver(host, lock)


def record_versions(host: Host, resolution: "Resolution", lock: LockFile) -> None:
    """Write the host's entry after a whole apply, unless the entry says all there is to say."""
    target = host.target
    report = host.report
    if lock.strict or target.is_update or report.pending or not target.playbook.has_all_checks:
        return
    if resolution.locked and (resolution.locked.is_whole or _is_overridden(host)):
        return

    from provision.lockfile.locker import after_apply

    try:
        recorded = after_apply(host, resolution, lock.hosts.get(host.name))
        lock.save({host.name: recorded.lock})
    except (HostError, InputError, OSError) as error:
        report.warnings.append(f"{lock.name} was not written ({error}); run `provision lock`")
        return
    report.warnings = [text for text in report.warnings if text not in resolution.lock_warnings]
    report.warnings += [f"not locked: {text}" for text in recorded.left_out]
    report.notes.append(f"the host's versions were recorded in {lock.name}")
