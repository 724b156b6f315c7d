"""Gives an env that has been renamed the versions that it had under its old name."""

from dataclasses import replace

from provision.engine.env_survey import has_projects
from provision.engine.host import Host
from provision.lockfile.env_record import record_env
from provision.lockfile.host_record import UNMET, grouped
from provision.lockfile.pip_record import PipSources
from provision.lockfile.resolution import asked_of, blank_lock, unmet_in
from provision.model.lock import HostLock, LockedEnv
from provision.model.settings import EnvSpec
from provision.stack.envs.conda_homes import Copy, copies_of


def _as_installed(host: Host, spec: EnvSpec, copy: Copy, earlier: LockedEnv | None) -> LockedEnv:
    """Record the old env as it is now, so that what people have added to it comes along."""
    host.announce(f"reading {copy.owner}'s env {copy.spec.name}")
    options = [word for option in spec.pip_options for word in option]
    sources = PipSources(options, known=earlier.pip if earlier else {}, has_repo=spec.repo is not None)
    record = record_env(host.session().as_account(copy.owner), host.facts, spec.name, copy.prefix, sources)
    is_whole = not any(unmet_in(spec, record.installed)) and has_projects(spec, record.installed)
    is_whole = is_whole and not spec.wheels and not any(framework.wheel for framework in spec.frameworks)
    return replace(
        record.locked,
        asked=asked_of(spec) if is_whole else UNMET,
        commit=earlier.commit if earlier else "",
        implied=earlier.implied if earlier else (),
    )


def _entries_under_new_name(host: Host, spec: EnvSpec, entry: HostLock) -> tuple[LockedEnv, ...]:
    old_name = str(spec.renamed_from)
    installed = []
    for copy in copies_of(host.target.settings, host.facts, replace(spec, name=old_name)):
        if copy.installed and (host.agent.is_root or copy.owner == host.agent.login):
            installed.append(_as_installed(host, spec, copy, entry.env(old_name, copy.owner)))
    return grouped(installed) or tuple(replace(env, name=spec.name) for env in entry.envs if env.name == old_name)


def with_renamed_envs(host: Host, entry: HostLock | None) -> tuple[HostLock | None, list[str]]:
    """Return the entry with each renamed env under its new name, and a line for each that says so."""
    renamed = entry or blank_lock(host.facts, host.target.tables)
    lines = []
    for spec in host.target.settings.present_envs:
        if not spec.renamed_from or renamed.env(spec.name):
            continue
        if envs := _entries_under_new_name(host, spec, renamed):
            others = [env for env in renamed.envs if env.name != spec.renamed_from]
            renamed = replace(renamed, envs=(*others, *envs))
            lines.append(f"env {spec.renamed_from} is now called {spec.name}")
    return (renamed if lines else entry), lines
