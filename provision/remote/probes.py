"""Small facts about the host that neither a file's content nor a command's output gives as cheaply."""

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

# Positions in /proc/PID/stat, counted from after the command's name.
_STATE_FIELD = 0
_START_TIME_FIELD = 19
# Such as /usr/bin/nvidia-smi or /usr/lib/libcuda.so.1.
_PROGRAM_OR_LIBRARY = r"/bin/[^/]+$|\.so(\.\d+)*$"


def read(path: str) -> str:
    """Return a file's text, or "" if it cannot be read."""
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def names_in(pattern: str) -> List[str]:
    """Return the last names of the paths that match a glob pattern, sorted."""
    return sorted(os.path.basename(path) for path in glob.glob(pattern))


def started_at(pid: int) -> Optional[str]:
    """Return when a process started, or None if it has ended. This tells it from a later process with the same id."""
    try:
        with open("/proc/{}/stat".format(pid)) as file:
            fields = file.read().rpartition(")")[2].split()
    except OSError:
        return None
    if fields[_STATE_FIELD] == "Z":  # a zombie
        return None
    return fields[_START_TIME_FIELD]


def _glibc_version() -> Optional[str]:
    try:
        name_and_version = os.confstr("CS_GNU_LIBC_VERSION") or ""  # such as "glibc 2.39"
    except (OSError, ValueError):
        return None
    return name_and_version.partition(" ")[2] or None


def machine() -> Dict[str, Any]:
    """Return the host's `name`, running `kernel`, `arch`, `glibc` version (or None), and number of usable `cpus`."""
    system = os.uname()
    return {
        "name": system.nodename,
        "kernel": system.release,
        "arch": system.machine,
        "glibc": _glibc_version(),
        "cpus": len(os.sched_getaffinity(0)),
    }


def first_lines(files: str, pattern: str) -> Dict[str, str]:
    """Return, by path, the first line that matches `pattern` in each file that matches the glob `files` and has one."""
    whole_line = "(?m)^.*(?:{}).*".format(pattern)
    lines = {}
    for path in glob.glob(files):
        match = re.search(whole_line, read(path))
        if match:
            lines[path] = match.group()
    return lines


def boot() -> Dict[str, Any]:
    """Return the `id` of this boot, which is another after every reboot."""
    return {"id": read("/proc/sys/kernel/random/boot_id").strip()}


def pci_devices(vendor: str) -> List[Dict[str, Any]]:
    """Return the `address`, `device` id, `class` and bound `driver` (or None) of each of a vendor's PCI devices.

    Ids are written as sysfs writes them, such as "0x10de".
    """
    devices = []
    for folder in sorted(glob.glob("/sys/bus/pci/devices/*")):
        if read(folder + "/vendor").strip() != vendor:
            continue
        driver = None
        if os.path.islink(folder + "/driver"):
            driver = os.path.basename(os.readlink(folder + "/driver"))
        device = {
            "address": os.path.basename(folder),
            "device": read(folder + "/device").strip(),
            "class": read(folder + "/class").strip(),
            "driver": driver,
        }
        devices.append(device)
    return devices


def _home_exists(home: str) -> bool:
    """Return whether a home is there. Looking at it mounts it, where it is automounted."""
    try:
        return stat.S_ISDIR(os.stat(home).st_mode)
    except PermissionError:  # a network home may be closed to root
        return True
    except OSError:
        return False


def account(name: str) -> Optional[Dict[str, Any]]:
    """Return an account's `home`, `real_home` (links resolved), `home_exists`, `shell` and `group`; None if unknown."""
    try:
        entry = pwd.getpwnam(name)
    except KeyError:
        return None
    home_exists = _home_exists(entry.pw_dir)  # first, since it may mount the home
    return {
        "home": entry.pw_dir,
        "real_home": os.path.realpath(entry.pw_dir),
        "home_exists": home_exists,
        "shell": entry.pw_shell,
        "group": name_of(grp.getgrgid, entry.pw_gid),
    }


def package_of_listing(name: str) -> str:
    """Return the package whose files dpkg lists in a file of this name. Only a foreign architecture stays in it."""
    return re.sub(r"(:amd64|:arm64)?\.list$", "", name)


def lost_package_files(patterns: List[str]) -> Dict[str, str]:
    """Return, by package, one program or shared library that dpkg lists for it and that is missing.

    Only packages whose names match one of the glob patterns are checked.
    """
    diverted = set(read("/var/lib/dpkg/diversions").splitlines())
    lost = {}
    for listing in names_in("/var/lib/dpkg/info/*.list"):
        package = package_of_listing(listing)
        if not any(fnmatch.fnmatchcase(package, pattern) for pattern in patterns):
            continue
        for path in read("/var/lib/dpkg/info/" + listing).splitlines():
            if re.search(_PROGRAM_OR_LIBRARY, path) and path not in diverted and not os.path.lexists(path):
                lost[package] = path
    return lost


def _filesystem_of(path: str) -> Dict[str, Any]:
    existing = os.path.realpath(os.path.expanduser(path))
    while not os.path.exists(existing):
        existing = os.path.dirname(existing)
    status = os.statvfs(existing)
    mount = existing
    while not os.path.ismount(mount):
        mount = os.path.dirname(mount)
    return {"mount": mount, "free": status.f_bavail * status.f_frsize}


def filesystems(paths: List[str]) -> List[Dict[str, Any]]:
    """Return, for each path, the `mount` point and the `free` bytes of the file system where it is or would be."""
    return [_filesystem_of(path) for path in paths]


def holders(paths: List[str]) -> List[Dict[str, Any]]:
    """Return the `pid` and the `command` of each process that has one of these paths open."""
    commands = {}
    for descriptor in glob.glob("/proc/[0-9]*/fd/*"):
        with contextlib.suppress(OSError):
            if os.readlink(descriptor) in paths:
                process_folder = os.path.dirname(os.path.dirname(descriptor))
                pid = int(os.path.basename(process_folder))
                commands[pid] = read(process_folder + "/cmdline").split("\0")[0]
    return [{"pid": pid, "command": command} for pid, command in sorted(commands.items())]
