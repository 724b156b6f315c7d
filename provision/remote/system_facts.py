"""The facts that roles see, under Ansible's names.

`quick_facts` runs no program and waits for no server. The facts that may have to are functions of their own.
"""

import contextlib
import glob
import json
import os
import pwd
import re
import socket
import sys
import threading
import time
from typing import Any, Callable, Dict, List, Optional

from provision.remote.commands import identity, run
from provision.remote.hardware_facts import device_links, hardware
from provision.remote.mounts import unescaped
from provision.remote.network_facts import network
from provision.remote.probes import read
from provision.remote.wire import Failure

_LOCAL_FILE_SYSTEMS = ("ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "vfat", "exfat", "squashfs", "iso9660")
_SECONDS_FOR_LOCAL_DISKS = 0.2
_SECONDS_FOR_A_PROGRAM = 120
_TIME_FORMATS = {
    "year": "%Y",
    "month": "%m",
    "day": "%d",
    "weekday": "%A",
    "weekday_number": "%w",
    "weeknumber": "%W",
    "hour": "%H",
    "minute": "%M",
    "second": "%S",
    "date": "%Y-%m-%d",
    "time": "%H:%M:%S",
    "iso8601_basic_short": "%Y%m%dT%H%M%S",
    "tz": "%Z",
    "tz_offset": "%z",
}


def _settings_in(path: str) -> Dict[str, str]:
    return {name: value.strip("\"'") for name, value in re.findall(r"(?m)^(\w+)=(.*)$", read(path))}


def _distribution() -> Dict[str, Any]:
    release = _settings_in("/etc/os-release")
    name = release.get("ID", "unknown").title()
    version = release.get("VERSION_ID", "unknown")
    codename = release.get("VERSION_CODENAME", "")
    major_version = version.split(".")[0]
    has_apt = os.path.exists("/usr/bin/apt-get")
    family = "Debian" if has_apt else name
    lsb = {"id": name, "release": version, "major_release": major_version, "codename": codename}
    point_release = read("/etc/debian_version").strip()
    if name == "Debian" and point_release.startswith(major_version + "."):
        version = point_release
    return {
        "distribution": name,
        "distribution_version": version,
        "distribution_major_version": major_version,
        "distribution_release": codename,
        "distribution_file_variety": family,
        "os_family": family,
        "pkg_mgr": "apt" if has_apt else "unknown",
        "lsb": dict(lsb, description=release.get("PRETTY_NAME", "")),
    }


def _kernel_command_line() -> Dict[str, Any]:
    """Of an option that is given twice, `cmdline` has the last value, and `proc_cmdline` a list."""
    values = {}  # type: dict[str, list[Any]]
    for word in re.findall(r'(?:"[^"]*"|\S)+', read("/proc/cmdline")):
        name, has_value, value = word.partition("=")
        values.setdefault(name, []).append(value if has_value else True)
    return {
        "cmdline": {name: given[-1] for name, given in values.items()},
        "proc_cmdline": {name: given if len(given) > 1 else given[0] for name, given in values.items()},
    }


def _date_time() -> Dict[str, str]:
    now = time.time()
    microseconds = "{:06d}".format(int(now % 1 * 1000000))
    in_utc = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(now))
    found = {name: time.strftime(pattern, time.localtime(now)) for name, pattern in _TIME_FORMATS.items()}
    found.update(
        epoch=str(int(now)),
        epoch_int=str(int(now)),
        iso8601=in_utc + "Z",
        iso8601_micro="{}.{}Z".format(in_utc, microseconds),
        iso8601_basic=found["iso8601_basic_short"] + microseconds,
        tz_dst=time.tzname[1],
    )
    return found


def _python() -> Dict[str, Any]:
    version = {part: getattr(sys.version_info, part) for part in ("major", "minor", "micro", "releaselevel", "serial")}
    details = {"version": version, "version_info": list(sys.version_info), "executable": sys.executable}
    return {"python": dict(details, type=sys.implementation.name), "python_version": sys.version.split()[0]}


def _selinux() -> Dict[str, str]:
    enforces = read("/sys/fs/selinux/enforce").strip()
    if not enforces:
        return {"status": "disabled"}
    return {"status": "enabled", "mode": "enforcing" if enforces == "1" else "permissive"}


def _system() -> Dict[str, Any]:
    system = os.uname()
    load = os.getloadavg()
    return {
        "system": system.sysname,
        "kernel": system.release,
        "kernel_version": system.version,
        "machine": system.machine,
        "architecture": system.machine,
        "userspace_architecture": system.machine,
        "userspace_bits": "64" if sys.maxsize > 1 << 32 else "32",
        "nodename": system.nodename,
        "hostname": system.nodename.split(".")[0],
        "machine_id": read("/etc/machine-id").strip(),
        "service_mgr": "systemd" if os.path.isdir("/run/systemd/system") else "service",
        "uptime_seconds": int(float(read("/proc/uptime").partition(" ")[0] or 0)),
        "loadavg": {"1m": load[0], "5m": load[1], "15m": load[2]},
        "fips": read("/proc/sys/crypto/fips_enabled").strip() == "1",
        "apparmor": {"status": "enabled" if os.path.exists("/sys/kernel/security/apparmor") else "disabled"},
        "selinux": _selinux(),
        "date_time": _date_time(),
    }


def _first_environment(uid: int) -> Dict[str, str]:
    """Return the variables that the agent, or the nearest of its ancestors that is this account's, was started with.

    The agent has cleared its own, and sudo has dropped most of the login's.
    """
    process = "self"
    while process != "0":
        status = dict(re.findall(r"(?m)^(PPid|Uid):\t(.*)$", read("/proc/{}/status".format(process))))
        if not status:
            break
        if set(status["Uid"].split()) == {str(uid)}:
            entries = [entry.partition("=") for entry in read("/proc/{}/environ".format(process)).split("\0")]
            # This one would hold the whole of the agent's start-up script.
            return {name: value for name, _, value in entries if name not in ("", "SUDO_COMMAND")}
        process = status["PPid"]
    return {}


def _account(name: str) -> Dict[str, Any]:
    entry = pwd.getpwnam(name)
    environment = dict(identity(entry), PATH=os.environ.get("PATH", ""))
    environment.update(_first_environment(entry.pw_uid))
    return {
        "user_id": name,
        "user_uid": entry.pw_uid,
        "user_gid": entry.pw_gid,
        "user_gecos": entry.pw_gecos,
        "user_dir": entry.pw_dir,
        "user_shell": entry.pw_shell,
        "real_user_id": entry.pw_uid,
        "effective_user_id": entry.pw_uid,
        "real_group_id": entry.pw_gid,
        "effective_group_id": entry.pw_gid,
        "env": environment,
    }


def _within(seconds: float, function: Callable[[str], Any], subjects: List[str]) -> Dict[str, Any]:
    """Call a function for all subjects at once. Return the results of the calls that succeed in time, by subject."""
    results = {}

    def call(subject: str) -> None:
        try:
            results[subject] = function(subject)
        except OSError:
            results[subject] = None

    threads = [threading.Thread(target=call, args=(subject,), daemon=True) for subject in subjects]
    deadline = time.monotonic() + seconds
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    return dict(results)


def _mounted() -> List[Dict[str, Any]]:
    """Return the mounts of disks and of network folders. Of several on one folder, only the last can be seen."""
    uuids = device_links()["uuids"]
    by_folder = {}  # type: dict[str, Any]
    folders = []
    with open("/proc/self/mounts", "rb") as table:
        for line in table:
            device, folder, fstype, options = map(unescaped, line.split(b" ")[:4])
            if fstype == "none" or not (device.startswith("/") or ":/" in device):
                continue
            node = os.path.realpath(device) if device.startswith("/dev/") else ""
            mount = {"device": device, "mount": folder, "fstype": fstype, "options": options, "dump": 0, "passno": 0}
            mount["uuid"] = uuids.get(os.path.basename(node), ["N/A"])[0]
            if folder not in by_folder:
                folders.append(folder)
            by_folder[folder] = mount
    return [by_folder[folder] for folder in folders]


def _sizes(folder: str) -> Dict[str, int]:
    status = os.statvfs(folder)
    return {
        "size_total": status.f_frsize * status.f_blocks,
        "size_available": status.f_frsize * status.f_bavail,
        "block_size": status.f_bsize,
        "block_total": status.f_blocks,
        "block_available": status.f_bavail,
        "block_used": status.f_blocks - status.f_bavail,
        "inode_total": status.f_files,
        "inode_available": status.f_favail,
        "inode_used": status.f_files - status.f_favail,
    }


def mounts_with_sizes(seconds: float) -> List[Dict[str, Any]]:
    """Return the fact `mounts`. One that does not answer in time has a `note` in place of its sizes."""
    mounts = _mounted()
    sizes = _within(seconds, _sizes, [mount["mount"] for mount in mounts])
    for mount in mounts:
        mount.update(sizes.get(mount["mount"], {"note": "it did not answer in time"}) or {})
    return mounts


def _mounts_if_local() -> Optional[List[Dict[str, Any]]]:
    """Return the mounts, unless measuring one of them could mean waiting for a server."""
    if any(mount["fstype"] not in _LOCAL_FILE_SYSTEMS for mount in _mounted()):
        return None
    mounts = mounts_with_sizes(_SECONDS_FOR_LOCAL_DISKS)
    return None if any("note" in mount for mount in mounts) else mounts


def quick_facts(accounts: List[str]) -> Dict[str, Any]:
    """Return the facts about the `host`, and those about each of the `accounts`. `mounts` may be missing."""
    host = {**_system(), **_distribution(), **_kernel_command_line(), **_python()}
    for read_more in (hardware, network):
        # A device that vanishes or answers oddly must not stop a run that never uses these facts.
        with contextlib.suppress(OSError, ValueError):
            host.update(read_more())
    mounts = _mounts_if_local()
    if mounts is not None:
        host["mounts"] = mounts
    return {"host": host, "accounts": {name: _account(name) for name in accounts}}


def full_name(seconds: float) -> str:
    """Return the host's name with its domain."""
    name = os.uname().nodename
    answers = _within(seconds, socket.getfqdn, [name])
    if name not in answers:
        raise Failure("the host could not look up its own name in {:.0f} s; add it to /etc/hosts".format(seconds))
    return str(answers[name])


def _local_fact(path: str) -> Any:
    """Return a file's JSON or INI, or that which it prints. As in Ansible, a bad one gives a message as its value."""
    import configparser  # here, since few hosts have such files

    if os.path.isfile(path) and os.stat(path).st_mode & 0o100:
        result = run([path], timeout=_SECONDS_FOR_A_PROGRAM)
        if result["status"]:
            return "{} exited with status {}: {}".format(path, result["status"], result["stderr"].strip())
        text = result["stdout"]
    else:
        text = read(path)
    try:
        return json.loads(text)
    except ValueError:
        parser = configparser.ConfigParser()
    try:
        parser.read_string(text)
        return {section: dict(parser[section]) for section in parser.sections()}
    except configparser.Error:
        return "{} gives neither JSON nor INI".format(path)


def local_facts(folder: str) -> Dict[str, Any]:
    """Return the fact `ansible_local`, from the folder's `*.fact` files."""
    paths = sorted(glob.glob(glob.escape(folder) + "/*.fact"))
    return {os.path.basename(path)[: -len(".fact")]: _local_fact(path) for path in paths}
