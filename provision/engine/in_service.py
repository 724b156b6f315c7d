"""What a rollout needs to know of a host, before and after its changes."""

from provision.engine.host import Host
from provision.engine.plan import Plan
from provision.engine.rollout import Candidate, Outcome
from provision.model.change import Change
from provision.model.errors import HostError
from provision.model.versions import Version


def _is_risky(host: Host, change: Change) -> bool:
    return change.disruptive or (change.reboot and host.report.has_had_driver)


def candidate(host: Host, plan: Plan) -> Candidate:
    facts = host.facts
    # A rebuilt env on one host says nothing of a new driver on the next, so the roles are part of a host's kind.
    risky_roles = frozenset(change.role for change in plan.changes if _is_risky(host, change))
    kind = None
    if risky_roles:
        cards = frozenset(gpu.device_id for gpu in facts.gpus)
        driver = (facts.driver.source, Version(facts.driver.version).major) if facts.driver else None
        kind = (facts.system, facts.arch, facts.secure_boot, cards, driver, risky_roles)
    return Candidate(
        host.name,
        kind,
        goes_out_of_service=any(change.interrupts for change in plan.changes),
        is_busy=bool(host.report.summary.interrupts),
    )


def _has_unfinished_work_on_gpu(host: Host) -> bool:
    return bool(host.facts.gpus) and host.report.has_had_driver and host.journal.open_record is not None


def was_left_out_of_service(host: Host) -> bool:
    """Return whether an earlier run has drained the host, or has stopped its GPU and not finished."""
    return host.journal.drained or (_has_unfinished_work_on_gpu(host) and not host.facts.driver_works)


def _is_out_of_service(host: Host) -> bool:
    if host.journal.drained:
        return True
    if host.report.has_passed_checks or not _has_unfinished_work_on_gpu(host):
        return False
    try:
        return bool(host.session().run_readonly(["nvidia-smi", "-L"], timeout=30)["status"])
    except HostError:
        return True


def outcome(host: Host) -> Outcome:
    report = host.report
    return Outcome(
        has_failed=report.error is not None,
        was_disturbed=any(_is_risky(host, change) for change in report.changes),
        is_proven=report.has_passed_checks or report.awaits_users_reboot,
        is_out_of_service=_is_out_of_service(host),
    )
