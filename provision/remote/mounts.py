"""Disks and folders that are mounted inside a folder. What they hold is never ours to move or delete."""

import os
import re
from typing import List

from provision.remote.wire import Failure


def _mount_points() -> List[str]:
    """`os.path.ismount` does not see a folder that is bound from the same disk."""
    points = []
    with open("/proc/self/mountinfo", "rb") as table:
        for line in table:
            escaped = line.split(b" ")[4]
            points.append(os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code.group(1), 8)]), escaped)))
    return points


def mounts_in(folder: str) -> List[str]:
    """Return the mount points at or below a folder."""
    inside = os.path.realpath(folder).rstrip("/") + "/"
    return sorted({point for point in _mount_points() if (point + "/").startswith(inside)})


def refuse_mounts_in(folder: str) -> None:
    """Deleting a folder would empty whatever is mounted in it, and only then fail."""
    mounts = mounts_in(folder)
    if mounts:
        message = "{} was not removed, since something is mounted on {}; unmount it, then run this again"
        raise Failure(message.format(os.path.realpath(folder), ", ".join(mounts)))
