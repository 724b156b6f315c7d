"""Finds wheels in pip's cache by their contents, so that nothing depends on how pip names its files."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Dict, List, Optional

from provision.remote.files import digest

_HASHED_AT_ONCE = 4


def _files_by_size(folder: str) -> Dict[int, List[str]]:
    by_size = {}  # type: dict[int, list[str]]
    for parent, _, names in os.walk(folder):
        for name in names:
            path = os.path.join(parent, name)
            with contextlib.suppress(OSError):  # another pip may be tidying up
                by_size.setdefault(os.path.getsize(path), []).append(path)
    return by_size


def link_cached_wheels(cache: str, wheels: List[Dict[str, Any]], folder: str) -> List[str]:
    """Make a link in `folder` to each wheel that is somewhere in `cache`, and return the names of the others.

    Each wheel has a file `name`, a `size` and a `sha256`.
    """
    by_size = _files_by_size(cache)

    def find(wheel: Dict[str, Any]) -> Optional[str]:
        for path in by_size.get(wheel["size"], []):
            with contextlib.suppress(OSError):
                if digest(path) == wheel["sha256"]:
                    return path
        return None

    with ThreadPoolExecutor(_HASHED_AT_ONCE) as pool:
        found = list(pool.map(find, wheels))

    os.makedirs(folder, exist_ok=True)
    missing = []
    for wheel, path in zip(wheels, found):  # noqa: B905
        if path is None:
            missing.append(wheel["name"])
        else:
            os.symlink(path, os.path.join(folder, wheel["name"]))
    return missing
