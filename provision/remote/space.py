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


def space_held(groups: List[List[str]]) -> List[int]:
    """Return the bytes that each group of patterns holds.

    Copies are hard links, so a file counts once, for the first group that has it, and only if it has no name elsewhere.
    """
    first = {}  # type: dict[tuple[int, int], tuple[int, os.stat_result]]
    names = collections.Counter()  # type: collections.Counter[tuple[int, int]]
    for index, patterns in enumerate(groups):
        for path in [path for pattern in patterns for path in glob.glob(os.path.expanduser(pattern))]:
            for status in _files_under(path):
                first.setdefault((status.st_dev, status.st_ino), (index, status))
                names[status.st_dev, status.st_ino] += 1
    held = [0] * len(groups)
    for identity, (index, status) in first.items():
        if names[identity] >= status.st_nlink:
            held[index] += status.st_size
    return held


def seconds_since_written(path: str) -> float:
    """By this host's own clock, so it does not matter how that is set."""
    return time.time() - os.path.getmtime(path)


OPERATIONS = [space_held, seconds_since_written]
