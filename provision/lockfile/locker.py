"""Works out a host's next entry in the lock, after an apply and for `provision lock`."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from provision.engine.desired_state import desired_state
from provision.engine.fleet import Fleet
from provision.engine.host import Host
from provision.engine.resolution import Resolution
from provision.lockfile.file import LockFile
from provision.lockfile.host_record import Recorded, file_digests, record_host
from provision.lockfile.resolution import blank_lock, resolve_with_lock
from provision.lockfile.resolve_host import following_renames, resolve_host, with_repositories
from provision.lockfile.solve import (
    SYSTEM_PARTS,
    facts_without,
    solve_envs,
    solve_system,
    with_trial_checkouts,
    with_trial_envs,
)
from provision.model.lock import HostLock, LockedEnv, LockedResolution
from provision.model.settings import AUTO, Settings
from provision.model.stack import Stack


def parts_of(settings: Settings) -> list[str]:
    """Return the names that `lock --update --only` takes."""
    return [*SYSTEM_PARTS, *(env.name for env in settings.present_envs)]


def _resolve_with(host: Host, entry: HostLock) -> LockedResolution:
    return resolve_with_lock(host.target.settings, host.facts, host.target.tables, entry)


def _ready_to_save(host: Host, resolution: Resolution, entry: HostLock) -> HostLock:
    """Return the parts of the entry that match the inventory, with the envs in order and the files' digests."""
    locked = _resolve_with(host, entry)
    envs = sorted(locked.in_force.envs, key=lambda env: env.name)
    files = file_digests(host, resolution.view, locked.stack, entry.files)
    return replace(locked.in_force, envs=tuple(envs), files=files)


def after_apply(host: Host, applied: Resolution, previous: HostLock | None) -> Recorded:
    """Return the host's new entry.

    The parts that the apply took from the lock stay as they are, so that packages added by hand are not recorded.
    """
    followed = applied.locked.in_force if applied.locked else blank_lock(host.facts, host.target.tables)
    host.announce("recording the versions")
    host = applied.on(host.with_fresh_facts())
    resolution = resolve_host(host, previous)
    found = record_host(host, resolution.view, previous, skipped_envs=[env.name for env in followed.envs])
    return Recorded(_ready_to_save(host, resolution, followed.over(found.lock)), found.left_out)


def _without_parts(entry: HostLock, parts: Collection[str]) -> HostLock:
    if not parts:
        return entry
    if "driver" in parts:
        entry = replace(entry, driver=None)
    if "cuda" in parts:
        entry = replace(entry, toolkits=())
    if "cudnn" in parts:
        entry = replace(entry, toolkits=tuple(replace(toolkit, cudnn=None) for toolkit in entry.toolkits))
    return replace(entry, envs=tuple(env for env in entry.envs if env.name not in parts), files={})


def _starting_entry(host: Host, installed: HostLock, previous: HostLock | None, updating: Collection[str]) -> HostLock:
    """Return what needs no solving: what the host has, and then what the previous entry has, of all but `updating`."""
    installed = _without_parts(installed, updating)
    entry = _resolve_with(host, installed).in_force
    earlier = _without_parts(previous, updating) if previous else entry
    entry = entry.over(_resolve_with(host, earlier).in_force)
    # An env that no longer matches the inventory still gives the versions to start from.
    with_earlier_envs = entry.over(replace(entry, envs=earlier.envs))
    return with_earlier_envs.over(replace(entry, envs=installed.envs))


def _host_for_solving(host: Host, updating: Collection[str]) -> Host:
    """Return the host as if it had no envs, and none of the parts that are being updated."""
    settings = host.target.settings
    driver = host.facts.driver
    has_ubuntus_driver = driver is not None and driver.source == "distro"
    if "driver" in updating and has_ubuntus_driver and settings.driver.source == AUTO:
        # The driver is about to be hidden from the resolver, which must still keep to its source.
        settings = replace(settings, driver=replace(settings.driver, source="distro"))
    host = replace(host, target=replace(host.target, settings=with_trial_checkouts(settings, host.facts)))
    return replace(host, facts=with_trial_envs(facts_without(host.facts, updating)))


def _lacks_packages(entry: HostLock, stack: Stack) -> bool:
    """Return whether the stack has a driver, toolkit or cuDNN of which the entry does not have the exact packages."""
    has_driver = entry.driver and entry.driver.packages
    if stack.driver and stack.driver.managed and not has_driver:
        return True
    for toolkit in stack.toolkits:
        if not toolkit.managed:
            continue
        locked = entry.toolkit(toolkit.version)
        if not locked or not locked.packages:
            return True
        if toolkit.cudnn and not locked.cudnn:
            return True
    return False


def _completed_by_solvers(host: Host, start: HostLock) -> HostLock:
    resolution = resolve_host(host, start, may_solve=True)
    desired = desired_state(host, resolution)
    assert resolution.locked
    entry = resolution.locked.in_force
    if _lacks_packages(entry, resolution.stack):
        entry = entry.over(solve_system(host, desired, resolution.stack))
    missing_envs = [env.name for env in host.target.settings.present_envs if not entry.env(env.name)]
    solved_envs = solve_envs(host, desired, resolution.view, missing_envs, start)
    return _ready_to_save(host, resolution, replace(entry, envs=(*entry.envs, *solved_envs)))


def _read_installed(
    host: Host, previous: HostLock | None, skipped_envs: Collection[str]
) -> tuple[Resolution, Recorded]:
    """Return the resolution of the inventory alone, without the lock, and a record of what the host has."""
    resolution = resolve_host(host, None)
    desired_state(host, resolution)  # this checks the roles, and tells the network their sources
    host.announce("reading what is installed")
    return resolution, record_host(host, resolution.view, previous, skipped_envs)


def relock(host: Host, previous: HostLock | None, updating: Collection[str]) -> Recorded:
    """Return the host's new entry.

    Each part comes from the host if that has it, or else from the previous entry, or else from the solvers.
    The parts in `updating` always come from the solvers.
    """
    host = with_repositories(host, previous, list(updating))
    previous, _renames = following_renames(host, previous)
    _resolution, found = _read_installed(host, previous, skipped_envs=updating)
    start = _starting_entry(host, found.lock, previous, updating)
    return Recorded(_completed_by_solvers(_host_for_solving(host, updating), start), found.left_out)


def _has_same_packages(one: LockedEnv | None, other: LockedEnv | None) -> bool:
    return one is not None and other is not None and one.installed == other.installed


def record_as_found(host: Host, previous: HostLock | None, skipped_envs: Collection[str]) -> Recorded:
    """Return an entry with what the host has, and the previous entry's for what it lacks. Nothing is solved."""
    host = with_repositories(host.with_fresh_facts(), previous)
    previous, _renames = following_renames(host, previous)
    resolution, found = _read_installed(host, previous, skipped_envs)
    start = _starting_entry(host, found.lock, previous, ())
    if previous:
        start = replace(start, files=previous.files | start.files)
    entry = _ready_to_save(host, resolution, start)

    # An env that no longer matches the inventory keeps its versions, which a rebuild starts from.
    declared = [spec.name for spec in host.target.settings.present_envs]
    unmatched = [env for env in start.envs if env.name in declared and not entry.env(env.name)]
    left_out = []
    for name in dict.fromkeys(env.name for env in found.lock.envs):
        if not _has_same_packages(entry.env(name), found.lock.env(name)):
            left_out.append(f"the env {name} differs from what the inventory asks for, so its lock stays as it was")
    return Recorded(replace(entry, envs=(*entry.envs, *unmatched)), left_out)


def _kind_of_host(entry: HostLock) -> dict[str, str]:
    return {"system": entry.system, "gpus": ", ".join(entry.gpus) or "none"}


def moves_between(previous: HostLock | None, entry: HostLock) -> dict[str, tuple[str | None, str | None]]:
    """Return the old and the new value of all that differs: the system, the GPUs, and each package's version."""
    before: dict[str, str] = {}
    after = entry.versions()
    if previous:
        before = _kind_of_host(previous) | previous.versions()
        after = _kind_of_host(entry) | after
    return {name: (before.get(name), after.get(name)) for name in before | after if before.get(name) != after.get(name)}


def lock_all(fleet: Fleet, lock: LockFile, update: bool, only: Sequence[str]) -> None:
    """Write an entry for each host. With `update`, choose anew for the parts in `only`, or else for all."""
    entries: dict[str, HostLock] = {}

    def lock_one(name: str) -> None:
        host = fleet.open(name, wants_root=True)
        previous = lock.hosts.get(name)
        updating: Sequence[str] = ()
        if update:
            updating = only or parts_of(host.target.settings)
        recorded = relock(host, previous, updating)
        entries[name] = recorded.lock
        host.report.locked = moves_between(previous, recorded.lock)
        host.report.warnings += [f"not locked: {text}" for text in recorded.left_out]

    fleet.each(fleet.targets, lock_one)
    lock.save(entries)
