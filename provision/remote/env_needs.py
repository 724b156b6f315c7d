"""What the packages of an env say that they depend on."""

import glob
import json
import os
import re
from typing import Any, Dict, List

from provision.remote.envs import environment, in_sites, site_folders
from provision.remote.probes import read

_METADATA_FOLDER = re.compile(r'"lib/python[^/"]+/site-packages/([^/"]+\.(?:dist|egg)-info)')


def _from_requires_txt(text: str) -> List[str]:
    """An egg lists its requirements under `[extra:marker]` headings."""
    requirements = []
    conditions = []  # type: List[str]
    for line in filter(None, map(str.strip, text.splitlines())):
        if line.startswith("["):
            extra, _, marker = line.strip("[]").partition(":")
            conditions = ["({})".format(marker)] if marker else []
            if extra:
                conditions.append('extra == "{}"'.format(extra))
        elif conditions:
            requirements.append("{} ; {}".format(line, " and ".join(conditions)))
        else:
            requirements.append(line)
    return requirements


def _python_package(path: str) -> Dict[str, Any]:
    headers = read(path + "/METADATA").partition("\n\n")[0]
    requires = re.findall(r"(?m)^Requires-Dist: *(.+)", headers) or _from_requires_txt(read(path + "/requires.txt"))
    extras = re.findall(r"(?m)^Provides-Extra: *(\S+)", headers) if headers else None
    return {"requires": requires, "extras": extras, "installer": read(path + "/INSTALLER").strip()}


def python_needs(prefix: str) -> Dict[str, Any]:
    """By the name of each package's metadata folder."""
    prefix = os.path.expanduser(prefix)
    if re.search(r"(?m)^include-system-site-packages *= *true", read(prefix + "/pyvenv.cfg")):
        return {}  # its dependencies may lie outside it
    sites = site_folders(prefix)
    paths = in_sites(sites, "*.*-info") + in_sites(sites, "*.egg-link") + in_sites(sites, "*.egg")
    return {os.path.basename(path): _python_package(path) for path in paths}


def _field(record: str, name: str) -> Any:
    """Most of a record is its list of files, which takes long to parse."""
    found = re.search(r'(?m)^  "{}": '.format(name), record)
    if found:
        return json.JSONDecoder().raw_decode(record, found.end())[0]
    return json.loads(record or "{}").get(name)


def conda_needs(prefix: str) -> Dict[str, Any]:
    packages = {}
    for path in glob.glob(glob.escape(os.path.expanduser(prefix)) + "/conda-meta/*.json"):
        record, name = read(path), os.path.basename(path).rsplit("-", 2)[0]
        packages[name] = {key: _field(record, key) for key in ("depends", "fn", "sha256", "url")}
        packages[name]["metadata_folders"] = sorted(set(_METADATA_FOLDER.findall(record)))
    return packages


def without_code(prefix: str) -> List[str]:
    """Return the metadata folders of the packages that have none of their modules left."""
    found = []
    for record in in_sites(site_folders(os.path.expanduser(prefix)), "*.dist-info/RECORD"):
        site, folder = os.path.split(os.path.dirname(record))
        modules = re.findall(r"(?m)^(\w[^,\n]*\.(?:py|so)),", read(record))
        if modules and not any(os.path.lexists(os.path.join(site, module)) for module in modules):
            found.append(folder)
    return found


def env_with_needs(prefix: str) -> Dict[str, Any]:
    return {
        "listing": environment(prefix),
        "python": python_needs(prefix),
        "conda": conda_needs(prefix),
        "without_code": without_code(prefix),
    }


OPERATIONS = [python_needs, conda_needs, env_with_needs]  # type: list[Any]
