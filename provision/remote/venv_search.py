"""Finds virtualenvs, which nothing keeps a list of. The search goes level by level, for as long as it is allowed."""

import collections
import os
import pwd
import re
import time
from typing import Any, Dict, List

from provision.remote.mounts import mount_table
from provision.remote.paths import name_of
from provision.remote.probes import read

_DEEPEST_LEVEL = 6
_HIDDEN_HOMES_OF_ENVS = (".virtualenvs", ".venvs", ".envs")  # other hidden folders have tools' own virtualenvs
_NEVER_ENTERED = ("node_modules", "__pycache__", "site-packages", "snap", "lost+found")
_MOST_NAMES = 2000  # a folder with more is a dataset
_OF_THE_SYSTEM = [
    "bin",
    "boot",
    "dev",
    "etc",
    "home",
    "lib",
    "lib32",
    "lib64",
    "libx32",
    "proc",
    "root",
    "run",
    "sbin",
    "snap",
    "sys",
    "tmp",
    "usr",
    "var",
]
_LOCAL_TYPES = ("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "overlay")


def _is_virtualenv(folder: str) -> bool:
    return os.path.isfile(folder + "/pyvenv.cfg") and os.path.lexists(folder + "/bin/python")


def _subfolders(folder: str, closed: List[str]) -> List[str]:
    try:
        names = sorted(os.listdir(folder))
    except OSError:
        return []
    if "conda-meta" in names or len(names) > _MOST_NAMES:
        return []
    paths = [os.path.join(folder, name) for name in names if name not in _NEVER_ENTERED]
    return [path for path in paths if path not in closed and not os.path.islink(path) and os.path.isdir(path)]


def _search(roots: List[str], closed: List[str], seconds: float) -> Dict[str, Any]:
    deadline = time.monotonic() + seconds
    waiting = collections.deque((root, root, 0) for root in roots)
    owners = {}
    while waiting and time.monotonic() < deadline:
        root, folder, level = waiting.popleft()
        name = os.path.basename(folder)
        if _is_virtualenv(folder):
            if ".provision-" not in name:  # the copy that a rebuild has set aside
                owners[folder] = name_of(pwd.getpwuid, os.stat(folder).st_uid)
        elif level < _DEEPEST_LEVEL and (not name.startswith(".") or name in _HIDDEN_HOMES_OF_ENVS):
            waiting.extend((root, path, level + 1) for path in _subfolders(folder, closed))
    return {"owners": owners, "unfinished": sorted({root for root, _folder, _level in waiting})}


def _remote_mount_points() -> List[str]:
    """Return the mount points that are not to be touched, since looking at one hangs while its server is down."""
    return [mount["path"] for mount in mount_table() if mount["fstype"] not in _LOCAL_TYPES]


def virtualenvs_in_home(seconds: float) -> Dict[str, Any]:
    """Return the `owners` of the virtualenvs by their folders, and the roots whose search is `unfinished`."""
    return _search([os.path.expanduser("~")], _remote_mount_points(), seconds)


def virtualenvs_outside_homes(seconds: float) -> Dict[str, Any]:
    """Search /usr/local and the top folders that are not the system's, such as /opt and /data."""
    closed = _remote_mount_points() + [entry.pw_dir for entry in pwd.getpwall() if entry.pw_uid >= 1000]
    roots = [path for path in _subfolders("/", closed) if path[1:] not in _OF_THE_SYSTEM]
    return _search(roots + ["/usr/local"], closed, seconds)


def virtualenvs_made_from(prefix: str, seconds: float) -> List[str]:
    """Return the virtualenvs that run on this installation's own Python, as far as this account can see them."""
    homes = [entry.pw_dir for entry in pwd.getpwall() if entry.pw_uid == 0 or entry.pw_uid >= 1000]
    closed = _remote_mount_points()
    local_homes = [home for home in homes if not any((home + "/").startswith(path + "/") for path in closed)]
    folders = list(_search([os.path.expanduser("~")] + local_homes, closed, seconds / 2)["owners"])
    folders += virtualenvs_outside_homes(seconds / 2)["owners"]

    programs = os.path.realpath(prefix + "/bin")
    found = set()
    for folder in folders:
        base = re.search(r"(?m)^home *= *(.+)$", read(folder + "/pyvenv.cfg"))
        if base and os.path.realpath(base.group(1)) == programs:
            found.add(folder)
    return sorted(found)
