"""Looking inside downloaded Debian packages."""

import glob
import os
import re
import subprocess
import tarfile
from typing import Dict, List, Set

from provision.remote.probes import read
from provision.remote.wire import Failure


def files_in(deb: str) -> List[str]:
    """Return the paths that a package installs, folders aside."""
    with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", deb], stdout=subprocess.PIPE) as process:
        with tarfile.open(fileobj=process.stdout, mode="r|") as archive:
            paths = [os.path.normpath("/" + member.name) for member in archive if not member.isdir()]
        process.communicate()
    if process.returncode:
        raise Failure("{} is damaged".format(deb))
    return paths


def control_file(deb: str, name: str) -> str:
    command = ["dpkg-deb", "--info", deb, name]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL).stdout.decode(errors="replace")


def replaced_by(deb: str) -> Set[str]:
    """Return the packages whose files this one may take over."""
    field = re.search(r"(?m)^Replaces:(.*)$", control_file(deb, "control"))
    return set(re.findall(r"(?:^|,)\s*([a-z0-9+.-]+)", field.group(1))) if field else set()


def file_clashes(debs: List[str]) -> List[Dict[str, str]]:
    """Return each path that one of these packages ships and another package, installed or among them, ships too."""
    diverted = set(read("/var/lib/dpkg/diversions").splitlines())
    shipped_by = {}  # type: dict[str, list[str]]
    replaces = {}
    for deb in debs:
        package = os.path.basename(deb).partition("_")[0]
        replaces[package] = replaced_by(deb)
        preinst = control_file(deb, "preinst")
        for path in files_in(deb):
            will_be_diverted = "dpkg-divert" in preinst and os.path.basename(path) in preinst
            if path not in diverted and not will_be_diverted:
                shipped_by.setdefault(path, []).append(package)

    clashes = []
    for path, packages in shipped_by.items():
        first = packages[0]
        for other in packages[1:]:
            if other != first and other not in replaces[first] and first not in replaces[other]:
                clashes.append({"path": path, "package": first, "owner": other, "owner_is": "incoming"})
    for listing in glob.glob("/var/lib/dpkg/info/*.list"):
        owner = re.sub(r"(:amd64|:arm64)?\.list$", "", os.path.basename(listing))
        owners_name = owner.partition(":")[0]
        for path in shipped_by.keys() & read(listing).splitlines():
            for package in shipped_by[path]:
                if owners_name != package and owners_name not in replaces[package] and not os.path.isdir(path):
                    clashes.append({"path": path, "package": package, "owner": owner, "owner_is": "installed"})
    return clashes


OPERATIONS = [file_clashes]
