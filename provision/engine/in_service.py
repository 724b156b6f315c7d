"""What a rollout needs to know of a host, before and after its changes."""

from provision.engine.host import Host
from provision.engine.rollout import Candidate, Outcome
from provision.model.change import Change
from provision.model.errors import HostError
from provision.model.versions import major


def _is_risky(host: Host, change: Change) -> bool:
    return change.disruptive or (change.reboot and host.has_had_driver)


def candidate(host: Host) -> Candidate:
    facts, changes = host.facts, host.report.changes
    is_drained_for_it = bool(host.drain_steps.changes) and any(change.interrupts for change in changes)
    kind = None
    if any(_is_risky(host, change) for change in changes):
        cards = frozenset(gpu.device_id for gpu in facts.gpus)
        driver = facts.driver and (facts.driver.source, major(facts.driver.version))
        # A rebuilt env on one host says nothing of a new driver on the next.
        steps = frozenset(change.role for change in changes if _is_risky(host, change))
        kind = (facts.system, facts.arch, facts.secure_boot, cards, driver, steps)
    return Candidate(
        host.report.name,
        kind,
        goes_out_of_service=is_drained_for_it or any(change.interrupts for change in changes),
        is_busy=bool(host.report.outlook.interrupts),
    )


def was_left_out_of_service(host: Host) -> bool:
    """Whether an earlier run has drained it, or has stopped its GPU and not finished."""
    has_lost_gpu = bool(host.facts.gpus and host.has_had_driver and not host.facts.driver_works)
    return host.journal.drained or (has_lost_gpu and host.journal.open_record is not None)


def _is_out_of_service(host: Host) -> bool:
    if host.journal.drained:
        return True
    if host.is_verified or not (host.facts.gpus and host.has_had_driver and host.journal.open_record):
        return False
    try:
        return bool(host.session().look(["nvidia-smi", "-L"], timeout=30)["status"])
    except HostError:
        return True


def outcome(host: Host) -> Outcome:
    report = host.report
    return Outcome(
        has_failed=report.error is not None,
        was_disturbed=any(_is_risky(host, change) for change in report.changes),
        is_proven=host.is_verified or host.awaits_users_reboot,
        is_out_of_service=_is_out_of_service(host),
    )
