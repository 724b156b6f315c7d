"""Running apt and dpkg with no prompts, waiting for their locks."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from provision.artifacts.tools import apt_options, fetching
from provision.model.errors import HostError
from provision.model.events import Event
from provision.transport.session import CommandFailed, Session

ENVIRONMENT = {
    "DEBIAN_FRONTEND": "noninteractive",
    "APT_LISTCHANGES_FRONTEND": "none",
    "NEEDRESTART_MODE": "l",
    "UCF_FORCE_CONFFOLD": "1",
}
# By default apt also upgrades whatever shares a source package with what is named, so headers would bring a kernel.
ONLY_WHAT_IS_NAMED = ["-o", "APT::Get::Upgrade-By-Source-Package=false"]
_UNATTENDED = ["-y", "-q", "-o", "Dpkg::Options::=--force-confdef", "-o", "Dpkg::Options::=--force-confold"]
CONFIGURE_ALL = ["dpkg", "--force-confdef", "--force-confold", "--configure", "-a"]
_LOCKS = [
    "/var/lib/dpkg/lock-frontend",
    "/var/lib/dpkg/lock",
    "/var/lib/apt/lists/lock",
    "/var/cache/apt/archives/lock",
]


def _download_progress(line: str) -> tuple[int, int, str] | None:
    found = re.match(r"dlstatus:\d+:([\d.]+):(.*)|pmstatus:.*?:[\d.]+:(.*)", line)
    return (int(float(found[1] or 0)), 100 if found[1] else 0, found[2] or found[3] or "") if found else None


def run_waiting_for_locks(session: Session, argv: Sequence[str], timeout: int = 600) -> list[str]:
    """Automatic updates often hold apt's locks, above all just after a boot."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            return session.change(argv, ENVIRONMENT, progress=_download_progress)
        except CommandFailed as error:
            busy = [line for line in error.lines if re.search(r"Could not get lock|lock was locked|is locked by", line)]
            if not busy:
                raise
            holders = ", ".join(f"pid {p['pid']} ({p['command']})" for p in session.do("holders", paths=_LOCKS))
            if time.monotonic() > deadline:
                hint = "let it finish, then apply again; never delete the lock"
                raise HostError(f"apt's lock is still held after {timeout} s", [holders or busy[0]], hint) from None
            session.emit(Event(session.host, "step", f"waiting for apt's lock, held by {holders or 'another program'}"))
            time.sleep(3)


def apt_get(session: Session, arguments: Sequence[str], lock_timeout: int = 600) -> list[str]:
    options = [*apt_options(session), *_UNATTENDED, *ONLY_WHAT_IS_NAMED, "-o", "APT::Status-Fd=1"]
    command = ["apt-get", *options, *arguments]
    attempt = partial(fetching, session, partial(run_waiting_for_locks, session, command, lock_timeout))
    try:
        return attempt()
    except CommandFailed as error:
        if "dpkg was interrupted" not in "".join(error.lines):
            raise
    with suppress(CommandFailed):  # apt says what is left
        run_waiting_for_locks(session, CONFIGURE_ALL, lock_timeout)
    return attempt()
