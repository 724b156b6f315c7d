"""`doctor`: follows the chain from each host's card to its frameworks, and changes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from provision.doctor.judging.diagnosis import judge
from provision.doctor.judging.links import NOT_PROVEN
from provision.doctor.reading.account_envs import Scope
from provision.doctor.reading.examine import Examination
from provision.doctor.readings import Readings
from provision.engine.fleet import Fleet
from provision.engine.host import Host
from provision.lockfile.file import LockFile
from provision.model.errors import InputError
from provision.runs.verify import state_for_checks
from provision.tasks.steps import Step


@dataclass(frozen=True)
class DoctorOptions:
    env_names: Sequence[str]  # if there are any, no other env is examined
    has_inventory: bool
    lock: LockFile | None


def _inventorys_checks(host: Host, options: DoctorOptions) -> list[Step]:
    """Return the checks that `verify` would run."""
    if not options.has_inventory:
        return []
    desired = state_for_checks(host, options.lock)
    checks = desired.main.checks(desired.main.due_checks)
    return [step for item in checks if not item.depends_on for step in item.steps]


def _read(host: Host, options: DoctorOptions) -> Readings:
    why_no_checks = ""
    try:
        steps = _inventorys_checks(host, options)
    except InputError as error:  # the host is worth examining even if it cannot have what the inventory asks for
        steps = []
        why_no_checks = error.problems[0].message
    scope = Scope(options.env_names, starts_in_terminal=host.target.login.local)
    return replace(Examination(host, steps, {}, scope).read(), why_no_checks=why_no_checks)


def examine_all(fleet: Fleet, options: DoctorOptions) -> dict[str, Readings]:
    """Put a diagnosis into each host's report, and return what was read. A host with a broken link has failed."""
    all_readings = {}

    def examine_one(name: str) -> None:
        host = fleet.open(name)
        all_readings[name] = _read(host, options)
        host.report.diagnosis = diagnosis = judge(all_readings[name], host.target.tables)
        host.report.pending += [link.evidence for link in diagnosis.links if link.evidence.startswith(NOT_PROVEN)]

    fleet.each(fleet.targets, examine_one)
    for report in fleet.reports.values():
        if report.diagnosis and report.diagnosis.broken:
            report.status = "failed"
    return all_readings
