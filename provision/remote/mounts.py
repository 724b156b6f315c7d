"""Disks and folders that are mounted inside a folder. What they hold is never ours to move or delete."""

import os
import re
from typing import Any, List

from provision.remote.wire import Failure

# The kernel writes a space in a mount point as \040, and other awkward bytes likewise.
_OCTAL_ESCAPE = rb"\\([0-7]{3})"
_MOUNT_POINT_COLUMN = 4


def _escaped_byte(match: Any) -> bytes:
    return bytes([int(match.group(1), 8)])


def _mount_points() -> List[str]:
    """Return all mount points. `os.path.ismount` would miss a folder that is bound from the same disk."""
    points = []
    with open("/proc/self/mountinfo", "rb") as table:
        for line in table:
            escaped = line.split(b" ")[_MOUNT_POINT_COLUMN]
            points.append(os.fsdecode(re.sub(_OCTAL_ESCAPE, _escaped_byte, escaped)))
    return points


def mounts_in(folder: str) -> List[str]:
    """Return the mount points at or below a folder."""
    inside = os.path.realpath(folder).rstrip("/") + "/"
    return sorted({point for point in _mount_points() if (point + "/").startswith(inside)})


def refuse_mounts_in(folder: str) -> None:
    """Fail if something is mounted in a folder. Deleting the folder would empty the mount, and only then fail."""
    mounts = mounts_in(folder)
    if mounts:
        message = "{} was not removed, since something is mounted on {}; unmount it, then run this again"
        raise Failure(message.format(os.path.realpath(folder), ", ".join(mounts)))
