"""Background processes, each family in a cgroup of its own.

The cgroup keeps the hosts' systemds apart, and lists exactly the processes that we started.
"""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from .errors import SandboxError
from .sources import CHECKOUT

CGROUPS = Path("/sys/fs/cgroup")
STOP_SECONDS = 60


def start(group: str, module: str, argument: Path, log: Path) -> None:
    """Run one of this package's modules, detached. Its mounts are private and go when it does."""
    folders = _folders(group)
    for folder in folders:
        folder.mkdir(exist_ok=True)

    def join_group() -> None:
        for folder in folders:
            (folder / "cgroup.procs").write_text(str(os.getpid()))

    with log.open("ab") as output:
        subprocess.Popen(
            ["unshare", "--mount", sys.executable, "-B", "-m", f"tests.sandbox.{module}", str(argument)],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=CHECKOUT,
            start_new_session=True,
            preexec_fn=join_group,
        )


def members(group: str) -> set[int]:
    pids: set[int] = set()
    for top in _folders(group):
        for folder, _, _ in os.walk(top):
            # A host's systemd removes cgroups as we walk.
            with contextlib.suppress(OSError):
                pids.update(map(int, Path(folder, "cgroup.procs").read_text().split()))
    return pids - {0}


def stop(group: str) -> None:
    deadline = time.monotonic() + STOP_SECONDS
    while any(top.exists() for top in _folders(group)):
        if time.monotonic() > deadline:
            raise SandboxError(f"processes {sorted(members(group))} of {group} would not stop")
        # All are frozen first. In a real power cut, dpkg has no time to see its script die and to tidy up after it.
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in members(group):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)
        time.sleep(0.05)
        for top in _folders(group):
            for folder, _, _ in os.walk(top, topdown=False):
                with contextlib.suppress(OSError):
                    os.rmdir(folder)


def _folders(group: str) -> list[Path]:
    if (CGROUPS / "cgroup.controllers").exists():
        return [CGROUPS / group]
    folders = [CGROUPS / name / group for name in ("unified", "systemd") if (CGROUPS / name).is_dir()]
    if not folders:
        raise SandboxError(f"the hosts need cgroups, and there are none under {CGROUPS}")
    return folders
