"""Tells whether systemd has read the files that define its units since they last changed."""

import contextlib
import glob
import os
import time
from typing import Iterator, List, Optional

# systemd reads these at each reload, either itself or through a generator.
_FOLDERS = (
    "/etc/systemd/system",
    "/etc/systemd/system.conf.d",
    "/etc/systemd/system-generators",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
    "/etc/containers/systemd",
    "/etc/init.d",
)
_FILES = ("/etc/systemd/system.conf", "/etc/fstab", "/etc/crypttab")


def _definitions() -> Iterator[str]:
    """Yield folders too, since that is where the removal of a file shows."""
    yield from _FILES
    for top in sorted({os.path.realpath(folder) for folder in _FOLDERS}):
        for folder, _, names in os.walk(top):
            yield folder
            for name in names:
                yield os.path.join(folder, name)


def changed_since_reload() -> Optional[List[str]]:
    """Return the files and folders that have changed since systemd read them, or None if that cannot be told.

    systemd's own `NeedDaemonReload` misses fstab, and a file that was put back with its old time of modification.
    """
    # Each reload makes the generators' folders anew.
    reloads = [os.stat(folder).st_ctime for folder in glob.glob("/run/systemd/generator*")]
    now = time.time()
    if not reloads or min(reloads) > now:
        return None
    changed = []
    for path in _definitions():
        with contextlib.suppress(OSError):
            # A time in the future comes from a clock that was wrong, and would ask for a reload on every run.
            if min(reloads) < os.stat(path).st_ctime <= now:
                changed.append(path)
    return changed
