"""`status`: each host at a glance."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

from provision.capture.unrecorded import unrecorded
from provision.engine.first_reads import read_state
from provision.engine.fleet import Fleet
from provision.engine.guard import STILL_DRAINED, gpu_jobs
from provision.engine.host import Host
from provision.engine.plan import Plan
from provision.engine.planner import make_plan, steps_for_owed_marks
from provision.engine.targets import with_verify_role
from provision.lockfile.file import LockFile
from provision.model.facts import Facts
from provision.model.paths import env_label
from provision.model.summary import HostStatus
from provision.rollback.installed_stack import default_cudnn
from provision.runs.apply import resolve_and_render
from provision.runs.verify import verify_host
from provision.stack.nvidia.cards import identify


@dataclass(frozen=True)
class StatusOptions:
    lock: LockFile | None  # None for a host that was named without an inventory
    runs_checks: bool


def _gpus(host: Host) -> str:
    counts = Counter(identify(host.target.tables, gpu).name for gpu in host.facts.gpus)
    return ", ".join(name if count == 1 else f"{count} x {name}" for name, count in counts.items())


def _env_names(facts: Facts) -> tuple[str, ...]:
    names: list[str] = []
    for account in facts.accounts.values():
        for conda in account.condas:
            names += conda.envs
        names += map(env_label, account.venvs)
    names += facts.shared_conda.envs
    return tuple(dict.fromkeys(names))


def _is_reboot_due(facts: Facts, plan: Plan | None) -> bool:
    if facts.kernel.reboot_required or facts.kernel.next != facts.kernel.running:
        return True
    if facts.gpus and facts.driver and facts.loaded_driver != facts.driver.version:
        return True
    # A plan that would first change something does not mean that a reboot is due now.
    return plan is not None and plan.has_reboot and all(change.reboot for change in plan.changes)


def _drift(plan: Plan) -> int | None:
    """Return the number of changes that applying is certain to make, or None if only a command could tell of any."""
    changes = plan.itemised_changes
    certain = sum(not (change.reboot or change.may_run or change.reports_no_change) for change in changes)
    if certain == 0 and any(change.depends_on for change in plan.changes):
        return None
    return certain


def _status(host: Host, plan: Plan | None) -> HostStatus:
    facts = host.facts
    host.journal.refresh()
    drift = _drift(plan) if plan else None
    return HostStatus(
        gpus=_gpus(host),
        driver=facts.driver.version if facts.driver else facts.loaded_driver,
        cuda=facts.toolkit_versions,
        cudnn=default_cudnn(facts),
        envs=_env_names(facts),
        drift=drift,
        reboot_due=_is_reboot_due(facts, plan),
        busy=tuple(gpu_jobs(host)),
        drained=host.journal.drained,
        drift_unknown=plan is not None and drift is None,
    )


def _plan(host: Host, lock: LockFile | None) -> Plan:
    host, desired = resolve_and_render(host, lock)
    state = read_state(host, desired, {})
    return make_plan(host, replace(desired, own_steps=steps_for_owed_marks(host.journal)), state)


def _why_it_needs_attention(status: HostStatus) -> list[str]:
    reasons = []
    if status.drift:
        reasons.append("it has drifted from the inventory; `provision plan` shows how")
    if status.reboot_due:
        reasons.append("a reboot is due")
    if status.drained:
        reasons.append(STILL_DRAINED)
    return reasons


def _read_status(fleet: Fleet, options: StatusOptions, name: str) -> None:
    host = fleet.open(name)
    plan = None
    try:
        if host.target.playbook.roles:
            plan = _plan(host, options.lock)
    finally:  # a host that cannot be planned still gets its line
        host.report.host_status = status = _status(host, plan)

    if options.lock:
        host.report.host_status = replace(status, unrecorded=tuple(unrecorded(host, options.lock.hosts.get(name))))
    if options.runs_checks:
        host.report.pending += _why_it_needs_attention(status)
        verify_host(replace(host, target=with_verify_role(host.target)), options.lock)


def status_of_all(fleet: Fleet, options: StatusOptions) -> None:
    fleet.each(fleet.targets, partial(_read_status, fleet, options), bad_input_stops_all=False)
