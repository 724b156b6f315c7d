"""How much space kept copies and caches hold."""

import collections
import contextlib
import glob
import os
import stat
import time
from typing import Iterator, List


def _files_under(path: str) -> Iterator[os.stat_result]:
    paths = [path]
    for folder, _, names in os.walk(path) if not os.path.islink(path) else ():
        paths += [os.path.join(folder, name) for name in names]
    for each in paths:
        with contextlib.suppress(OSError):
            status = os.lstat(each)
            if not stat.S_ISDIR(status.st_mode):
                yield status


def space_held(groups: List[List[str]], all_or_nothing: List[int]) -> List[int]:
    """Return the bytes that each group of patterns holds.

    Copies are hard links, so a file counts once, for the first group that has it, and only if it has no name elsewhere.
    In the groups whose numbers are in `all_or_nothing`, one such name elsewhere keeps a whole folder from counting.
    """
    found = []  # type: list[tuple[int, list[os.stat_result]]]
    names = collections.Counter()  # type: collections.Counter[tuple[int, int]]
    for index, patterns in enumerate(groups):
        for path in [path for pattern in patterns for path in glob.glob(os.path.expanduser(pattern))]:
            statuses = list(_files_under(path))
            found.append((index, statuses))
            names.update((status.st_dev, status.st_ino) for status in statuses)

    held = [0] * len(groups)
    counted = set()  # type: set[tuple[int, int]]
    for index, statuses in found:
        only_here = [status for status in statuses if names[status.st_dev, status.st_ino] >= status.st_nlink]
        if index in all_or_nothing and len(only_here) < len(statuses):
            continue
        for status in only_here:
            if (status.st_dev, status.st_ino) not in counted:
                counted.add((status.st_dev, status.st_ino))
                held[index] += status.st_size
    return held


def downloaded_conda_archives(cache: str) -> List[str]:
    """Return the archives in conda's cache that conda has recorded downloading.

    People copy packages there for offline use, and those may have no other copy.
    """
    try:
        with open(os.path.join(cache, "urls.txt"), errors="replace") as record:
            urls = record.read().split()
    except (FileNotFoundError, PermissionError):
        return []
    names = {url.rpartition("/")[2] for url in urls if url.startswith(("http://", "https://"))}
    archives = [name for name in os.listdir(cache) if name.endswith((".conda", ".tar.bz2"))]
    return [os.path.join(cache, name) for name in sorted(archives) if name in names]


def seconds_since_written(path: str) -> float:
    """By this host's own clock, so it does not matter how that is set."""
    return time.time() - os.path.getmtime(path)


OPERATIONS = [space_held, downloaded_conda_archives, seconds_since_written]
