"""Finds what is on the disk that a reinstall would wipe, and that no package and no inventory would bring back.

It lists the places first, which is quick. Then it measures them all by turns, so that one huge folder does not use up
the time of the others.
"""

import collections
import contextlib
import filecmp
import glob
import os
import pwd
import re
import stat
import time
from typing import Any, Dict, Iterator, List, Optional, Set

from provision.remote.disks_to_wipe import fate_of, fates_of_mounts
from provision.remote.env_places import KEPT_ENVS
from provision.remote.files import digest
from provision.remote.generated_files import is_generated
from provision.remote.paths import name_of
from provision.remote.probes import read
from provision.remote.read_only import is_real_folder

NOT_SEARCHED = ("/tmp", "/var/tmp", "/var/cache", "/var/log")
# No package lists these, and what is in them is better named piece by piece.
_SEEN_THROUGH = (
    r"/(opt|srv|mnt|media|home)|/usr/local(/\w+)?|/etc/systemd/(system|user)(/[^/]+)?|/var/spool/cron(/\w+)?"
)
# The packages' scripts copy these into place.
_ORIGINALS = {
    "/etc/profile": "/usr/share/base-files/profile",
    "/etc/inputrc": "/usr/share/readline/inputrc",
    "/etc/nsswitch.conf": "/usr/share/libc-bin/nsswitch.conf",
    "/root/.bashrc": "/usr/share/base-files/dot.bashrc",
    "/root/.profile": "/usr/share/base-files/dot.profile",
}
_SYSTEM_FOLDERS = ("/etc/", "/usr/", "/lib", "/bin/", "/sbin/")
_CONFFILE = r"(?m)^ (/.*) ([0-9a-f]{32})(?: obsolete)?$"  # in dpkg's status
_UCF_FILE = r"(?m)^([0-9a-f]{32}) +(/.*)$"


def _packages_paths() -> Set[str]:
    """Return every path that a package has. With a merged /usr, one that it lists in /lib is in /usr/lib too."""
    merged = tuple(folder + "/" for folder in ("/bin", "/sbin", "/lib", "/lib32", "/lib64") if os.path.islink(folder))
    paths = set(read("/var/lib/dpkg/diversions").splitlines())
    for listing in glob.glob("/var/lib/dpkg/info/*.list"):
        paths.update(read(listing).splitlines())
    paths.update(["/usr" + path for path in paths if path.startswith(merged)])
    return paths | {folder.rstrip("/") for folder in merged} | {"/usr" + folder.rstrip("/") for folder in merged}


def _digests_of_settings() -> Dict[str, str]:
    """Return the MD5 that each configuration file had when its package installed it."""
    digests = dict(re.findall(_CONFFILE, read("/var/lib/dpkg/status")))
    digests.update({path: md5 for md5, path in re.findall(_UCF_FILE, read("/var/lib/ucf/hashfile"))})
    return digests


def _with_real_parent(path: str) -> str:
    """Follow the links above a path. If the path itself is a link, only that link comes back."""
    return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))


def _is_placeholder(path: str) -> bool:
    """Return whether this is one of the empty files that packages' scripts leave for an administrator to fill."""
    return path.startswith("/etc/apparmor.d/local/") and not read(path).strip()


def _is_copy_of(path: str, original: str) -> bool:
    return os.access(path, os.R_OK) and os.path.isfile(original) and filecmp.cmp(path, original, shallow=False)


class _Place:
    """A file or a folder that would be lost, and how far it has been measured."""

    def __init__(self, path: str, kind: str) -> None:
        self.path = path
        self.kind = kind
        self.bytes = 0
        self.files = 0
        self.waiting = collections.deque([path])


class _Search:
    def __init__(self, homes: List[str], covered: List[str], seconds: float) -> None:
        self.deadline = time.monotonic() + seconds
        self.homes = homes
        self.covered = set(covered) | {_with_real_parent(path) for path in covered}
        self.fates = fates_of_mounts()
        self.packaged = _packages_paths()
        self.digests = _digests_of_settings()
        self.places = []  # type: list[_Place]
        self.checkouts = {}  # type: dict[str, str]
        self.unreadable = []  # type: list[str]
        self.unfinished = []  # type: list[str]

    def _has_time(self) -> bool:
        return time.monotonic() < self.deadline

    def _paths_in(self, folder: str) -> Iterator[str]:
        """Yield what is in a folder, except for other disks and what the inventory brings back."""
        try:
            names = sorted(os.listdir(folder))
        except OSError:
            self.unreadable.append(folder)
            return
        if ".git" in names and folder not in self.covered:
            self.checkouts[folder] = name_of(pwd.getpwuid, os.stat(folder).st_uid)
        for name in names:
            path = os.path.join(folder, name)
            if path not in self.covered and name != KEPT_ENVS and self.fates.get(path, "wiped") == "wiped":
                yield path

    def _is_packages_link(self, path: str) -> bool:
        """Return whether this is a link that a package's script has made, as to enable a unit or an alternative."""
        if not os.path.islink(path):
            return False
        if os.readlink(path).startswith("/etc/alternatives/"):
            return True
        target = os.path.realpath(path)
        is_where_packages_link = path.startswith(_SYSTEM_FOLDERS) and not path.startswith("/usr/local/")
        return target in self.covered or (is_where_packages_link and target in self.packaged)

    def _is_edited(self, path: str) -> bool:
        try:
            return os.path.isfile(path) and digest(path, "md5") != self.digests[path]
        except OSError:
            self.unreadable.append(path)
            return False

    def _is_opened(self, folder: str) -> bool:
        """Return whether a folder's contents are judged one by one."""
        if folder.startswith("/var/lib/"):
            return False
        if folder in self.packaged or re.fullmatch(_SEEN_THROUGH, folder):
            return True
        is_a_conda = folder + "/conda-meta" in self.covered
        return is_a_conda or any(home.startswith(folder + "/") for home in self.homes)

    def list_system(self) -> None:
        waiting = collections.deque(["/"])
        while waiting and self._has_time():
            for path in self._paths_in(waiting.popleft()):
                if path in self.homes or path in NOT_SEARCHED or is_generated(path):
                    continue
                if path in _ORIGINALS and _is_copy_of(path, _ORIGINALS[path]):
                    continue
                if path in self.digests:
                    if self._is_edited(path):
                        self.places.append(_Place(path, "edited"))
                elif is_real_folder(path):
                    if self._is_opened(path):
                        waiting.append(path)
                    else:
                        self.places.append(_Place(path, "folder"))
                elif path not in self.packaged and not self._is_packages_link(path) and not _is_placeholder(path):
                    self.places.append(_Place(path, "file"))
        self.unfinished += sorted({"/" + folder.split("/")[1] for folder in waiting})

    def list_home(self, home: str) -> None:
        for path in self._paths_in(home):
            skeleton = os.path.join("/etc/skel", os.path.basename(path))
            if not _is_copy_of(path, _ORIGINALS.get(path, skeleton)):
                self.places.append(_Place(path, "in home"))

    def _measure_some(self, place: _Place) -> None:
        for _turn in range(min(len(place.waiting), 200)):
            path = place.waiting.pop()
            try:
                status = os.lstat(path)
            except OSError:  # it has gone since it was listed
                continue
            if stat.S_ISDIR(status.st_mode):
                place.waiting.extend(self._paths_in(path))
            elif (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)) and not self._comes_back(path):
                place.bytes += status.st_size
                place.files += 1

    def _comes_back(self, path: str) -> bool:
        return path.endswith(".pyc") or (path in self.packaged and path not in self.digests)

    def measure(self) -> None:
        unmeasured = self.places
        while unmeasured:
            for place in unmeasured:
                self._measure_some(place)
            unmeasured = [place for place in unmeasured if place.waiting and self._has_time()]


def _described(place: _Place) -> Optional[Dict[str, Any]]:
    if not (place.files or place.waiting) or not os.path.lexists(place.path):
        return None
    return {
        "path": place.path,
        "kind": place.kind,
        "owner": name_of(pwd.getpwuid, os.lstat(place.path).st_uid),
        "bytes": place.bytes,
        "at_least": bool(place.waiting),
        "link": os.readlink(place.path) if os.path.islink(place.path) else None,
    }


def leftovers(homes: List[str], covered: List[str], seconds: float) -> Dict[str, Any]:
    """Search for about this long. `covered` are the files and folders that the inventory brings back.

    places: each with its `path`, `owner`, `bytes`, `at_least`, `link` and `kind` (edited, file, folder or `in home`).
    checkouts: the owner of each git checkout, by its folder.
    kept: the mounts on other disks and servers, which were not searched.
    unreadable, unfinished: the paths that could not be read, and the top folders for which the time was too short.
    """
    search = _Search(homes, covered, seconds)
    for home in homes:
        if fate_of(home, search.fates) == "wiped" and is_real_folder(home):
            search.list_home(home)
    search.list_system()
    search.measure()
    return {
        "places": [found for found in map(_described, search.places) if found],
        "checkouts": search.checkouts,
        "kept": sorted(path for path, fate in search.fates.items() if fate == "kept"),
        "unreadable": search.unreadable,
        "unfinished": search.unfinished,
    }


def sizes_of(paths: List[str], seconds: float) -> List[Dict[str, Any]]:
    """Return the `bytes` in each file or folder, which are `at_least` that many if the time was too short."""
    deadline = time.monotonic() + seconds
    sizes = []
    for path in paths:
        total = 0
        waiting = [path]
        while waiting and time.monotonic() < deadline:
            current = waiting.pop()
            with contextlib.suppress(OSError):  # it has gone, or is closed to this account
                if is_real_folder(current):
                    waiting += [os.path.join(current, name) for name in os.listdir(current)]
                else:
                    total += os.lstat(current).st_size
        sizes.append({"bytes": total, "at_least": bool(waiting)})
    return sizes
