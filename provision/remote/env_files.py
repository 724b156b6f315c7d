"""The files in an env that people, and not its packages, have put there or edited."""

import contextlib
import csv
import glob
import json
import os
import re
from typing import Dict, List, Set

from provision.remote.envs import in_sites, site_folders
from provision.remote.probes import read

_MADE_BY_TOOLS = re.compile(r"^conda-meta/|^\.provision|\.py[co]$|activate\.d/provision\.sh$|\.(dist|egg)-info(/|$)")
_INSTALL_SECONDS = 5


def _owned(prefix: str, records: List[str]) -> Set[str]:
    paths = []  # type: list[str]
    for record in records:
        folder = os.path.dirname(record)
        if record.endswith(".json"):
            paths += [os.path.join(prefix, name) for name in json.loads(read(record)).get("files", ())]
        else:
            start = os.path.dirname(folder) if record.endswith("RECORD") else folder
            paths += [os.path.join(start, row[0]) for row in csv.reader(read(record).splitlines()) if row]
    # A package may name a folder through a link, such as lib64.
    real = {folder: os.path.realpath(folder) for folder in set(map(os.path.dirname, paths))}
    return {os.path.join(real[os.path.dirname(path)], os.path.basename(path)) for path in paths}


def peoples_files(prefix: str) -> Dict[str, List[str]]:
    """`foreign` belong to no package. `added` are those of them, and `edited` the others, that are newer than all."""
    prefix = os.path.realpath(prefix)
    found = {"foreign": [], "added": [], "edited": []}  # type: dict[str, list[str]]
    sites = site_folders(prefix)
    records = glob.glob(glob.escape(prefix) + "/conda-meta/*.json")
    records += in_sites(sites, "*-info/RECORD") + in_sites(sites, "*-info/installed-files.txt")
    owned, since = _owned(prefix, records), max(map(os.path.getmtime, records), default=0) + _INSTALL_SECONDS
    for folder, folders, names in os.walk(prefix):
        for path in (os.path.join(folder, name) for name in names + folders):
            name = os.path.relpath(path, prefix)
            with contextlib.suppress(FileNotFoundError):
                if _MADE_BY_TOOLS.search(name) or (os.path.isdir(path) and not os.path.islink(path)):
                    continue
                status = os.lstat(path)
                if path not in owned:
                    found["foreign"].append(name)
                    found["added"] += [name] * (max(status.st_mtime, status.st_ctime) > since - _INSTALL_SECONDS)
                elif status.st_mtime > since:
                    found["edited"].append(name)
    return found


OPERATIONS = [peoples_files]
