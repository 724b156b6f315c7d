"""Disks and folders that are mounted inside a folder. What they hold is never ours to move or delete."""

import os
import re
from typing import Any, Dict, List

from provision.remote.wire import Failure

# The kernel writes a space in a mount point as \040, and other awkward bytes likewise.
_OCTAL_ESCAPE = rb"\\([0-7]{3})"


def _escaped_byte(match: Any) -> bytes:
    return bytes([int(match.group(1), 8)])


def unescaped(field: bytes) -> str:
    return os.fsdecode(re.sub(_OCTAL_ESCAPE, _escaped_byte, field))


def mount_table() -> List[Dict[str, str]]:
    """Return the `path`, `source`, `fstype`, `device` number and `root` within the source of each mount, in order.

    `os.path.ismount` would miss a folder that is bound from the same disk.
    """
    mounts = []
    with open("/proc/self/mountinfo", "rb") as table:
        for line in table:
            own_fields, _, source_fields = line.partition(b" - ")
            _id, _parent, device, root, path = map(unescaped, own_fields.split(b" ")[:5])
            fstype, source = map(unescaped, source_fields.split(b" ")[:2])
            mounts.append({"path": path, "source": source, "fstype": fstype, "device": device, "root": root})
    return mounts


def mounts_in(folder: str) -> List[str]:
    """Return the mount points at or below a folder."""
    inside = os.path.realpath(folder).rstrip("/") + "/"
    return sorted({mount["path"] for mount in mount_table() if (mount["path"] + "/").startswith(inside)})


def refuse_mounts_in(folder: str) -> None:
    """Fail if something is mounted in a folder. Deleting the folder would empty the mount, and only then fail."""
    mounts = mounts_in(folder)
    if mounts:
        message = "{} was not removed, since something is mounted on {}; unmount it, then run this again"
        raise Failure(message.format(os.path.realpath(folder), ", ".join(mounts)))
