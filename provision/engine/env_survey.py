"""Looks at a host's envs to tell which of them need the solver. This asks the host, and no index."""

from dataclasses import replace

from provision import remote
from provision.engine.host import Host
from provision.facts.envs import with_needs
from provision.model import pip_spec
from provision.model.builds import UNRECORDED, has_lost_its_torch, is_source
from provision.model.facts import InstalledEnv
from provision.model.lock import HostLock
from provision.model.settings import AUTO, EnvSpec, Settings
from provision.model.solution import UNKNOWN_VERSION
from provision.model.stack import Env
from provision.model.versions import Version
from provision.stack.envs.conda_homes import Copy, first_installed_copy
from provision.stack.envs.contents import contents_of
from provision.stack.envs.implied import is_only_for_the_cpu, needed_frameworks, unnamed_frameworks, with_implied
from provision.stack.envs.package_facts import build_row
from provision.stack.envs.recipes import architectures, build_spec_for, cuda_for_builds, options_digest
from provision.stack.envs.replacing import rebuild_reason
from provision.stack.nvidia.cards import identify
from provision.stack.resolve import fits
from provision.tasks.provision_variable.view import StackView


def _can_read(host: Host, account: str) -> bool:
    return host.agent.is_root or account == host.agent.login


def first_copy(host: Host, spec: EnvSpec) -> Copy | None:
    """Return the installed copy that the resolver goes by."""
    return first_installed_copy(host.target.settings, host.facts, spec)


def with_requirements_read(host: Host, copy: Copy) -> InstalledEnv:
    assert copy.installed
    if not _can_read(host, copy.owner):
        return copy.installed
    needs = host.session().as_account(copy.owner).call(remote.env_needs.python_needs, prefix=copy.prefix)
    return with_needs(copy.installed, needs)


def _with_implied_frameworks(host: Host, spec: EnvSpec, entry: HostLock | None) -> EnvSpec:
    locked = entry.env(spec.name) if entry else None
    if locked and locked.implied:
        return with_implied(spec, locked.implied, locked.installed)
    copy = first_copy(host, spec)
    has_gpu = host.facts.gpus and host.target.settings.gpu == AUTO
    if not (has_gpu and spec.uses_pip and copy and copy.installed and unnamed_frameworks(spec, copy.installed)):
        return spec

    env = with_requirements_read(host, copy)
    needed = needed_frameworks(spec, env)
    has_several = len(needed) + len(spec.frameworks) > 1
    names = [name for name in needed if not is_only_for_the_cpu(name, env, has_several)]
    if locked:
        names = [name for name in names if name in unnamed_frameworks(spec, locked.installed)]
    implied = with_implied(spec, names, env)
    settings = replace(host.target.settings, envs=(implied,))
    return implied if names and fits(settings, host.facts, host.target.tables, any_card=False) else spec


def with_implied_frameworks(host: Host, entry: HostLock | None) -> Settings:
    """Return the host's settings with the frameworks that its envs' packages have brought in."""
    settings = host.target.settings
    for spec in settings.present_envs:
        settings = settings.with_env(_with_implied_frameworks(host, spec, entry))
    return settings


def broken_extensions(host: Host, view: StackView) -> dict[str, dict[str, str]]:
    """Return, by the env's folder and by package, the id of each build that no longer loads."""
    broken = {}
    for spec in view.settings.present_envs:
        for copy in view.copies(spec):
            env = copy.installed
            if env is None or "torch" not in env.pip or not _can_read(host, copy.owner):
                continue
            locked = view.lock.env(spec.name, copy.owner)
            candidates = {name for name, build in env.builds.items() if "against" in build["entry"]}
            candidates |= {name for name, entry in locked.pip.items() if is_source(entry)} if locked else set()
            candidates |= {
                name for name in map(pip_spec.name_of, spec.pip) if name and build_row(name, UNKNOWN_VERSION)
            }
            if not candidates:
                continue
            session = host.session().as_account(copy.owner)
            names = session.call(remote.builds.broken_extensions, prefix=copy.prefix, names=sorted(candidates))
            broken[copy.prefix] = {name: env.builds[name]["id"] if name in env.builds else UNRECORDED for name in names}
    return broken


def has_projects(spec: EnvSpec, env: InstalledEnv) -> bool:
    """Return whether the env has its repository's projects, as of the commit that it is to have."""
    for project in spec.projects:
        entry = env.builds[project.name]["entry"] if project.name in env.builds else {}
        if not spec.repo or entry.get("commit") != spec.repo.commit or ("editable" in entry) != project.is_editable:
            return False
    return True


def _has_its_sources_built(view: StackView, spec: EnvSpec, resolved: Env, env: InstalledEnv) -> bool:
    if not has_projects(spec, env):
        return False
    for key in spec.editable:
        entries = [build["entry"] for name, build in env.builds.items() if key in (name, build["entry"].get("url"))]
        if not any("editable" in entry for entry in entries):
            return False

    cards = [identify(view.tables, gpu) for gpu in view.facts.gpus]
    wanted_cards = architectures(view.tables, cards, cuda_for_builds(resolved, view.stack))
    for name, build in env.builds.items():
        entry = build["entry"]
        if build["options"] != options_digest(build_spec_for(spec, name, entry.get("folder", ""))):
            return False
        if entry.get("cards", wanted_cards) != wanted_cards or has_lost_its_torch(entry, env):
            return False
    return True


def _has_all_it_asks_for(view: StackView, spec: EnvSpec, resolved: Env, env: InstalledEnv | None) -> bool:
    if env is None or rebuild_reason(resolved, env):
        return False
    if Version(env.python or "").series(2) != Version(resolved.python).series(2):
        return False
    if spec.as_of and spec.as_of != env.as_of:
        return False
    for name, versions in spec.locked_versions.items():
        if name in env.pip and name not in env.conda and env.pip[name].partition("+")[0] not in versions:
            return False
    contents = contents_of(view.settings, spec, resolved, view.mirror)
    constraints = [line for line in spec.pip_constraints if pip_spec.name_of(line) in env.pip]
    if not all(pip_spec.is_installed(line, env) for line in (*contents.frameworks, *contents.pip, *constraints)):
        return False
    if any(env.pip.get(wheel.name) != wheel.version for wheel in contents.wheels):
        return False
    return _has_its_sources_built(view, spec, resolved, env)


def envs_to_solve(view: StackView) -> list[EnvSpec]:
    """Return the envs that lack something from pip, and for which the lock does not say what."""
    specs = []
    for spec, resolved in zip(view.settings.present_envs, view.stack.envs, strict=True):
        # A file with hashes has every version and every file settled, and pip is the one to check them.
        if view.lock.env(spec.name) or not spec.uses_pip or (spec.pip_hashes and not spec.projects):
            continue
        for copy in view.copies(spec):
            if view.broken.get(copy.prefix) or not _has_all_it_asks_for(view, spec, resolved, copy.installed):
                specs.append(spec)
                break
    return specs
