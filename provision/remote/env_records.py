"""The one place that decides which files of an env are ours to delete.

A file is ours only if a package's record lists it, and it still has the digest that the record gives. Its age says
nothing. Everything else is somebody's work.
"""

import base64
import contextlib
import csv
import glob
import json
import os
import re
from typing import Any, Dict, Iterator, List, Optional, Tuple

from provision.remote.envs import AS_OF_FILE, BUILDS_FILE, VENV_FILE, conda_record_paths, in_sites, site_folders
from provision.remote.files import digest
from provision.remote.mounts import mounts_in
from provision.remote.probes import names_in, read

_OUR_OWN_FILES = [
    ".provision",
    BUILDS_FILE,
    AS_OF_FILE,
    VENV_FILE,
    "etc/conda/activate.d/provision.sh",
    "etc/conda/deactivate.d/provision.sh",
]
# The records themselves, the file that keeps ~/.local out, and pip's scratch folder. conda-meta's other files, such as
# `pinned` and `state`, are people's settings.
BOOKKEEPING = re.compile(
    r"conda-meta/(history|created_at|[^/]+-[^/-]+-[^/-]+\.json)$"
    r"|lib/python[^/]*/site-packages/[^/]+\.(dist|egg)-info(/|$)"
    r"|lib/python[^/]*/site-packages/provision-no-user-site\.pth$"
    r"|\.provision-tmp(/|$)"
)
_PART_OF_EVERY_VENV = re.compile(r"(pyvenv\.cfg|lib64|bin/python[\d.]*)$")
# A __pycache__ folder, or a compiled module in one.
_BYTECODE = re.compile(r"(^|/)__pycache__(/[^/]+\.py[co])?$")
_BYTECODE_SUFFIXES = (".pyc", ".pyo")
_HEX_SHA256_LENGTH = 64

# Digests are remembered because an env is gigabytes, and one run looks at it several times.
_known_digests = {}  # type: dict[tuple[int, ...], str]


def _digest_of(path: str) -> Optional[str]:
    """Return a file's SHA-256, or None if it is not a file that this account can read."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return None
    status = os.stat(path)
    version = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    if version not in _known_digests:
        _known_digests[version] = digest(path)
    return _known_digests[version]


def conda_records(root: str) -> List[Dict[str, Any]]:
    """Return the parsed record of each conda package in an env."""
    records = []
    for path in conda_record_paths(root):
        try:
            records.append(json.loads(read(path)))
        except ValueError:  # a power cut left it empty, so it proves nothing
            continue
    return records


def _conda_digest(entry: Dict[str, Any]) -> Optional[str]:
    """Return the digest that an entry of a conda record gives for the file as it was installed, if it gives one."""
    if entry.get("path_type") == "softlink":
        return None
    if entry.get("prefix_placeholder"):  # conda wrote the env's path into it, so the package's own digest is no use
        return entry.get("sha256_in_prefix")
    return entry.get("sha256_in_prefix") or entry.get("sha256")


def _pip_digest(field: str) -> Optional[str]:
    """Return the SHA-256, in hexadecimal, from a field of RECORD such as "sha256=47DEQpj8...", if it has one."""
    algorithm, _, text = field.partition("=")
    if algorithm != "sha256":
        return None
    if len(text) == _HEX_SHA256_LENGTH:  # some build tools write hexadecimal
        return text
    return base64.urlsafe_b64decode(text + "===").hex()


class Records:
    """What conda's and pip's records in one env say. Every `name` is a path relative to the env."""

    def __init__(self, root: str) -> None:
        self.root = os.path.realpath(root)
        self.mounts = mounts_in(self.root)
        # Each listed name, with every digest that some record gives for it. There may be none.
        self._digests = {name: set() for name in _OUR_OWN_FILES}  # type: dict[str, set[str]]
        self._resolved_folders = {}  # type: dict[str, str]
        # The folders in which packages have files, and all folders above them.
        self.folders = {"conda-meta"}
        sites = site_folders(self.root)
        self._read_conda_records(sites)
        self._read_pip_records(sites)
        self._read_venv_record()

        for name in self._digests:
            self._add_folder(os.path.dirname(name))
        for site in sites:
            self._add_folder(os.path.relpath(site, self.root))

    def _add_folder(self, folder: str) -> None:
        while folder and folder not in self.folders:
            self.folders.add(folder)
            folder = os.path.dirname(folder)

    def _add_file(self, path: str, recorded_digest: Optional[str] = None) -> None:
        digests = self._digests.setdefault(self._name_of(path), set())
        if recorded_digest:
            digests.add(recorded_digest)

    def _name_of(self, path: str) -> str:
        """Return a path relative to the env. Its folder is resolved, as a package may name a link like lib64."""
        folder, name = os.path.split(path)
        if folder not in self._resolved_folders:
            self._resolved_folders[folder] = os.path.relpath(os.path.realpath(folder), self.root)
        return os.path.normpath(os.path.join(self._resolved_folders[folder], name))

    def _read_conda_records(self, sites: List[str]) -> None:
        for record in conda_records(self.root):
            for name in record.get("files", ()):
                self._add_file(os.path.join(self.root, name))
            for entry in record.get("paths_data", {}).get("paths", ()):
                name = entry["_path"]
                parent = self.root
                # For a `noarch` package, older condas record the name that the file has in the package.
                if name.startswith("site-packages/") and sites:
                    parent = os.path.dirname(sites[0])
                self._add_file(os.path.join(parent, name), _conda_digest(entry))

    def _read_pip_records(self, sites: List[str]) -> None:
        """Add what the Python packages list. conda's records must have been read first."""
        for record in in_sites(sites, "*-info/RECORD"):
            site = os.path.dirname(os.path.dirname(record))
            # The digests in a conda package's own RECORD describe the machine that built it.
            came_with_conda = _digest_of(record) in self._digests.get(self._name_of(record), ())
            for row in csv.reader(read(record).splitlines()):
                if len(row) != 3:
                    continue
                name, digest_field, _size = row
                recorded_digest = None if came_with_conda else _pip_digest(digest_field)
                self._add_file(os.path.join(site, name), recorded_digest)
        for listing in in_sites(sites, "*-info/installed-files.txt"):
            for name in read(listing).splitlines():
                self._add_file(os.path.join(os.path.dirname(listing), name))

    def _read_venv_record(self) -> None:
        """Add the files that Python makes a virtualenv with. People edit its scripts, so those need a digest."""
        if not os.path.isfile(os.path.join(self.root, "pyvenv.cfg")):
            return
        for name in ["pyvenv.cfg", "lib64"] + ["bin/" + name for name in names_in(glob.escape(self.root) + "/bin/*")]:
            if _PART_OF_EVERY_VENV.match(name):
                self._add_file(os.path.join(self.root, name))
        self.folders.add("include")  # it starts empty
        with contextlib.suppress(ValueError, KeyError):  # one that was made by hand has no record
            record = json.loads(read(os.path.join(self.root, VENV_FILE)))
            for name, recorded_digest in record["files"].items():
                self._add_file(os.path.join(self.root, name), recorded_digest)

    def lists(self, name: str) -> bool:
        """Return whether a name belongs to a package, or is bookkeeping or bytecode."""
        if name in self._digests or BOOKKEEPING.match(name) or _BYTECODE.search(name):
            return True
        # Python 2 puts bytecode beside the source: six.pyc belongs with six.py.
        return name.endswith(_BYTECODE_SUFFIXES) and name[:-1] in self._digests

    def is_edited(self, name: str) -> bool:
        """Return whether a package's file matches none of the digests that are recorded for it."""
        recorded = self._digests.get(name)
        if not recorded or BOOKKEEPING.match(name) or name.endswith(_BYTECODE_SUFFIXES):
            return False
        return _digest_of(os.path.join(self.root, name)) not in recorded

    def _is_left_by_a_package(self, name: str) -> bool:
        """Return whether a folder is such as an uninstalled package leaves behind, with at most bytecode in it."""
        if "/" not in name:  # an empty folder at the top is somebody's
            return False
        errors = []  # type: list[OSError]
        for folder, _, file_names in os.walk(os.path.join(self.root, name), onerror=errors.append):
            for file_name in file_names:
                if not _BYTECODE.search(os.path.join(folder, file_name)):
                    return False
        return not errors  # a folder that cannot be read may hold anything

    def walk(self, folder: str = "") -> Iterator[Tuple[str, bool]]:
        """Yield each name in the env, and whether a record lists it. A folder comes after its files, and ends in "/".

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
        """Return the names that belong to no package. A folder stands for all that it holds, and ends in "/"."""
        return [name for name, is_listed in self.walk() if not is_listed]
