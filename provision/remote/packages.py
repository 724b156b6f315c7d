"""Debian packages as files: looking inside downloaded ones, and packing installed ones up again."""

import glob
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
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


def output_of(*command: str) -> str:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=dict(os.environ, LC_ALL="C"))
    if done.returncode:
        raise Failure("{}: {}".format(command[0], done.stderr.decode(errors="replace").strip()))
    return done.stdout.decode(errors="surrogateescape")


def copy_installed_files(package: str, root: str) -> None:
    listing = output_of("dpkg-query", "--listfiles", package)
    # A diverted file lies at the path that the next line gives.
    files = re.findall(r"(?m)^(/.*)\n(?:(?:locally diverted|diverted by \S+) to: (.*)\n)?", listing)
    folders = {os.path.dirname(path) for path, _ in files}
    for path, diverted_to in files:
        source, copy = diverted_to or path, root + path
        # A package's /lib is a folder, although on the host it is a link to /usr/lib.
        if path in folders or (os.path.isdir(source) and not os.path.islink(source)):
            os.makedirs(copy, exist_ok=True)
            os.chmod(copy, os.stat(source).st_mode if os.path.isdir(source) else 0o755)
        elif os.path.lexists(source):
            os.makedirs(os.path.dirname(copy), exist_ok=True)
            output_of("cp", "--archive", "--reflink=auto", source, copy)


def write_control_files(package: str, root: str) -> None:
    os.mkdir(root + "/DEBIAN")
    os.chmod(root + "/DEBIAN", 0o755)
    for path in output_of("dpkg-query", "--control-path", package).splitlines():
        shutil.copy(path, "{}/DEBIAN/{}".format(root, path.rpartition(".")[2]))
    status = output_of("dpkg-query", "--status", package)
    with open(root + "/DEBIAN/control", "w", encoding="utf-8", errors="surrogateescape") as control:
        control.write(re.sub(r"(?m)^(Status|Config-Version|Conffiles|Triggers-\w+):.*\n( .*\n)*", "", status))
    conffiles = re.findall(r"(?m)^ (/\S+) \w+$", output_of("dpkg-query", "-W", "-f", "${Conffiles}\n", package))
    with open(root + "/DEBIAN/conffiles", "w") as listing:
        listing.writelines(path + "\n" for path in conffiles if os.path.isfile(root + path))


def repack(package: str, folder: str) -> None:
    """Make a package's file again from what is installed. Ubuntu's archive drops a version once it is superseded."""
    if ":" not in package:
        architectures = output_of("dpkg-query", "-W", "-f", "${Architecture}\n", package).split()
        package += ":" + next(name for name in architectures if name != "i386")
    file_name = output_of("dpkg-query", "-W", "-f", "${Package}_${Version}_${Architecture}.deb", package)
    os.makedirs(folder, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        root = scratch + "/root"
        os.mkdir(root)
        copy_installed_files(package, root)
        write_control_files(package, root)
        output_of("dpkg-deb", "--nocheck", "-Zgzip", "-z1", "--build", root, scratch + "/whole.deb")
        os.rename(scratch + "/whole.deb", os.path.join(folder, file_name.replace(":", "%3a")))


OPERATIONS = [file_clashes, repack]
