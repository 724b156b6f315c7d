"""What people have made or installed by hand since the inventory and the lock were written."""

from collections.abc import Collection

from provision import remote
from provision.capture.accounts import People
from provision.capture.envs import implied_packages
from provision.capture.findings import Findings
from provision.capture.packages import BROUGHT_BY_ROLES, asked_of_apt, describe_packages, peoples_packages
from provision.engine.discovery import QUICK_SEARCH_SECONDS, find_venvs, survey, with_root
from provision.engine.host import Host
from provision.facts.envs import requested_packages
from provision.model import pip_spec
from provision.model.conda_spec import CondaSpec
from provision.model.driver_names import matches_any
from provision.model.lock import HostLock
from provision.model.paths import env_label
from provision.model.settings import EnvSpec
from provision.model.summary import Unrecorded
from provision.stack.envs.conda_homes import Copy, copies_of, prefix_for_all
from provision.stack.frameworks.registry import definition_of, selects_a_build


def named_packages(spec: EnvSpec) -> set[str]:
    """Return the packages that an env's entry names, or that come with what it names."""
    names = implied_packages(framework.name for framework in spec.frameworks)
    names.update(pip_spec.key_of(requirement) for requirement in spec.pip)
    names.update(CondaSpec.parse(package).name for package in spec.conda)
    names.update(wheel.name for wheel in spec.wheels)
    for framework in spec.frameworks:
        definition = definition_of(framework.name)
        names.update((*definition.pip_names, *definition.conda_names))
    return names


def added_by_hand(host: Host, copy: Copy, entry: HostLock | None) -> list[str]:
    """Return the packages that somebody has asked for in this copy of an env, and that nothing records."""
    if copy.installed is None or not (host.agent.is_root or copy.owner in (host.agent.login, "root")):
        return []
    locked = entry.env(copy.spec.name, copy.owner) if entry else None
    known = named_packages(copy.spec)
    if locked:
        known.update((*locked.conda, *locked.pip))
        editable = {name for name, url in copy.installed.origins.items() if url.startswith("file:")}
        known.update(name for name in locked.without if name in editable)  # `capture` has named these as lost
    reader = copy.owner if host.agent.is_root else host.agent.login
    found = host.session().as_account(reader).call(remote.envs.requested_packages, prefix=copy.prefix)
    asked_for = requested_packages(found, copy.installed)
    names = [name for name in asked_for if name not in known and name not in copy.installed.builds]
    return sorted(name for name in names if not selects_a_build(name))


def _other_envs(host: Host, declared: Collection[str]) -> list[Unrecorded]:
    accounts = [host.agent.login]
    if host.agent.is_root:
        accounts = list(dict.fromkeys([*host.facts.accounts, *People(host).with_a_shell]))
    facts, registered = survey(host, accounts, prefix_for_all(host.target.settings.conda))
    venvs = find_venvs(host, with_root(host, registered), QUICK_SEARCH_SECONDS)

    owners = {f"{facts.shared_conda.envs_folder}/{name}": "root" for name in facts.shared_conda.envs}
    for name in registered:
        account = facts.accounts[name]
        folders = [f"{conda.envs_folder}/{env}" for conda in account.condas for env in conda.envs]
        for folder in (*folders, *registered[name]):
            owners.setdefault(folder, name)
    for name, folders in venvs.folders.items():
        owners |= dict.fromkeys(folders, name)
    bases = {conda.prefix for account in facts.accounts.values() for conda in account.condas}
    bases.add(facts.shared_conda.prefix)

    envs = []
    for folder, owner in owners.items():
        is_ours = "/.provision-" in folder or "/provision/python/" in folder
        if folder not in declared and folder not in bases and not is_ours:
            is_named = folder.rpartition("/")[0].endswith("/envs")
            path = facts.accounts[owner].abbreviated(folder) if owner in facts.accounts else folder
            envs.append(Unrecorded("env", env_label(folder) if is_named else path, owner))
    return envs


def _other_apt_packages(host: Host) -> list[Unrecorded]:
    """An inventory without the `packages` role makes no claim to have the host's packages."""
    variables = host.target.settings.optional.get("packages")
    if variables is None:
        return []
    declared = {spec.partition("=")[0] for spec in variables["apt"]}
    sizes = peoples_packages(host, [name for name in asked_of_apt(host) if name not in declared])
    sizes = {name: size for name, size in sizes.items() if not matches_any(name, BROUGHT_BY_ROLES)}
    return [Unrecorded("apt", name) for name in describe_packages(host, sizes, Findings()).get("packages_apt", ())]


def unrecorded(host: Host, entry: HostLock | None) -> list[Unrecorded]:
    host.announce("looking for what is not recorded")
    settings = host.target.settings
    copies = [copy for spec in settings.envs for copy in copies_of(settings, host.facts, spec)]
    found = _other_envs(host, [copy.prefix for copy in copies])
    for copy in copies:
        if not copy.spec.absent:
            found += [
                Unrecorded("package", name, copy.owner, copy.spec.name) for name in added_by_hand(host, copy, entry)
            ]
    return found + _other_apt_packages(host)
