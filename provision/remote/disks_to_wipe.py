"""Which mounts a reinstall of Ubuntu would erase: those on the disks that hold the system."""

import glob
import os
from typing import Dict, List, Set

from provision.remote.mounts import mount_table

# These hold nothing that outlasts a reboot, or only the images of packages and containers.
_TRANSIENT_TYPES = (
    "autofs",
    "devtmpfs",
    "nsfs",
    "overlay",
    "ramfs",
    "rpc_pipefs",
    "squashfs",
    "tmpfs",
    "fuse.snapfuse",
)
_TRANSIENT_FOLDERS = ("/dev/", "/proc/", "/run/", "/sys/")


def _disks_under(block_folder: str) -> Set[str]:
    """Return the whole disks behind a folder of /sys, through any partitions, RAID, LVM and encryption."""
    block_folder = os.path.realpath(block_folder)
    if os.path.exists(block_folder + "/partition"):
        return _disks_under(os.path.dirname(block_folder))
    disks = set()  # type: set[str]
    for lower in glob.glob(glob.escape(block_folder) + "/slaves/*"):
        disks |= _disks_under(lower)
    return disks or {block_folder}


def _disks_of(mount: Dict[str, str]) -> Set[str]:
    if mount["fstype"] == "zfs":
        return {"pool " + mount["source"].partition("/")[0]}
    if mount["source"].startswith("/dev/") and os.path.exists(mount["source"]):
        number = os.stat(mount["source"]).st_rdev  # btrfs gives its mounts numbers that are no device's
        return _disks_under("/sys/dev/block/{}:{}".format(os.major(number), os.minor(number)))
    return _disks_under("/sys/dev/block/" + mount["device"])


def fates_of_mounts() -> Dict[str, str]:
    """Return `wiped`, `kept` or `transient` for each mount point."""
    mounts = {mount["path"]: mount for mount in mount_table()}  # a later mount hides an earlier one
    system_disks = _disks_of(mounts["/"])
    fates = {}
    for path, mount in mounts.items():
        if path == "/":
            fates[path] = "wiped"
        elif mount["fstype"] in _TRANSIENT_TYPES or (path + "/").startswith(_TRANSIENT_FOLDERS):
            fates[path] = "transient"
        else:
            fates[path] = "wiped" if _disks_of(mount) & system_disks else "kept"
    return fates


def fate_of(path: str, fates: Dict[str, str]) -> str:
    """Return the fate of the mount that holds a path."""
    while path not in fates:
        path = os.path.dirname(path)
    return fates[path]


def wiped_among(paths: List[str]) -> List[str]:
    """Return those of the paths that a reinstall would erase."""
    fates = fates_of_mounts()
    wiped = []
    for path in paths:
        # A link is followed only where it is on the system's disk, since another's server may be down.
        if fate_of(path, fates) == "wiped" and fate_of(os.path.realpath(path), fates) == "wiped":
            wiped.append(path)
    return wiped
