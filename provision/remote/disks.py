"""What is mounted on a folder, and whether a disk is there to mount. Nothing here changes anything."""

import os
from typing import Any, Dict, Optional

from provision.remote.commands import run
from provision.remote.mounts import mount_table

_NAMES_FOR_A_DEVICE = ("UUID=", "LABEL=", "PARTUUID=", "PARTLABEL=")


def _device_of(source: str) -> Optional[str]:
    """Return the path of the device that a source names, "" if it is missing, or None if it names no device."""
    if source.startswith(_NAMES_FOR_A_DEVICE):
        source = run(["findfs", source])["stdout"].strip()
        return os.path.realpath(source) if source else ""
    if source.startswith("/") and not source.startswith("//"):
        return os.path.realpath(source) if os.path.exists(source) else ""
    return None


def _is_mount_of(mounted: Dict[str, str], path: str, source: str, device: Optional[str]) -> bool:
    if mounted["fstype"] == "autofs":  # systemd mounts it when somebody looks
        return True
    if device and os.path.isdir(device):
        return os.path.samefile(device, path)
    if device and os.path.isfile(device):
        return mounted["source"].startswith("/dev/loop")
    if device:
        return os.path.realpath(mounted["source"]) == device or os.stat(path).st_dev == os.stat(device).st_rdev
    return mounted["source"].rstrip("/") == source.rstrip("/")


def mount_status(path: str, source: str) -> Dict[str, Any]:
    """Return how things stand for mounting a source on a folder.

    mounted: the source of what is mounted there, or None. `is_ours` says whether that is this source.
    is_missing: the source names a device or a folder that is not there. `is_folder`: it names a folder.
    names: what the folder holds, which a mount would hide. This is not read while something is mounted.
    """
    # Looking at a mount point can hang while its server is down, so the table is asked first.
    point = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
    mounts = [entry for entry in mount_table() if entry["path"] == point]
    if not mounts and os.path.islink(point):
        mounts = [entry for entry in mount_table() if entry["path"] == os.path.realpath(point)]
    device = _device_of(source)
    names = []  # type: list[str]
    if not mounts and os.path.isdir(path):
        names = sorted(os.listdir(path))
    return {
        "mounted": mounts[-1]["source"] if mounts else None,
        "is_ours": bool(mounts) and _is_mount_of(mounts[-1], path, source, device),
        "is_missing": device == "",
        "is_folder": os.path.isdir(device or ""),
        "names": names,
    }
