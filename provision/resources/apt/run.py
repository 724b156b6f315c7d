"""Runs apt and dpkg with no prompts, and waits for their locks."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress

from provision import remote
from provision.downloads.session import Session
from provision.downloads.tools import apt_options, fetching
from provision.model.errors import HostError
from provision.model.events import Event
from provision.transport.session import CommandFailed

ENVIRONMENT = {
    "DEBIAN_FRONTEND": "noninteractive",
    "APT_LISTCHANGES_FRONTEND": "none",
    "NEEDRESTART_MODE": "l",
    "UCF_FORCE_CONFFOLD": "1",
}
# By default apt also upgrades whatever shares a source package with what is named, so headers would bring a kernel.
ONLY_WHAT_IS_NAMED = ["-o", "APT::Get::Upgrade-By-Source-Package=false"]
# apt otherwise downloads as the account `_apt`, which cannot write to root's folders.
DOWNLOAD_AS_ROOT = ["-o", "APT::Sandbox::User=root"]
CONFIGURE_ALL = ["dpkg", "--force-confdef", "--force-confold", "--configure", "-a"]
LOCK_TIMEOUT_SECONDS = 600

_UNATTENDED = ["-y", "-q"]
_KEEP_EDITED_FILES = ["-o", "Dpkg::Options::=--force-confdef", "-o", "Dpkg::Options::=--force-confold"]
_CHOOSES_FOR_EDITED_FILES = re.compile(r"Dpkg::Options::=--force-conf(old|new)")
_REPORT_PROGRESS = ["-o", "APT::Status-Fd=1"]
_LOCK_POLL_SECONDS = 3
_LOCK_FILES = [
    "/var/lib/dpkg/lock-frontend",
    "/var/lib/dpkg/lock",
    "/var/lib/apt/lists/lock",
    "/var/cache/apt/archives/lock",
]
_LOCK_IS_TAKEN = re.compile(r"Could not get lock|lock was locked|is locked by")
# Matches `dlstatus:3:42.5:Retrieving file 3 of 7`.
_DOWNLOAD_STATUS = re.compile(r"dlstatus:\d+:(?P<percent>[\d.]+):(?P<text>.*)")
# Matches `pmstatus:tree:20.0:Unpacking tree (amd64)`.
_INSTALL_STATUS = re.compile(r"pmstatus:.*?:[\d.]+:(?P<text>.*)")


def _read_progress(line: str) -> tuple[int, int, str] | None:
    """Return how much is done, out of how much, and the text to show. Return None for a line of ordinary output."""
    if downloading := _DOWNLOAD_STATUS.match(line):
        return int(float(downloading["percent"])), 100, downloading["text"]
    if installing := _INSTALL_STATUS.match(line):
        return 0, 0, installing["text"]
    return None


def _describe_lock_holders(session: Session) -> str:
    processes = session.call(remote.probes.holders, paths=_LOCK_FILES)
    return ", ".join(f"pid {process['pid']} ({process['command']})" for process in processes)


def run_waiting_for_locks(session: Session, argv: Sequence[str], timeout: int = LOCK_TIMEOUT_SECONDS) -> list[str]:
    """Run a command, again and again while another program holds apt's locks. Return its last lines.

    Automatic updates often hold those locks, above all just after a boot.
    """
    deadline = time.monotonic() + timeout
    while True:
        try:
            return session.run_job(argv, ENVIRONMENT, progress=_read_progress)
        except CommandFailed as error:
            lock_errors = [line for line in error.lines if _LOCK_IS_TAKEN.search(line)]
            if not lock_errors:
                raise
        holders = _describe_lock_holders(session)
        if time.monotonic() > deadline:
            hint = "let it finish, then apply again; never delete the lock"
            raise HostError(f"apt's lock is still held after {timeout} s", [holders or lock_errors[0]], hint)
        session.emit(Event(session.host, "step", f"waiting for apt's lock, held by {holders or 'another program'}"))
        time.sleep(_LOCK_POLL_SECONDS)


def apt_get(session: Session, arguments: Sequence[str], lock_timeout: int = LOCK_TIMEOUT_SECONDS) -> list[str]:
    """Run apt-get and return its last lines. If an interrupted dpkg is in its way, finish that and run it again."""
    command = ["apt-get", *apt_options(session), *_UNATTENDED]
    if not any(_CHOOSES_FOR_EDITED_FILES.fullmatch(word) for word in arguments):
        command += _KEEP_EDITED_FILES
    command += [*ONLY_WHAT_IS_NAMED, *_REPORT_PROGRESS, *arguments]

    def run() -> list[str]:
        return run_waiting_for_locks(session, command, lock_timeout)

    try:
        return fetching(session, run)
    except CommandFailed as error:
        if "dpkg was interrupted" not in "".join(error.lines):
            raise
    with suppress(CommandFailed):  # if dpkg cannot finish, apt's own error will say what is left
        run_waiting_for_locks(session, CONFIGURE_ALL, lock_timeout)
    return fetching(session, run)


def values_of_run(lines: Sequence[str], has_refreshed: bool = False) -> dict[str, object]:
    """Return what `register` stores of a run of apt. Both of its streams are in `stdout`."""
    output = {"stdout": "\n".join(lines), "stdout_lines": list(lines), "stderr": "", "stderr_lines": []}
    return {**output, "cache_updated": has_refreshed}


def dpkg_install(session: Session, deb: str) -> None:
    """Install a package's file without apt. Edited configuration files stay, and deleted ones come back."""
    run_waiting_for_locks(session, ["dpkg", "--force-confold", "--force-confmiss", "-i", deb])
