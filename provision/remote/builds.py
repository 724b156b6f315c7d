"""An env's record of the packages that provision has built in it, and what a build needs to know of the host."""

import csv
import glob
import json
import os
import re
import tempfile
import uuid
from typing import Any, Dict, List

from provision.remote.commands import run
from provision.remote.envs import BUILDS_FILE, build_records, python_package_paths, site_folders, stamp_of
from provision.remote.files import write
from provision.remote.probes import read
from provision.remote.wire import Failure, encode

_IMPORT_SECONDS = 600
_IMPORT_MODULES = "import importlib, sys, torch\nfor name in sys.argv[1:]: importlib.import_module(name)"


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _name_of(path: str) -> str:
    stem, suffix = os.path.splitext(os.path.basename(path))
    return _canonical(stem if suffix == ".egg-link" else stem.split("-")[0])


def _version_of(path: str) -> str:
    if not path.endswith(".egg-link"):
        return os.path.splitext(os.path.basename(path))[0].split("-")[1]
    project = glob.escape(read(path).split("\n")[0])
    headers = "".join(map(read, glob.glob(project + "/*.egg-info/PKG-INFO")))
    return "".join(re.findall(r"(?m)^Version: *(\S+)", headers)[:1]) or "0"


def changed_at(prefix: str) -> Dict[str, int]:
    """Return when each package's metadata was last written, by its path."""
    return {path: os.lstat(path).st_ctime_ns for path in python_package_paths(site_folders(prefix))}


def record(prefix: str, name: str, before: Dict[str, int], options: str, entry: Dict[str, str]) -> str:
    """Record how a package that has just been installed was built, and return the name that it installed under.

    `before` is what `changed_at` returned before. `entry` is the package's line in a lock.
    """
    new_paths = [path for path, time in changed_at(prefix).items() if before.get(path) != time]
    paths = [path for path in new_paths if _name_of(path) == name] or new_paths
    if not paths:
        raise Failure("building {} installed no package".format(name))
    path = paths[0]
    records = build_records(prefix)
    records[name] = {
        "id": uuid.uuid4().hex,
        "name": _name_of(path),
        "metadata": os.path.relpath(path, os.path.realpath(prefix)),
        "stamp": stamp_of(path),
        "options": options,
        "entry": dict(entry, version=_version_of(path)),
    }
    text = json.dumps({"format": 1, "builds": records}, indent=1, sort_keys=True)
    write(os.path.join(prefix, BUILDS_FILE), content=encode(text.encode()))
    return _name_of(path)


def _modified(path: str) -> float:
    return os.path.getmtime(path) if os.path.exists(path) else 0


def _fails_to_load(prefix: str, folder: str, torch_installed: float) -> bool:
    site = os.path.dirname(folder)
    files = [row[0] for row in csv.reader(read(folder + "/RECORD").splitlines()) if row]
    code = [path for path in files if re.fullmatch(r"[\w/]+(\.[\w-]+)?\.(so|py)", path)]
    # Importing torch takes seconds, so it is done only if torch or the package has changed since it was installed.
    last_change = max([torch_installed] + [_modified(os.path.join(site, path)) for path in code])
    if last_change <= _modified(folder + "/RECORD"):
        return False
    compiled = {path.split(".")[0].replace("/", ".") for path in code if path.endswith(".so")}
    for module in sorted(compiled | {re.split("[/.]", path)[0] for path in code if path.count("/") < 2}):
        command = [prefix + "/bin/python", "-B", "-s", "-c", _IMPORT_MODULES, module]
        if "undefined symbol" in run(command, timeout=_IMPORT_SECONDS)["stderr"]:
            return True
    return False


def broken_extensions(prefix: str, names: List[str]) -> List[str]:
    """Return those of these packages that no longer load with the env's torch."""
    folders = {_name_of(path): path for path in python_package_paths(site_folders(prefix))}
    if "torch" not in folders:
        return []
    torch_installed = _modified(folders["torch"])
    return [name for name in names if name in folders and _fails_to_load(prefix, folders[name], torch_installed)]


def _free_memory() -> int:
    """Return the bytes that a build may use. A container or a batch job may have a limit below the host's memory."""
    limits = [1024 * int(number) for number in re.findall(r"MemAvailable: *(\d+)", read("/proc/meminfo"))]
    group = "".join(re.findall(r"(?m)^0::(.*)", read("/proc/self/cgroup")))
    while group:
        limit = read("/sys/fs/cgroup" + group + "/memory.max").strip()
        if limit.isdigit():
            limits.append(int(limit))
        group = "" if group == "/" else os.path.dirname(group)
    return min(limits, default=0)


def _working_gcc() -> str:
    """Return the version of the host's g++, or nothing if it cannot make a program."""
    with tempfile.TemporaryDirectory() as folder:
        with open(folder + "/a.cpp", "w") as file:
            file.write('#include <cstdio>\nint main() { std::printf("%d.%d", __GNUC__, __GNUC_MINOR__); }\n')
        run(["g++", folder + "/a.cpp", "-o", folder + "/a"])
        version = str(run([folder + "/a"])["stdout"])
    return version if re.fullmatch(r"\d+\.\d+", version) else ""


def machine(prefix: str) -> Dict[str, Any]:
    """Return the host's `path`, `cpus`, free `memory` and `gcc`, and the folders of `nvidia`'s wheels in the env."""
    nvidia = []
    for site in site_folders(prefix):
        nvidia += sorted(glob.glob(glob.escape(site) + "/nvidia/*/include"))
    return {
        "path": os.environ.get("PATH", os.defpath),
        "cpus": len(os.sched_getaffinity(0)),
        "memory": _free_memory(),
        "gcc": _working_gcc(),
        "nvidia": [os.path.dirname(folder) for folder in nvidia],
    }


def link_libraries(folders: List[str], target: str) -> None:
    """Give the libraries of NVIDIA's wheels the names that a linker looks for, such as libcublas.so, in `target`."""
    os.makedirs(target, exist_ok=True)
    for folder in folders:
        for path in glob.glob(glob.escape(folder) + "/lib/lib*.so.*"):
            link = os.path.join(target, os.path.basename(path).split(".so.")[0] + ".so")
            if not os.path.lexists(link):
                os.symlink(path, link)


def read_part(path: str, offset: int, size: int) -> str:
    """Return a part of a file, in base64."""
    with open(path, "rb") as file:
        file.seek(offset)
        return encode(file.read(size))
