"""Removes a conda installation, and leaves its envs, its cache and people's files.

The installation's own folders move into one hidden folder, which is then taken apart as an env is. A marker names
them beforehand, so that an interrupted removal can be finished, and tells a later installer that the rest may stay.
"""

import json
import os
from typing import Any, Dict, List

from provision.remote import files
from provision.remote.env_places import CONDA_REMOVED
from provision.remote.env_records import Records
from provision.remote.env_salvage import take_apart
from provision.remote.probes import read
from provision.remote.wire import encode

_OUTGOING = ".provision-outgoing"
_NEVER_REMOVED = ("envs", "pkgs")  # an env's files may be links into `pkgs`


def _own_names(prefix: str) -> List[str]:
    """Return the names, at the top of an installation, that its packages have files in."""
    if os.path.isdir(os.path.join(prefix, _OUTGOING)):
        return list(json.loads(read(os.path.join(prefix, CONDA_REMOVED)))["names"])
    records = Records(prefix)
    names = [name for name in sorted(os.listdir(prefix)) if name in records.folders or records.lists(name)]
    return [name for name in names if name not in _NEVER_REMOVED]


def conda_to_remove(prefix: str) -> Dict[str, Any]:
    """Return the names that are `going` and `staying`, and the files of people's that would be `saved`."""
    going = _own_names(prefix)
    records = Records(prefix)
    saved = []
    for top in going:
        if os.path.isdir(os.path.join(prefix, top)) and not os.path.islink(os.path.join(prefix, top)):
            saved += [name for name, is_listed in records.walk(top) if not is_listed or records.is_edited(name)]
    staying = [
        name for name in sorted(os.listdir(prefix)) if name not in going and name not in (CONDA_REMOVED, _OUTGOING)
    ]
    return {"going": going, "staying": staying, "saved": saved}


def has_conda_to_remove(prefix: str) -> bool:
    return os.path.exists(prefix + "/bin/conda") or os.path.isdir(os.path.join(prefix, _OUTGOING))


def remove_conda(prefix: str) -> List[str]:
    """Remove conda's own files from the prefix. Return the folders to which people's files among them were saved."""
    names = _own_names(prefix)
    outgoing = os.path.join(prefix, _OUTGOING)
    files.write(os.path.join(prefix, CONDA_REMOVED), encode(json.dumps({"format": 1, "names": names}).encode() + b"\n"))
    files.make_directory(outgoing)
    for name in names:
        if os.path.lexists(os.path.join(prefix, name)):
            os.rename(os.path.join(prefix, name), os.path.join(outgoing, name))
    return take_apart(outgoing, prefix, "conda")
