"""The one place that decides which files of an env are ours to delete.

A file is ours only if a package's record lists it, and it still has the digest that the record gives. Its age says
nothing. Everything else is somebody's work.
"""

import base64
import csv
import glob
import json
import os
import re
from typing import Any, Callable, Dict, Iterator, List, Optional, Tuple

from provision.remote.env_places import real_place
from provision.remote.envs import in_sites, site_folders
from provision.remote.files import digest
from provision.remote.mounts import mounts_in
from provision.remote.probes import read
from provision.remote.read_only import is_out_of_reach

EDITED, FOREIGN, STUCK = "edited", "foreign", "stuck"
_OUR_OWN_FILES = [".provision", "etc/conda/activate.d/provision.sh", "etc/conda/deactivate.d/provision.sh"]
# conda-meta's other files, such as `pinned` and `state`, are people's settings.
BOOKKEEPING = re.compile(
    r"conda-meta/(history|created_at|[^/]+-[^/-]+-[^/-]+\.json)$"
    r"|lib/python[^/]*/site-packages/[^/]+\.(dist|egg)-info(/|$)"
    r"|\.provision-tmp(/|$)"
)
_BYTECODE = re.compile(r"(^|/)__pycache__(/[^/]+\.py[co])?$")

# An env is gigabytes, and one run looks at it several times.
_digests = {}  # type: dict[tuple[int, ...], str]


def _digest_of(path: str) -> Optional[str]:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return None
    status = os.stat(path)
    identity = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    if identity not in _digests:
        _digests[identity] = digest(path)
    return _digests[identity]


def conda_records(root: str) -> List[Dict[str, Any]]:
    records = []
    for path in glob.glob(glob.escape(root) + "/conda-meta/*.json"):
        try:
            records.append(json.loads(read(path)))
        except ValueError:  # a power cut left it empty, so it proves nothing
            continue
    return records


def _conda_digest(entry: Dict[str, Any]) -> Optional[str]:
    if entry.get("path_type") == "softlink":
        return None
    if entry.get("prefix_placeholder"):  # conda wrote the env's path into it
        return entry.get("sha256_in_prefix")
    return entry.get("sha256_in_prefix") or entry.get("sha256")


def _listed_by_conda(root: str, sites: List[str]) -> Iterator[Tuple[str, Optional[str]]]:
    for record in conda_records(root):
        for name in record.get("files", ()):
            yield os.path.join(root, name), None
        for entry in record.get("paths_data", {}).get("paths", ()):
            name = entry["_path"]
            # For a `noarch` package, older condas record the name that the file has in the package.
            if name.startswith("site-packages/") and sites:
                yield os.path.join(os.path.dirname(sites[0]), name), _conda_digest(entry)
            else:
                yield os.path.join(root, name), _conda_digest(entry)


def _pip_digest(field: str) -> Optional[str]:
    algorithm, _, text = field.partition("=")
    if algorithm != "sha256":
        return None
    if len(text) == 64:  # some build tools write hexadecimal
        return text
    return base64.urlsafe_b64decode(text + "===").hex()


def _listed_by_pip(sites: List[str], came_with_conda: Callable[[str], bool]) -> Iterator[Tuple[str, Optional[str]]]:
    for record in in_sites(sites, "*-info/RECORD"):
        site = os.path.dirname(os.path.dirname(record))
        # A conda package's own RECORD describes the machine that built it.
        has_true_digests = not came_with_conda(record)
        for row in csv.reader(read(record).splitlines()):
            if len(row) == 3:
                yield os.path.join(site, row[0]), _pip_digest(row[1]) if has_true_digests else None
    for record in in_sites(sites, "*-info/installed-files.txt"):
        for name in read(record).splitlines():
            yield os.path.join(os.path.dirname(record), name), None


class Records:
    """What conda's and pip's records in one env say. Names are relative to the env."""

    def __init__(self, root: str) -> None:
        self.root = os.path.realpath(root)
        self.digests = {name: set() for name in _OUR_OWN_FILES}  # type: dict[str, set[str]]
        self._real_folders = {}  # type: dict[str, str]
        self.mounts = mounts_in(self.root)
        sites = site_folders(self.root)
        self._take_in(_listed_by_conda(self.root, sites))
        self._take_in(_listed_by_pip(sites, self._is_as_listed))

        self.folders = {"conda-meta"}
        for name in list(self.digests) + [os.path.relpath(site, self.root) + "/x" for site in sites]:
            folder = os.path.dirname(name)
            while folder and folder not in self.folders:
                self.folders.add(folder)
                folder = os.path.dirname(folder)

    def _take_in(self, listing: Iterator[Tuple[str, Optional[str]]]) -> None:
        for path, recorded in listing:
            known = self.digests.setdefault(self._name_of(path), set())
            if recorded:
                known.add(recorded)

    def _is_as_listed(self, path: str) -> bool:
        return _digest_of(path) in self.digests.get(self._name_of(path), ())

    def _name_of(self, path: str) -> str:
        """A package may name a folder through a link, such as lib64."""
        folder, name = os.path.split(path)
        if folder not in self._real_folders:
            self._real_folders[folder] = os.path.relpath(os.path.realpath(folder), self.root)
        return os.path.normpath(os.path.join(self._real_folders[folder], name))

    def lists(self, name: str) -> bool:
        if name in self.digests or BOOKKEEPING.match(name) or _BYTECODE.search(name):
            return True
        return name.endswith((".pyc", ".pyo")) and name[:-1] in self.digests  # Python 2 puts them beside the source

    def is_edited(self, name: str) -> bool:
        recorded = self.digests.get(name)
        if not recorded or BOOKKEEPING.match(name) or name.endswith((".pyc", ".pyo")):
            return False
        return _digest_of(os.path.join(self.root, name)) not in recorded

    def _is_left_by_a_package(self, name: str) -> bool:
        """An uninstalled package leaves its folders behind, holding at most bytecode."""
        if "/" not in name:
            return False
        unreadable = []  # type: list[OSError]
        for folder, _, names in os.walk(os.path.join(self.root, name), onerror=unreadable.append):
            if not all(_BYTECODE.search(os.path.join(folder, each)) for each in names):
                return False
        return not unreadable

    def walk(self, folder: str = "") -> Iterator[Tuple[str, bool]]:
        """Yield each name, and whether a record lists it. A folder comes after its files, and ends in a slash.

        A folder in which no package has a file is not entered, and nor is a mount point.
        """
        for entry in sorted(os.listdir(os.path.join(self.root, folder))):
            name = os.path.join(folder, entry)
            path = os.path.join(self.root, name)
            if os.path.islink(path) or not os.path.isdir(path):
                yield name, self.lists(name)
            elif path in self.mounts or not os.access(path, os.R_OK | os.X_OK):
                yield name + "/", False
            elif name in self.folders or self.lists(name) or self._is_left_by_a_package(name):
                yield from self.walk(name)
                yield name + "/", True
            else:
                yield name + "/", False

    def foreign(self) -> List[str]:
        return [name for name, is_listed in self.walk() if not is_listed]


def peoples_files(prefix: str) -> Dict[str, List[str]]:
    """`foreign` belong to no package. `edited` are a package's, and differ from its record.

    `stuck` are those of `foreign` that this account cannot move.
    """
    found = {FOREIGN: [], EDITED: [], STUCK: []}  # type: dict[str, list[str]]
    if not os.path.isdir(real_place(prefix)):
        return found
    records = Records(real_place(prefix))
    for name, is_listed in records.walk():
        if not is_listed:
            found[FOREIGN].append(name)
            path = os.path.normpath(os.path.join(records.root, name))
            if is_out_of_reach(path) or is_out_of_reach(os.path.dirname(path)):
                found[STUCK].append(name)
        elif records.is_edited(name):
            found[EDITED].append(name)
    return found


def _simplified(package: str) -> str:
    return re.sub(r"[-_.]+", "-", package).lower()


def edited_files_of(prefix: str, packages: List[str]) -> List[str]:
    """Return the files of these packages that differ from their records. Reading a whole env would take minutes."""
    wanted, root = set(map(_simplified, packages)), os.path.realpath(real_place(prefix))
    paths = []
    for record in conda_records(root):
        if _simplified(record.get("name", "")) in wanted:
            paths += [os.path.join(root, name) for name in record.get("files", ())]
    for listing in in_sites(site_folders(root), "*-info/RECORD"):
        site, folder = os.path.split(os.path.dirname(listing))
        if _simplified(folder.partition("-")[0]) in wanted:
            paths += [os.path.join(site, row[0]) for row in csv.reader(read(listing).splitlines()) if row]
    records = Records(root)
    names = {os.path.relpath(path, root) for path in paths if os.path.isfile(path)}
    return sorted(filter(records.is_edited, names))


def unlisted_files(prefix: str) -> List[str]:
    """Return the files that no package lists, in the folders where install scripts leave their caches."""
    if not os.path.isdir(real_place(prefix)):
        return []
    return [name for name in Records(real_place(prefix)).foreign() if name.startswith(("lib/", "share/", "var/"))]


def unneeded_conda_packages(prefix: str) -> List[str]:
    """Return those that no other package depends on. Somebody asked for them, whatever conda's history says."""
    records = conda_records(real_place(prefix))
    needed = {re.split(r"[^\w.+-]", spec)[0] for record in records for spec in record.get("depends", ())}
    return sorted(record["name"] for record in records if record["name"] not in needed)


OPERATIONS = [peoples_files, edited_files_of, unlisted_files, unneeded_conda_packages]  # type: list[Any]
