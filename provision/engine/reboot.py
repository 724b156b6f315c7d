"""The one reboot. Only a new boot id proves it: an open port may still be the old system's."""

import time
from contextlib import suppress
from pathlib import Path

from provision.engine.guard import Consent, peoples_work
from provision.engine.host import Host
from provision.model.change import abridged
from provision.model.errors import HostError, Unreachable, Untrusted
from provision.resources.state import BOOT

START_UP_SECONDS = 120
# The same orderly shutdown, without asking logind. From systemd 257 on, `reboot -i` needs a password even for root.
_REBOOT_DESPITE_INHIBITORS = ["systemctl", "start", "--no-block", "--job-mode=replace-irreversibly", "reboot.target"]


def is_controller(host: Host) -> bool:
    """Reached over SSH or not, this machine must not reboot under the run."""
    own = Path("/proc/sys/kernel/random/boot_id")
    return host.target.login.local or (own.exists() and own.read_text().strip() == host.facts.boot_id)


def why_the_user_must_reboot(host: Host, consent: Consent) -> str | None:
    due, again = "a reboot is due", "then run this again"
    if is_controller(host):
        return f"{due}, and provision never reboots the machine it runs on; reboot, {again}"
    if not consent.reboot or host.target.settings.reboot == "never":
        return f"{due}; reboot the host, {again} to verify it"
    if not host.agent.is_root:
        return f"{due}, and {host.agent.login} cannot use sudo; reboot the host, {again}"
    return None


def why_not_to_reboot(host: Host, consent: Consent) -> str | None:
    """Only a host that has never had a driver, and that runs nobody's work, is rebooted without consent."""
    if reason := why_the_user_must_reboot(host, consent):
        return reason
    if consent.approved:
        return None
    if host.has_had_driver:
        return "a reboot is due on a host that has been in use; run this again with --yes"
    if work := peoples_work(host):
        return f"a reboot is due, and it would end {abridged(work)}; run this again with --yes"
    return None


def _reconnect(host: Host, timeout: int) -> None:
    deadline, pause = time.monotonic() + timeout, 0.5
    last = "it is still running the old boot"
    while time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(pause * 1.5, 8)
        try:
            host.agent = host.connector.connect(host.target.login, host.route)
            if host.agent.ask(BOOT)["id"] != host.facts.boot_id:
                return
            last = "it is still running the old boot"
        except Untrusted:
            raise
        except HostError as error:  # while it starts, even logins are refused
            last = str(error)
        host.agent.close()
        host.session().say("output", last)
    raise Unreachable(f"the host did not come back within {timeout} s of the reboot", [last], "look at its console")


def reboot(host: Host, timeout: int, force: bool) -> None:
    host.announce("rebooting")
    host.network.close(host.agent, discard_parts=True)
    command = _REBOOT_DESPITE_INHIBITORS if force else ["systemctl", "reboot"]
    with suppress(Unreachable):  # it may go down before it answers
        result = host.session().look(command)
        if result["status"] > 0:
            raise HostError("the host refused to reboot", result["stderr"].splitlines(), "reboot it, then apply again")
    host.agent.close()
    _reconnect(host, timeout)
    # sshd answers before udev has loaded every module.
    deadline = time.monotonic() + START_UP_SECONDS
    while time.monotonic() < deadline:
        if host.session().look(["systemctl", "is-system-running"])["stdout"].strip() not in (
            "initializing",
            "starting",
        ):
            break
        time.sleep(1)
