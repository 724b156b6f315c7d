"""Readings that neither a file's content nor a command's output gives as cheaply."""

import glob
import os
import pwd
import time
from typing import Any, Dict, List, Optional

from provision.remote.jobs import started_at


def read(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def boot() -> Dict[str, Any]:
    running_for = float(read("/proc/uptime").split()[0]) - int(started_at(1) or 0) / os.sysconf("SC_CLK_TCK")
    return {"id": read("/proc/sys/kernel/random/boot_id").strip(), "time": time.time() - running_for}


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
    exists = os.path.isdir(entry.pw_dir)
    home = os.path.realpath(entry.pw_dir)
    return {"home": entry.pw_dir, "real_home": home, "shell": entry.pw_shell, "home_exists": exists}


def names_in(pattern: str) -> List[str]:
    return sorted(os.path.basename(path) for path in glob.glob(pattern))


def python_distributions(folders: List[str]) -> List[str]:
    """The metadata folders in site-packages, whose names give each package and its version."""
    return [name for folder in folders for name in names_in(glob.escape(folder) + "/*.*-info")]


def environment(prefix: str) -> Optional[Dict[str, Any]]:
    """What a conda env or a virtualenv holds, without starting conda or pip."""
    prefix = glob.escape(os.path.expanduser(prefix))
    sites = sorted({os.path.realpath(path) for path in glob.glob(prefix + "/lib/python*/site-packages")})
    if not sites and not glob.glob(prefix + "/conda-meta/history"):
        return None
    pythons = [os.path.basename(os.path.dirname(site)) for site in sites]
    return {"conda": names_in(prefix + "/conda-meta/*.json"), "pip": python_distributions(sites), "lib": pythons}


def conda_installations(prefixes: List[str]) -> Dict[str, Any]:
    found = {}
    for prefix in map(os.path.expanduser, prefixes):
        if os.path.exists(prefix + "/bin/conda"):
            envs = {name: environment(prefix + "/envs/" + name) for name in names_in(glob.escape(prefix) + "/envs/*")}
            found[prefix] = {name: env for name, env in envs.items() if env}
    return found


OPERATIONS = [boot, pci_devices, account, python_distributions, environment, conda_installations]  # type: List[Any]
