"""`verify`: runs the checks of each host's roles, and changes nothing."""

from provision.doctor.explain import explaining_driver_failures
from provision.engine.desired_state import desired_state, desired_state_without_stack
from provision.engine.fleet import Fleet
from provision.engine.guard import STILL_DRAINED
from provision.engine.host import Host
from provision.engine.verifier import verify
from provision.lockfile.file import LockFile
from provision.lockfile.following import resolve_for_checks


def verify_host(host: Host, lock: LockFile | None) -> None:
    """Run the checks of a host that has been read. Raises NotVerified if one fails."""
    desired = desired_state_without_stack(host)
    if desired is None:
        resolution = resolve_for_checks(host, lock)
        resolution.add_to_report(host)
        desired = desired_state(host, resolution)

    checks = desired.main.checks(desired.main.due_checks)
    if any(not host.can_act_for(step) for item in checks for step in item.steps):
        host.connection.ask_for_sudo()
    if desired.resume.has_work:
        host.journal.refresh()
        if host.journal.drained:
            host.report.warnings.append(STILL_DRAINED)
    with explaining_driver_failures(host):
        verify(host, checks)


def verify_all(fleet: Fleet, lock: LockFile | None) -> None:
    fleet.each(fleet.targets, lambda name: verify_host(fleet.open(name), lock))
