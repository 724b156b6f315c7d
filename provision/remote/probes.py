"""Readings that neither a file's content nor a command's output gives as cheaply."""

import contextlib
import fnmatch
import glob
import grp
import os
import pwd
import re
import stat
from typing import Any, Dict, List, Optional

from provision.remote.paths import name_of


def read(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def started_at(pid: int) -> Optional[str]:
    """Tells a process from a later one with its id."""
    try:
        with open("/proc/{}/stat".format(pid)) as stat:
            fields = stat.read().rpartition(")")[2].split()
    except OSError:
        return None
    return None if fields[0] == "Z" else fields[19]


def machine() -> Dict[str, Any]:
    system = os.uname()
    found = {"name": system.nodename, "kernel": system.release, "arch": system.machine, "glibc": None}  # type: Any
    with contextlib.suppress(OSError, ValueError):
        found["glibc"] = (os.confstr("CS_GNU_LIBC_VERSION") or "").partition(" ")[2] or None
    return dict(found, cpus=len(os.sched_getaffinity(0)))


def first_lines(files: str, pattern: str) -> Dict[str, str]:
    """Of each file that has one, the first line that matches."""
    found = {path: re.search("(?m)^.*(?:{}).*".format(pattern), read(path)) for path in glob.glob(files)}
    return {path: line.group() for path, line in found.items() if line}


def boot() -> Dict[str, Any]:
    return {"id": read("/proc/sys/kernel/random/boot_id").strip()}


def pci_devices(vendor: str) -> List[Dict[str, Any]]:
    return [
        {
            "address": os.path.basename(folder),
            "device": read(folder + "/device").strip(),
            "class": read(folder + "/class").strip(),
            "driver": os.path.basename(os.readlink(folder + "/driver")) if os.path.islink(folder + "/driver") else None,
        }
        for folder in sorted(glob.glob("/sys/bus/pci/devices/*"))
        if read(folder + "/vendor").strip() == vendor
    ]


def account(name: str) -> Optional[Dict[str, Any]]:
    try:
        entry = pwd.getpwnam(name)
    except KeyError:
        return None
    # Looking at the home mounts it, where it is automounted.
    try:
        exists = stat.S_ISDIR(os.stat(entry.pw_dir).st_mode)
    except OSError as error:
        exists = isinstance(error, PermissionError)  # a network home may be closed to root
    home = os.path.realpath(entry.pw_dir)
    found = {"home": entry.pw_dir, "real_home": home, "home_exists": exists}
    return dict(found, shell=entry.pw_shell, group=name_of(grp.getgrgid, entry.pw_gid))


def names_in(pattern: str) -> List[str]:
    return sorted(os.path.basename(path) for path in glob.glob(pattern))


def lost_package_files(patterns: List[str]) -> Dict[str, str]:
    """For each package that lacks a program or a shared library that dpkg lists for it, one such path."""
    diverted = set(read("/var/lib/dpkg/diversions").splitlines())
    lost = {}
    for name in names_in("/var/lib/dpkg/info/*.list"):
        package = re.sub(r"(:amd64|:arm64)?\.list$", "", name)
        if any(fnmatch.fnmatchcase(package, pattern) for pattern in patterns):
            for path in read("/var/lib/dpkg/info/" + name).splitlines():
                if re.search(r"/bin/[^/]+$|\.so(\.\d+)*$", path) and path not in diverted and not os.path.lexists(path):
                    lost[package] = path
    return lost


def filesystems(paths: List[str]) -> List[Dict[str, Any]]:
    """Where each path is, or would be."""
    found = []
    for path in (os.path.realpath(os.path.expanduser(path)) for path in paths):
        while not os.path.exists(path):
            path = os.path.dirname(path)
        status = os.statvfs(path)
        while not os.path.ismount(path):
            path = os.path.dirname(path)
        found.append({"mount": path, "free": status.f_bavail * status.f_frsize})
    return found


def holders(paths: List[str]) -> List[Dict[str, Any]]:
    """The processes that have one of these open."""
    found = {}
    for link in glob.glob("/proc/[0-9]*/fd/*"):
        with contextlib.suppress(OSError):
            if os.readlink(link) in paths:
                folder = os.path.dirname(os.path.dirname(link))
                found[int(os.path.basename(folder))] = read(folder + "/cmdline").split("\0")[0]
    return [{"pid": pid, "command": command} for pid, command in sorted(found.items())]


OPERATIONS = [filesystems, holders, lost_package_files, boot, pci_devices, account, machine, first_lines]  # type: list[Any]
