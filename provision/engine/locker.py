"""A host's next entry in the lock."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from provision.engine.fleet import Fleet
from provision.engine.host import Host
from provision.engine.lock_record import file_digests, record_host
from provision.engine.lock_solve import SYSTEM_PARTS, forgetting, solve_envs, solve_system, with_trial_envs
from provision.model.lock import HostLock
from provision.model.settings import AUTO, Settings
from provision.model.stack import Stack
from provision.stack.locking import Honoured, blank_lock, honour


def _under(host: Host, lock: HostLock) -> Honoured:
    return honour(host.target.settings, host.facts, host.target.tables, lock)


def _finished(host: Host, lock: HostLock) -> HostLock:
    honoured = _under(host, lock)
    envs = sorted(honoured.in_force.envs, key=lambda env: env.name)
    return replace(honoured.in_force, envs=tuple(envs), files=file_digests(host, honoured.stack, lock.files))


def after_apply(host: Host) -> HostLock:
    """What held stays as it is, so that packages added by hand are not recorded unasked."""
    kept = host.honoured.in_force if host.honoured else blank_lock(host.facts, host.target.tables)
    host.announce("recording the versions")
    host.read_facts()
    host.expand(quietly=True)
    return _finished(host, kept.over(record_host(host, host.lock, [env.name for env in kept.envs])))


def _without(lock: HostLock, parts: Collection[str]) -> HostLock:
    toolkits = () if "cuda" in parts else lock.toolkits
    return replace(
        lock,
        driver=None if "driver" in parts else lock.driver,
        toolkits=tuple(replace(t, cudnn=None) if "cudnn" in parts else t for t in toolkits),
        envs=tuple(env for env in lock.envs if env.name not in parts),
        files={} if parts else lock.files,
    )


def _lacks_packages(lock: HostLock, stack: Stack) -> bool:
    if stack.driver and stack.driver.managed and not (lock.driver and lock.driver.packages):
        return True
    pairs = [(toolkit, lock.toolkit(toolkit.version)) for toolkit in stack.toolkits if toolkit.managed]
    return any(not (locked and locked.packages and (locked.cudnn or not toolkit.cudnn)) for toolkit, locked in pairs)


def relock(host: Host, previous: HostLock | None, updating: Collection[str]) -> HostLock:
    """Each part from the host if that has it, else from the previous entry, else from the solvers."""
    settings, facts = host.target.settings, host.facts
    host.expand(quietly=True)
    host.announce("reading what is installed")
    installed = _without(record_host(host, previous, updating), updating)
    lock = _under(host, installed).in_force
    earlier = _without(previous, updating) if previous else lock
    lock = lock.over(_under(host, earlier).in_force)
    # An env that no longer matches still gives the versions to start from.
    lock = lock.over(replace(lock, envs=earlier.envs)).over(replace(lock, envs=installed.envs))
    if "driver" in updating and facts.driver and facts.driver.source == "distro" and settings.driver.source == AUTO:
        host.target = replace(host.target, settings=replace(settings, driver=replace(settings.driver, source="distro")))
    host.facts, host.lock = with_trial_envs(forgetting(facts, updating)), lock
    host.expand(quietly=True)
    assert host.honoured
    kept, stack = host.honoured.in_force, host.honoured.stack
    if _lacks_packages(kept, stack):
        kept = kept.over(solve_system(host))
    missing = [env.name for env in settings.present_envs if not kept.env(env.name)]
    return _finished(host, replace(kept, envs=(*kept.envs, *solve_envs(host, missing, lock))))


def parts_of(settings: Settings) -> list[str]:
    return [*SYSTEM_PARTS, *(env.name for env in settings.present_envs)]


def lock_all(fleet: Fleet, update: bool, only: Sequence[str]) -> None:
    def work(name: str) -> None:
        assert lock
        host, previous = fleet.open(name), lock.hosts.get(name)
        entries[name] = relock(host, previous, (only or parts_of(host.target.settings)) if update else ())
        before, after = previous.versions() if previous else {}, entries[name].versions()
        host.report.locked = {
            key: (before.get(key), after.get(key)) for key in before | after if before.get(key) != after.get(key)
        }
        host.report.warnings += [f"not locked: {text}" for text in host.left_out]

    lock, entries = fleet.lock, dict[str, HostLock]()
    assert lock
    fleet.each(fleet.targets, work)
    lock.save(entries)
