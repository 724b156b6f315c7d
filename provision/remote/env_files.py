"""Finding people's work in an env, so that a plan can say what is at stake. Nothing here changes anything."""

import csv
import os
import re
from typing import Dict, List, Set

from provision.remote.env_places import real_place
from provision.remote.env_records import Records, conda_records
from provision.remote.envs import in_sites, site_folders
from provision.remote.probes import read
from provision.remote.read_only import is_out_of_reach

# Where install scripts leave their caches.
_CACHE_FOLDERS = ("lib/", "share/", "var/")
# What ends the name in a conda dependency such as "numpy >=1.26".
_END_OF_NAME = re.compile(r"[^\w.+-]")


def peoples_files(prefix: str) -> Dict[str, List[str]]:
    """Return the names, relative to an env, of what is people's own in it. A folder's name ends in "/".

    foreign: what belongs to no package.
    edited: a package's files that differ from its record.
    stuck: those of `foreign` that this account cannot move.
    """
    place = real_place(prefix)
    if not os.path.isdir(place):
        return {"foreign": [], "edited": [], "stuck": []}
    foreign = []
    edited = []
    stuck = []
    records = Records(place)
    for name, is_listed in records.walk():
        if not is_listed:
            foreign.append(name)
            path = os.path.normpath(os.path.join(records.root, name))
            if is_out_of_reach(path) or is_out_of_reach(os.path.dirname(path)):
                stuck.append(name)
        elif records.is_edited(name):
            edited.append(name)
    return {"foreign": foreign, "edited": edited, "stuck": stuck}


def _normalised(package: str) -> str:
    return re.sub(r"[-_.]+", "-", package).lower()


def _paths_of(root: str, packages: Set[str]) -> List[str]:
    """Return the paths that conda's and pip's records list for these packages, whose names are normalised."""
    paths = []
    for record in conda_records(root):
        if _normalised(record.get("name", "")) in packages:
            paths += [os.path.join(root, name) for name in record.get("files", ())]
    for listing in in_sites(site_folders(root), "*-info/RECORD"):
        site, metadata_folder = os.path.split(os.path.dirname(listing))
        if _normalised(metadata_folder.partition("-")[0]) in packages:
            rows = csv.reader(read(listing).splitlines())
            paths += [os.path.join(site, row[0]) for row in rows if row]
    return paths


def edited_files_of(prefix: str, packages: List[str]) -> List[str]:
    """Return the names of these packages' files that differ from their records. A whole env would take minutes."""
    root = os.path.realpath(real_place(prefix))
    paths = _paths_of(root, {_normalised(package) for package in packages})
    records = Records(root)
    names = {os.path.relpath(path, root) for path in paths if os.path.isfile(path)}
    return sorted(name for name in names if records.is_edited(name))


def unlisted_files(prefix: str) -> List[str]:
    """Return the names that no package lists, in the folders where install scripts leave their caches."""
    place = real_place(prefix)
    if not os.path.isdir(place):
        return []
    return [name for name in Records(place).foreign() if name.startswith(_CACHE_FOLDERS)]


def unneeded_conda_packages(prefix: str) -> List[str]:
    """Return the conda packages that no other depends on. Somebody asked for them, whatever conda's history says."""
    records = conda_records(real_place(prefix))
    needed = set()
    for record in records:
        for dependency in record.get("depends", ()):
            needed.add(_END_OF_NAME.split(dependency)[0])
    return sorted(record["name"] for record in records if record["name"] not in needed)
