"""`capture`: describes a live host as inventory variables and an entry of a lock. It only reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from provision.capture.accounts import People, describe_accounts
from provision.capture.all_envs import CapturedEnvs
from provision.capture.description import describe_driver, describe_mirror, describe_toolkits
from provision.capture.exports import describe_exports
from provision.capture.findings import Findings, Variables
from provision.capture.gpu_settings import describe_containers, describe_gpu_settings
from provision.capture.losses import find_losses, in_order
from provision.capture.main_conda import describe_main_conda, has_conda
from provision.capture.mounts import describe_mounts
from provision.capture.packages import asked_of_apt, describe_packages, note_holds, peoples_packages
from provision.engine.desired_state import desired_state
from provision.engine.discovery import find_venvs, survey, with_root
from provision.engine.fleet import Fleet
from provision.engine.host import Host
from provision.engine.prepare import Request, prepare
from provision.engine.targets import Target
from provision.inventory.ansible.load import named_hosts
from provision.inventory.yaml_text import inline
from provision.lockfile.env_record import EnvRecord
from provision.lockfile.host_record import record_host
from provision.lockfile.resolution import resolve_with_lock
from provision.lockfile.resolve_host import resolve_host
from provision.model import our_files
from provision.model.change import abridged
from provision.model.errors import InputError
from provision.model.facts import Facts
from provision.model.lock import HostLock
from provision.model.summary import Losses
from provision.stack.envs.conda_homes import prefix_for_all

STARTER = {"envs": {"work": {"torch": "latest"}}}  # for a host that has nothing to capture
_SHARE_FOR_VENVS = 0.25  # of the time to search
_OURS_ON_A_HOST = (
    *our_files.PINS,
    *our_files.BOOT_GUARD_FILES,
    *(our_files.NOUVEAU_BLACKLIST, our_files.EXPORTS_FOLDER, our_files.NVIDIAS_PIN, "/var/lib/provision"),
    *("/etc/profile.d/provision-conda.sh", "/etc/conda/condarc.d/provision.yaml"),
)


@dataclass(frozen=True)
class Description:
    """A host as variables, before they have been tried as an inventory."""

    variables: Variables
    records: list[EnvRecord]
    notes: list[str]
    losses: Losses
    has_stack: bool


@dataclass
class Captured:
    variables: Variables
    lock: HostLock | None
    notes: list[str]
    losses: Losses


def _accounts_to_read(host: Host, people: People, notes: list[str]) -> list[str]:
    login = host.agent.login
    if not host.agent.is_root:
        notes.append(f"only {login}'s envs, exports and keys were read, since sudo is needed for the others'")
        return [login]
    settings = host.target.settings
    is_chosen_by_flag = "gpu_users" in host.target.inventory.extra_vars
    return list(dict.fromkeys([login, *settings.accounts(login), *([] if is_chosen_by_flag else people.with_a_shell)]))


def _target_with(host: Host, variables: Variables) -> Target:
    """Return the host as an inventory with just these variables would give it."""
    inventory = named_hosts([host.name], [inline(variables)], with_roles=True)
    target = prepare(inventory, [host.name], Request())[0]
    return replace(target, login=host.target.login)


def _lock_under(host: Host, variables: Variables, envs: Sequence[EnvRecord]) -> HostLock:
    """Return the host's entry under these variables. Raise an InputError if they conflict."""
    host = replace(host, target=_target_with(host, variables)).with_fresh_facts()
    resolution = resolve_host(host, None)
    desired_state(host, resolution)  # this checks that the roles accept the stack
    already_read = HostLock("", envs=tuple(record.locked for record in envs))
    found = record_host(host, resolution.view, already_read).lock
    return resolve_with_lock(host.target.settings, host.facts, host.target.tables, found).in_force


def _lock_despite_conflicts(host: Host, variables: Variables, envs: Sequence[EnvRecord], notes: list[str]) -> HostLock:
    """Return the host's entry. Each conflict that the host already lives with is waived in `variables`."""
    waived: list[str] = []
    while True:
        try:
            lock = _lock_under(host, variables, envs)
        except InputError as error:
            conflict = error.problems[0].message
            if conflict not in waived:
                waived.append(conflict)
                variables["compatibility"] = {"waive": waived}
                continue
            # Waiving this one has not helped, so its waiver is taken back.
            waived.remove(conflict)
            if not waived:
                del variables["compatibility"]
            raise
        notes += [f"this conflict is waived in `compatibility`: {conflict}" for conflict in waived]
        return lock


def _packages_without_hash(lock: HostLock) -> list[str]:
    names = []
    cudnns = [toolkit.cudnn for toolkit in lock.toolkits]
    for part in (lock.driver, *lock.toolkits, *cudnns):
        if part:
            names += [name for name, entry in part.packages.items() if "sha256" not in entry]
    for env in lock.envs:
        names += [name for name, entry in env.pip.items() if "sha256" not in entry and "commit" not in entry]
    return names


def _notes_on_gaps(lock: HostLock, variables: Variables) -> list[str]:
    notes = []
    for name in variables.get("envs", ()):
        if not lock.env(name):
            notes.append(f"the env {name} is not in the lock, since its framework does not suit this host")
    if without_hash := _packages_without_hash(lock):
        notes.append(f"these are locked with no hash, since no source gave one: {', '.join(without_hash)}")
    return notes


def _paths_of_the_stack(facts: Facts) -> list[str]:
    """Return our own files and NVIDIA's sources. The toolkits are not among them, since people add to those."""
    paths = list(_OURS_ON_A_HOST)
    for source in facts.nvidia_sources:
        if source.file != "/etc/apt/sources.list":
            paths += filter(None, [source.file, source.keyring])
    return paths


def _read_envs(host: Host, accounts: list[str], seconds: float, findings: Findings) -> tuple[Variables, CapturedEnvs]:
    """Return the `conda` variable, and the envs that it reaches. An inventory that has chosen a conda keeps it."""
    facts, registered = survey(host, accounts)
    conda_variables = describe_main_conda(facts)
    settings = host.target.settings.conda
    if not settings.cite and not host.target.settings.envs:
        settings = _target_with(host, conda_variables).settings.conda
    else:
        conda_variables = {}
    if settings.shared:
        facts, registered = survey(host, accounts, prefix_for_all(settings))

    envs = CapturedEnvs(host, facts, findings)
    if has_conda(facts):
        envs.read_conda_envs(settings, registered)
    venvs = find_venvs(host, with_root(host, registered), seconds)
    envs.read_venvs(venvs.folders)
    if venvs.unfinished:
        findings.not_searched.append(f"for virtualenvs, the deeper folders of {abridged(venvs.unfinished)}")
    return conda_variables, envs


def _describe_the_rest(host: Host, people: People, asked_for: list[str], findings: Findings) -> Variables:
    """Return the optional roles with their variables."""
    host.announce("reading the accounts, packages and settings")
    variables = describe_mounts(host, findings)
    variables |= describe_accounts(host, people, findings)
    note_holds(host, findings)
    variables |= describe_packages(host, peoples_packages(host, asked_for), findings)
    variables |= describe_containers(host, findings)
    variables |= describe_gpu_settings(host, findings)
    return {"extra_roles": findings.roles, **variables} if findings.roles else {}


def describe(host: Host, search_seconds: float) -> Description:
    findings = Findings()
    notes = findings.notes
    people = People(host)
    accounts = _accounts_to_read(host, people, notes)
    conda_variables, envs = _read_envs(host, accounts, search_seconds * _SHARE_FOR_VENVS, findings)
    facts = envs.facts
    asked_for = asked_of_apt(host)
    pip_index = host.network.own(host.session().as_account(facts.login)).pip_index

    has_stack = bool(facts.driver or facts.toolkit_versions or has_conda(facts) or envs.records)
    variables: Variables = {}
    if has_stack:
        variables |= describe_driver(facts, notes)
        variables |= describe_toolkits(facts, host.target.tables, asked_for, notes)
    variables |= describe_mirror(facts, pip_index, envs.channels, notes)
    if has_stack:
        variables |= conda_variables | envs.variables()
    variables |= describe_exports(host, list(facts.accounts.values()), envs.users, findings)
    variables |= _describe_the_rest(host, people, asked_for, findings)

    homes = {"root": "/root", **people.homes, **{name: account.home for name, account in facts.accounts.items()}}
    covered = [*findings.covered, *_paths_of_the_stack(facts)]
    losses = find_losses(host, homes, covered, search_seconds * (1 - _SHARE_FOR_VENVS))
    losses = Losses(in_order([*losses.found, *findings.losses]), [*losses.not_searched, *findings.not_searched])
    return Description(variables, envs.records, notes, losses, has_stack)


def capture(host: Host, search_seconds: float) -> Captured:
    found = describe(host, search_seconds)
    variables = found.variables
    notes = found.notes
    if not found.has_stack:
        notes.append("it has no driver, toolkit or conda, so it gets a starter: the newest PyTorch that fits")
        return Captured(STARTER | variables, None, notes, found.losses)
    try:
        lock = _lock_despite_conflicts(host, variables, found.records, notes)
    except InputError as error:
        notes.append(f"it has no lock, and its entry needs editing: {error.problems[0].message}")
        return Captured(variables, None, notes, found.losses)
    notes += _notes_on_gaps(lock, variables)
    return Captured(variables, lock, notes, found.losses)


def capture_all(fleet: Fleet, search_seconds: float) -> dict[str, Captured]:
    """Capture each host, and return those that could be read, in the order in which they were given."""
    captured: dict[str, Captured] = {}

    def capture_one(name: str) -> None:
        host = fleet.open(name, wants_root=True)
        captured[name] = capture(host, search_seconds)
        host.report.warnings = captured[name].notes
        host.report.losses = captured[name].losses

    fleet.each(fleet.targets, capture_one)
    return {name: captured[name] for name in fleet.targets if name in captured}
