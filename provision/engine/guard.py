"""Finds out who a disruptive step or a reboot would interrupt."""

from collections.abc import Callable

from provision import remote
from provision.engine.consent import Consent, HeldBack
from provision.engine.host import Host
from provision.facts import activity
from provision.model.change import abridged

LATER = "try again later, or with --wait or --force"
STILL_DRAINED = "the host stays drained until a whole `provision apply` verifies it"
POLL_SECONDS = 3


def gpu_jobs(host: Host) -> list[str]:
    if not host.facts.gpus:
        return []
    session = host.session()
    result = session.run_readonly(activity.COMPUTE_PROCESSES, timeout=30)
    if result["status"] == 0:
        return activity.compute_processes(result["stdout"])
    # nvidia-smi is blind while its libraries differ from the loaded module, and jobs still run then.
    holders = session.call(remote.probes.holders, paths=["/dev/nvidia-uvm"])
    return activity.compute_processes("".join(f"{holder['pid']}, {holder['command']}\n" for holder in holders))


def _reasons_against_a_reboot(host: Host) -> list[str]:
    session = host.session()
    reasons = []

    sessions = session.run_readonly(activity.SESSIONS)["stdout"]
    terminals = session.run_readonly(["who"])["stdout"]
    others = sorted(activity.logged_in(sessions, terminals) - {host.agent.login})
    if others:
        verb = "is" if len(others) == 1 else "are"
        reasons.append(f"{', '.join(others)} {verb} logged in")

    inhibitors = activity.shutdown_inhibitors(session.run_readonly(activity.INHIBITORS)["stdout"])
    if inhibitors:
        reasons.append(f"shutdown is inhibited by {abridged(inhibitors)}")
    return reasons


def who_would_be_interrupted(host: Host, rebooting: bool) -> str | None:
    """Return, in words, who is using the GPU, and for a reboot also who is using the host."""
    reasons = []
    jobs = gpu_jobs(host)
    if jobs:
        reasons.append(f"the GPU is in use by {abridged(jobs)}")
    if rebooting:
        reasons += _reasons_against_a_reboot(host)
    return " and ".join(reasons) or None


def peoples_processes(host: Host) -> list[str]:
    """Return the programs that people have left running, which a reboot would end."""
    processes = host.session().call(remote.people.peoples_processes)
    return [activity.describe_process(process) for process in processes]


def in_the_way(host: Host, consent: Consent, find_users: Callable[[], str | None]) -> str | None:
    """Return who is in the way. With `--force` nobody is, and with `--wait` this waits until nobody is."""
    if consent.force:
        return None
    users = find_users()
    while users and consent.wait and not consent.stop.is_set():
        host.announce(f"waiting: {users}")
        consent.stop.wait(POLL_SECONDS)
        users = find_users()
    return users


def stop_if_in_use(host: Host, consent: Consent, what: str, rebooting: bool) -> None:
    users = in_the_way(host, consent, lambda: who_would_be_interrupted(host, rebooting))
    if users:
        raise HeldBack(f"{what} is held back: {users}; {LATER}")
