"""Who a disruptive step, a reboot or a change to an env would interrupt."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from provision.engine.host import Host
from provision.facts import activity
from provision.model.change import abridged

IF_STILL_IN_USE = "; apply leaves it as it is while that runs"
LATER = "try again later, or with --wait or --force"
STILL_DRAINED = "the host stays drained until a whole `provision apply` verifies it"
POLL_SECONDS = 3


class HeldBack(Exception):
    """The work stops here for now, and the host is sound."""


@dataclass(frozen=True)
class Consent:
    approved: bool = False  # by --yes, or on a terminal
    force: bool = False
    wait: bool = False
    reboot: bool = True
    began: float = field(default_factory=time.time)  # tells this run from others in the hosts' records
    stop: threading.Event = field(default_factory=threading.Event)  # set by Ctrl-C
    exact: bool = False  # a saved plan: apt must do just what it lists


def gpu_jobs(host: Host) -> list[str]:
    session = host.session()
    if not host.facts.gpus:
        return []
    result = session.look(activity.COMPUTE_PROCESSES, timeout=30)
    # nvidia-smi is blind while its libraries differ from the loaded module, and jobs still run then.
    listing = (
        "".join(f"{p['pid']}, {p['command']}\n" for p in session.do("holders", paths=["/dev/nvidia-uvm"]))
        if result["status"]
        else result["stdout"]
    )
    return activity.compute_processes(listing)


def _against_a_reboot(host: Host) -> list[str]:
    session, reasons = host.session(), []
    accounts = activity.logged_in(session.look(activity.SESSIONS)["stdout"], session.look(["who"])["stdout"])
    if others := sorted(accounts - {host.agent.login}):
        reasons.append(f"{', '.join(others)} {'are' if others[1:] else 'is'} logged in")
    if inhibitors := activity.shutdown_inhibitors(session.look(activity.INHIBITORS)["stdout"]):
        reasons.append(f"shutdown is inhibited by {abridged(inhibitors)}")
    return reasons


def interrupted_by(host: Host, rebooting: bool) -> str | None:
    reasons = []
    if jobs := gpu_jobs(host):
        reasons.append(f"the GPU is in use by {abridged(jobs)}")
    if rebooting:
        reasons += _against_a_reboot(host)
    return " and ".join(reasons) or None


def peoples_work(host: Host) -> list[str]:
    return [f"pid {each['pid']} ({each['command']})" for each in host.session().do("peoples_processes")]


def in_the_way(host: Host, consent: Consent, look: Callable[[], str | None]) -> str | None:
    """Who is, once `--wait` and `--force` have had their say."""
    found = None if consent.force else look()
    while found and consent.wait and not consent.stop.is_set():
        host.announce(f"waiting: {found}")
        consent.stop.wait(POLL_SECONDS)
        found = look()
    return found


def stop_if_in_use(host: Host, consent: Consent, what: str, rebooting: bool) -> None:
    if reasons := in_the_way(host, consent, lambda: interrupted_by(host, rebooting)):
        raise HeldBack(f"{what} is held back: {reasons}; {LATER}")
