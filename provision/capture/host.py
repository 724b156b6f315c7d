"""`capture`: describes a live host as inventory variables and an entry of a lock. It only reads."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from provision.capture.conda import CapturedEnvs, describe_main_conda, has_conda
from provision.capture.description import Variables, describe_driver, describe_mirror, describe_toolkits
from provision.engine.desired_state import desired_state
from provision.engine.discovery import survey
from provision.engine.fleet import Fleet
from provision.engine.host import Host
from provision.engine.targets import Request, Target, prepare
from provision.inventory.ansible.load import named_hosts
from provision.lockfile.env_record import EnvRecord
from provision.lockfile.host_record import record_host
from provision.lockfile.resolution import resolve_with_lock
from provision.lockfile.resolve_host import resolve_host
from provision.model.errors import InputError
from provision.model.lock import HostLock

STARTER = {"envs": {"work": {"torch": "latest"}}}  # for a host that has nothing to capture
_UIDS_OF_PEOPLE = range(1000, 60000)


@dataclass
class Captured:
    variables: Variables
    lock: HostLock | None = None
    notes: list[str] = field(default_factory=list)


def _people(host: Host) -> list[str]:
    """Return the host's local accounts that someone can log in to."""
    passwd = host.session().run_readonly(["getent", "-s", "files", "passwd"])["stdout"]
    names = []
    for line in passwd.splitlines():
        name, _password, uid, *_others, shell = line.split(":")
        if int(uid) in _UIDS_OF_PEOPLE and not shell.endswith(("nologin", "false")):
            names.append(name)
    return names


def _accounts_to_read(host: Host, notes: list[str]) -> list[str]:
    login = host.agent.login
    if not host.agent.is_root:
        notes.append(f"only {login}'s envs were read, since sudo is needed for the others'")
        return [login]
    others = host.target.settings.gpu_users or _people(host)
    return list(dict.fromkeys([login, *others]))


def _target_with(host: Host, variables: Variables) -> Target:
    """Return the host as an inventory with just these variables would give it."""
    inventory = named_hosts([host.name], [json.dumps(variables)], with_roles=True)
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


def capture(host: Host) -> Captured:
    notes: list[str] = []
    facts, registered_envs = survey(host, _accounts_to_read(host, notes))
    asked_of_apt = host.session().run_readonly(["apt-mark", "showmanual"])["stdout"].split()
    pip_index = host.network.own(host.session().as_account(facts.login)).pip_index
    if not (facts.driver or facts.toolkit_versions or has_conda(facts)):
        notes.append("it has no driver, toolkit or conda, so it gets a starter: the newest PyTorch that fits")
        return Captured(describe_mirror(facts, pip_index, {}, notes) | STARTER, None, notes)

    conda_variables = describe_main_conda(facts, notes)
    envs = CapturedEnvs(host, facts, notes)
    if has_conda(facts):
        envs.read(_target_with(host, conda_variables).settings.conda, registered_envs)

    variables = describe_driver(facts, notes)
    variables |= describe_toolkits(facts, host.target.tables, asked_of_apt, notes)
    variables |= describe_mirror(facts, pip_index, envs.channels, notes)
    variables |= conda_variables
    variables |= envs.variables()
    try:
        lock = _lock_despite_conflicts(host, variables, envs.records, notes)
    except InputError as error:
        notes.append(f"it has no lock, and its entry needs editing: {error.problems[0].message}")
        return Captured(variables, None, notes)
    notes += _notes_on_gaps(lock, variables)
    return Captured(variables, lock, notes)


def capture_all(fleet: Fleet) -> dict[str, Captured]:
    """Capture each host, and return those that could be read, in the order in which they were given."""
    captured: dict[str, Captured] = {}

    def capture_one(name: str) -> None:
        host = fleet.open(name, wants_root=True)
        captured[name] = capture(host)
        host.report.warnings = captured[name].notes

    fleet.each(fleet.targets, capture_one)
    return {name: captured[name] for name in fleet.targets if name in captured}
