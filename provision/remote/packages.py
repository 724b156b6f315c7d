"""Debian packages as files: looking inside downloaded ones, and packing installed ones up again."""

import glob
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from typing import Dict, List, Set

from provision.remote.probes import package_of_listing, read
from provision.remote.wire import Failure

_REPLACES_FIELD = re.compile(r"(?m)^Replaces:(.*)$")
# Each package's name in a field such as "libfoo1 (<< 2.0), libbar".
_PACKAGE_IN_FIELD = re.compile(r"(?:^|,)\s*([a-z0-9+.-]+)")
# A path in the output of `dpkg-query --listfiles`. If the file is diverted, the next line says where it lies.
_LISTED_FILE = re.compile(r"(?m)^(/.*)\n(?:(?:locally diverted|diverted by \S+) to: (.*)\n)?")
# The fields, with their continuation lines, that describe the installation and have no place in a package's file.
_STATUS_ONLY_FIELD = re.compile(r"(?m)^(Status|Config-Version|Conffiles|Triggers-\w+):.*\n( .*\n)*")
# " /etc/foo.conf DIGEST". An obsolete one has a third word, and does not match.
_CONFFILE = re.compile(r"(?m)^ (/\S+) \w+$")


def _files_in(deb: str) -> List[str]:
    """Return the paths that a package installs, other than folders."""
    with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", deb], stdout=subprocess.PIPE) as process:
        with tarfile.open(fileobj=process.stdout, mode="r|") as archive:
            paths = [os.path.normpath("/" + member.name) for member in archive if not member.isdir()]
        process.communicate()
    if process.returncode != 0:
        raise Failure("{} is damaged".format(deb))
    return paths


def _control_file(deb: str, name: str) -> str:
    """Return the text of one of a package's control files, or "" if it has none of that name."""
    process = subprocess.run(["dpkg-deb", "--info", deb, name], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    return process.stdout.decode(errors="replace")


def _replaced_by(deb: str) -> Set[str]:
    """Return the packages whose files this one may take over."""
    field = _REPLACES_FIELD.search(_control_file(deb, "control"))
    if not field:
        return set()
    return set(_PACKAGE_IN_FIELD.findall(field.group(1)))


def _clashes_among_incoming(shipped_by: Dict[str, List[str]], replaces: Dict[str, Set[str]]) -> List[Dict[str, str]]:
    clashes = []
    for path, packages in shipped_by.items():
        first = packages[0]
        for other in packages[1:]:
            if other == first or other in replaces[first] or first in replaces[other]:
                continue
            clashes.append({"path": path, "package": first, "owner": other, "owner_is": "incoming"})
    return clashes


def _clashes_with_installed(shipped_by: Dict[str, List[str]], replaces: Dict[str, Set[str]]) -> List[Dict[str, str]]:
    clashes = []
    for listing in glob.glob("/var/lib/dpkg/info/*.list"):
        owner = package_of_listing(os.path.basename(listing))
        owners_name = owner.partition(":")[0]
        for path in shipped_by.keys() & read(listing).splitlines():
            for package in shipped_by[path]:
                if owners_name == package or owners_name in replaces[package] or os.path.isdir(path):
                    continue
                clashes.append({"path": path, "package": package, "owner": owner, "owner_is": "installed"})
    return clashes


def file_clashes(debs: List[str]) -> List[Dict[str, str]]:
    """Return the files that dpkg would refuse to overwrite when it installs these package files.

    Each clash has the `path`, the `package` that ships it, the other package that has it too (`owner`), and `owner_is`:
    "installed", or "incoming" if the owner is among `debs`.
    """
    diverted = set(read("/var/lib/dpkg/diversions").splitlines())
    shipped_by = {}  # type: dict[str, list[str]]  # packages, by path
    replaces = {}
    for deb in debs:
        package = os.path.basename(deb).partition("_")[0]
        replaces[package] = _replaced_by(deb)
        preinst = _control_file(deb, "preinst")
        for path in _files_in(deb):
            will_be_diverted = "dpkg-divert" in preinst and os.path.basename(path) in preinst
            if path not in diverted and not will_be_diverted:
                shipped_by.setdefault(path, []).append(package)
    return _clashes_among_incoming(shipped_by, replaces) + _clashes_with_installed(shipped_by, replaces)


def _output_of(*command: str) -> str:
    """Return what a command prints, or fail with its error message."""
    process = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=dict(os.environ, LC_ALL="C"))
    if process.returncode != 0:
        raise Failure("{}: {}".format(command[0], process.stderr.decode(errors="replace").strip()))
    return process.stdout.decode(errors="surrogateescape")


def _query(package: str, template: str) -> str:
    return _output_of("dpkg-query", "-W", "-f", template, package)


def _copy_installed_files(package: str, root: str) -> None:
    listed = _LISTED_FILE.findall(_output_of("dpkg-query", "--listfiles", package))
    folders = {os.path.dirname(path) for path, _ in listed}
    for path, diverted_to in listed:
        source = diverted_to or path
        copy = root + path
        # A package's /lib is a folder, although on the host it is a link to /usr/lib.
        if path in folders or (os.path.isdir(source) and not os.path.islink(source)):
            os.makedirs(copy, exist_ok=True)
            mode = os.stat(source).st_mode if os.path.isdir(source) else 0o755
            os.chmod(copy, mode)
        elif os.path.lexists(source):
            os.makedirs(os.path.dirname(copy), exist_ok=True)
            _output_of("cp", "--archive", "--reflink=auto", source, copy)


def _write_control_files(package: str, root: str) -> None:
    folder = root + "/DEBIAN"
    os.mkdir(folder)
    os.chmod(folder, 0o755)
    for path in _output_of("dpkg-query", "--control-path", package).splitlines():
        name = path.rpartition(".")[2]  # /var/lib/dpkg/info/foo.postinst becomes postinst
        shutil.copy(path, os.path.join(folder, name))

    status = _output_of("dpkg-query", "--status", package)
    with open(folder + "/control", "w", encoding="utf-8", errors="surrogateescape") as control:
        control.write(_STATUS_ONLY_FIELD.sub("", status))

    conffiles = _CONFFILE.findall(_query(package, "${Conffiles}\n"))
    with open(folder + "/conffiles", "w") as listing:
        for path in conffiles:
            if os.path.isfile(root + path):
                listing.write(path + "\n")


def _with_architecture(package: str) -> str:
    """Return a package's name with its architecture. A bare name means the native one, never its 32-bit twin."""
    if ":" in package:
        return package
    for architecture in _query(package, "${Architecture}\n").split():
        if architecture != "i386":
            return package + ":" + architecture
    raise Failure("{} is not installed for this host's own architecture".format(package))


def repack(package: str, folder: str) -> None:
    """Build a package's file again from what is installed, and put it in `folder` under the name that apt would use.

    A rollback may need that, because Ubuntu's archive drops a version once it is superseded.
    """
    package = _with_architecture(package)
    file_name = _query(package, "${Package}_${Version}_${Architecture}.deb").replace(":", "%3a")
    os.makedirs(folder, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        root = scratch + "/root"
        built = scratch + "/whole.deb"
        os.mkdir(root)
        _copy_installed_files(package, root)
        _write_control_files(package, root)
        _output_of("dpkg-deb", "--nocheck", "-Zgzip", "-z1", "--build", root, built)
        os.rename(built, os.path.join(folder, file_name))
