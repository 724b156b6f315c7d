"""Records all that a host has as an entry of a lock."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from provision.engine.env_survey import has_projects
from provision.engine.host import Host
from provision.lockfile.env_record import EnvRecord, record_env
from provision.lockfile.pip_record import PipSources
from provision.lockfile.resolution import asked_of, unmet_in
from provision.lockfile.system_record import CudnnRelease, driver_from_apt, record_system
from provision.model import pip_spec
from provision.model.facts import Facts
from provision.model.lock import HostLock, LockedEnv
from provision.model.stack import Stack
from provision.model.values import ControllerFile
from provision.stack.envs.conda_homes import Copy
from provision.stack.envs.contents import contents_of
from provision.stack.nvidia.cudnn import installed_cudnn
from provision.stack.sources import conda_installer, nvidia_file
from provision.tasks.provision_variable.view import StackView

# The `asked` of an env that lacks something. No inventory asks for this, so the entry never counts as up to date.
UNMET = ("what the env lacks",)


@dataclass(frozen=True)
class Recorded:
    lock: HostLock
    left_out: list[str]  # the packages that a lock cannot hold, each with the reason


def record_copy(host: Host, view: StackView, copy: Copy, previous: HostLock | None) -> EnvRecord:
    """Record one installation of an env of the inventory."""
    spec = copy.spec
    resolved = {env.name: env for env in view.stack.envs}[spec.name]
    contents = contents_of(view.settings, spec, resolved, view.mirror)

    declared = {wheel.name for wheel in contents.wheels}
    for requirement in (*contents.frameworks, *contents.pip):
        if name := pip_spec.name_of(requirement):
            declared.add(name)
    earlier = previous.env(spec.name, copy.owner) if previous else None
    known = earlier.pip if earlier else {}
    sources = PipSources(contents.pip_options, declared, known, spec.pip_hashes, has_repo=spec.repo is not None)
    record = record_env(host.session().as_account(copy.owner), host.facts, spec.name, copy.prefix, sources)

    unmet_conda, unmet_pip = unmet_in(spec, record.installed)
    lacks_wheel = any(wheel.name not in record.installed.pip for wheel in contents.wheels)
    has_its_day = spec.as_of in (None, record.installed.as_of)
    is_whole = not (unmet_conda or unmet_pip or lacks_wheel) and has_its_day and has_projects(spec, record.installed)
    locked = replace(
        record.locked,
        asked=asked_of(spec) if is_whole else UNMET,
        commit=spec.repo.commit if spec.repo else "",
        implied=tuple(framework.name for framework in spec.frameworks if framework.is_implied),
    )
    return replace(record, locked=locked)


def _add_to_groups(entries: list[LockedEnv], copy: LockedEnv) -> None:
    for index, entry in enumerate(entries):
        if replace(entry, users=copy.users) == copy:
            if entry.users:
                entries[index] = replace(entry, users=(*entry.users, *copy.users))
            return
    is_first_of_its_name = all(entry.name != copy.name for entry in entries)
    entries.append(replace(copy, users=()) if is_first_of_its_name else copy)


def grouped(copies: Iterable[LockedEnv]) -> tuple[LockedEnv, ...]:
    """Return one entry for copies that are alike. An env's first entry is for everyone; later ones name their users."""
    entries: list[LockedEnv] = []
    for copy in copies:
        if copy.installed.python:
            _add_to_groups(entries, copy)
    return tuple(entries)


def _file_sources(host: Host, view: StackView, stack: Stack) -> list[str | None]:
    """Return where the stack's installers, archives and wheels come from."""
    sources: list[str | None] = []
    for toolkit in stack.toolkits:
        sources.append(nvidia_file(toolkit.local_repo, view.mirror, host.facts))
        if toolkit.cudnn:
            sources.append(nvidia_file(toolkit.cudnn.archive, view.mirror, host.facts))
    conda = view.settings.conda
    if conda.release:
        sources.append(conda_installer(conda.product, view.mirror, host.facts, conda.version).urls[-1])
    for spec in view.settings.present_envs:
        sources += [wheel.source for wheel in spec.wheels]
        sources += [framework.wheel.source for framework in spec.frameworks if framework.wheel]
    return sources


def file_digests(host: Host, view: StackView, stack: Stack, known: Mapping[str, str]) -> dict[str, str]:
    """Return the SHA-256 that each of the stack's files had when it was first fetched, by its official address."""
    digests = host.network.fetched | dict(known)
    urls = []
    for source in _file_sources(host, view, stack):
        if source and not isinstance(source, ControllerFile):
            urls.append(host.network.official(source))
    return {url: digests[url] for url in sorted(urls) if url in digests}


def _cudnn_of(facts: Facts, cuda: str, preferred_method: str | None) -> CudnnRelease | None:
    """Return a toolkit's cuDNN. If it has one by each method, that is the one by the preferred method."""
    releases = [CudnnRelease(method, version) for method, version in installed_cudnn(facts, cuda).items()]
    for release in releases:
        if release.method == preferred_method:
            return release
    return releases[0] if releases else None


def record_host(host: Host, view: StackView, previous: HostLock | None, skipped_envs: Collection[str] = ()) -> Recorded:
    """Record the driver and all toolkits, whether or not the inventory asks for them, and the inventory's envs."""
    copies: list[Copy] = []
    for spec in view.settings.present_envs:
        if spec.name not in skipped_envs:
            copies += [copy for copy in view.copies(spec) if copy.installed]
    envs = []
    left_out = []
    for copy in copies:
        record = record_copy(host, view, copy, previous)
        envs.append(record.locked)
        for name, reason in record.left_out.items():
            left_out.append(f"{copy.owner}'s env {record.locked.name}: {name}, since {reason}")

    facts = host.facts
    methods = {toolkit.version: toolkit.cudnn.method for toolkit in view.stack.toolkits if toolkit.cudnn}
    toolkits = {cuda: _cudnn_of(facts, cuda, methods.get(cuda)) for cuda in facts.toolkit_versions}
    system = record_system(host, facts.packages, driver_from_apt(facts), toolkits, stack=view.stack)
    return Recorded(replace(system, envs=grouped(envs), conda=view.settings.conda.release), left_out)
