"""Resolves a connected host's stack under its entry in a lock, and solves the envs that need it.

The code that reads repositories and asks indexes is slow to import, and a converged host needs none of it.
"""

from dataclasses import replace
from functools import partial

from provision.engine.env_survey import broken_extensions, envs_to_solve, with_implied_frameworks
from provision.engine.host import Host
from provision.engine.resolution import Resolution, resolve_stack
from provision.lockfile.resolution import has_locked_driver, resolve_with_lock, stack_as_locked
from provision.model.errors import InputError
from provision.model.lock import HostLock
from provision.model.settings import Settings
from provision.model.versions import Version
from provision.rollback.unfinished import packages_replaced_by_unfinished_run
from provision.stack.envs.releases import is_newer_than_tables
from provision.stack.tables import NewRow


def with_repositories(host: Host, entry: HostLock | None, updating: list[str] | None = None) -> Host:
    """Return the host with what its envs' repositories ask for in its settings."""
    if not any(spec.repo and not spec.has_file for spec in host.target.settings.present_envs):
        return host
    from provision.engine.repositories import with_repositories_read

    return with_repositories_read(host, entry, updating or [])


def following_renames(host: Host, entry: HostLock | None) -> tuple[HostLock | None, list[str]]:
    """Return the entry with each renamed env under its new name, and a line for each."""
    if not any(spec.renamed_from for spec in host.target.settings.present_envs):
        return entry, []
    from provision.lockfile.renames import with_renamed_envs

    return with_renamed_envs(host, entry)


def _with(host: Host, settings: Settings, rows: list[NewRow]) -> Host:
    return replace(host, target=replace(host.target, settings=settings, tables=host.target.tables.with_rows(rows)))


def _from_tables(host: Host, entry: HostLock | None, is_strict: bool) -> Resolution:
    locked = None
    if entry:
        locked = resolve_with_lock(host.target.settings, host.facts, host.target.tables, entry)
    return resolve_stack(host, partial(packages_replaced_by_unfinished_run, host), locked, is_strict)


def _after_conflict(host: Host, entry: HostLock | None, is_strict: bool, error: InputError) -> tuple[Host, Resolution]:
    """Ask the indexes about a conflict. It may be over a release that is newer than the tables."""
    from provision.engine.solving import HostSolver

    settings = host.target.settings
    frameworks = [framework for spec in settings.present_envs for framework in spec.frameworks]
    if any(is_newer_than_tables(host.target.tables, framework) for framework in frameworks):
        host = _with(host, settings, HostSolver(host, settings, {}).rows_for_newer_releases())
        try:
            return host, _from_tables(host, entry, is_strict)
        except InputError as later_error:
            error = later_error
    raise InputError(*map(HostSolver(host, settings, {}).with_whole_hints, error.problems)) from None


def _solved(host: Host, resolution: Resolution, names: list[str], is_strict: bool) -> Resolution:
    from provision.engine.solving import HostSolver, require_toolkits

    locked = resolution.locked
    pinned = locked.settings if locked else host.target.settings
    # The lock's pins on an env that has changed give way to the solver, which still prefers the locked versions.
    for spec in host.target.settings.present_envs:
        if spec.name in names:
            pinned = pinned.with_env(spec)
    solved = HostSolver(host, pinned, locked.seeds if locked else {}).solve(names)
    warnings = [
        f"env {name} is left to pip, since it could not be solved ahead: {why}" for name, why in solved.unsolved.items()
    ]
    if not solved.envs:
        return replace(resolution, warnings=(*resolution.warnings, *warnings), unsolved_envs=tuple(names))

    settings = solved.settings(host.target.settings)
    stack = solved.stack(locked.settings if locked else settings, host.facts, host.target.tables)
    require_toolkits(settings, stack)
    if locked:
        locked = replace(locked, stack=stack_as_locked(stack, settings, host.facts, locked.in_force))
    host = _with(host, settings, solved.new_rows)
    resolution = resolve_stack(host, partial(packages_replaced_by_unfinished_run, host), locked, is_strict, stack)
    unsolved = [name for name in names if name not in solved.envs or solved.envs[name].solution.may_grow]
    return replace(resolution, warnings=(*resolution.warnings, *warnings), unsolved_envs=tuple(unsolved))


def _resolve_with_envs(host: Host, entry: HostLock | None, is_strict: bool, may_solve: bool) -> Resolution:
    host = _with(host, with_implied_frameworks(host, entry), [])
    try:
        resolution = _from_tables(host, entry, is_strict)
    except InputError as error:
        if not may_solve:
            raise
        host, resolution = _after_conflict(host, entry, is_strict, error)
    is_refused = resolution.locked is not None and bool(resolution.locked.lost)
    if not may_solve or is_refused:
        return resolution

    broken = broken_extensions(host, resolution.view)
    resolution.view.broken = broken
    if names := [spec.name for spec in envs_to_solve(resolution.view)]:
        resolution = _solved(host, resolution, names, is_strict)
        resolution.view.broken = broken
    return resolution


def resolve_host(host: Host, entry: HostLock | None, is_strict: bool = False, may_solve: bool = False) -> Resolution:
    """Return the host's stack. Only with `may_solve` are the indexes asked, and only about envs that lack something."""
    host.network.expected = dict(entry.files) if entry else {}
    if not host.target.settings.present_envs:
        return _from_tables(host, entry, is_strict)
    host = with_repositories(host, entry)
    entry, renames = following_renames(host, entry)
    resolution = _resolve_with_envs(host, entry, is_strict, may_solve)
    if resolution.locked:
        resolution.locked.stale.extend(renames)
    return replace(resolution, asked=host.target.settings)


def with_hosts_driver(host: Host, entry: HostLock) -> HostLock:
    """An update starts from the driver that the host has, even if the lock has another release of its branch."""
    installed = host.facts.driver
    if not entry.driver or not installed or has_locked_driver(host.facts, entry.driver):
        return entry
    if Version(installed.version).major != Version(entry.driver.version).major:
        return entry
    return replace(entry, driver=None)
