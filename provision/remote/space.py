"""How much space kept copies and caches hold, and which of their files can safely go."""

import collections
import contextlib
import glob
import os
import stat
import time
from typing import List, Tuple


def _files_under(path: str) -> List[os.stat_result]:
    """Return the status of everything at or below a path that is not a folder. No link is followed."""
    paths = [path]
    if not os.path.islink(path):
        for folder, _, names in os.walk(path):
            paths += [os.path.join(folder, name) for name in names]
    statuses = []
    for file_path in paths:
        with contextlib.suppress(OSError):
            status = os.lstat(file_path)
            if not stat.S_ISDIR(status.st_mode):
                statuses.append(status)
    return statuses


def _inode_of(status: os.stat_result) -> Tuple[int, int]:
    return status.st_dev, status.st_ino


def space_held(groups: List[List[str]], all_or_nothing: List[int]) -> List[int]:
    """Return, for each group of glob patterns, the bytes that deleting its matches would free.

    Copies are hard links, so a file counts once, for the first group that has it, and only if it has no name elsewhere.
    In the groups whose numbers are in `all_or_nothing`, one such name elsewhere keeps a whole folder from counting.
    """
    matches = []  # for each path that matched: its group's number, and its files
    names_seen = collections.Counter()  # type: collections.Counter[tuple[int, int]]
    for group, patterns in enumerate(groups):
        for pattern in patterns:
            for path in glob.glob(os.path.expanduser(pattern)):
                files = _files_under(path)
                matches.append((group, files))
                names_seen.update(_inode_of(file) for file in files)

    held = [0 for _ in groups]
    counted = set()  # type: set[tuple[int, int]]
    for group, files in matches:
        only_here = [file for file in files if names_seen[_inode_of(file)] >= file.st_nlink]
        if group in all_or_nothing and len(only_here) < len(files):
            continue
        for file in only_here:
            if _inode_of(file) not in counted:
                counted.add(_inode_of(file))
                held[group] += file.st_size
    return held


def downloaded_conda_archives(cache: str) -> List[str]:
    """Return the paths of the archives in conda's cache that conda has recorded downloading.

    People also copy packages there for offline use, and those may have no other copy.
    """
    try:
        with open(os.path.join(cache, "urls.txt"), errors="replace") as record:
            urls = record.read().split()
    except (FileNotFoundError, PermissionError):
        return []
    downloaded = {url.rpartition("/")[2] for url in urls if url.startswith(("http://", "https://"))}
    archives = [name for name in os.listdir(cache) if name.endswith((".conda", ".tar.bz2"))]
    return [os.path.join(cache, name) for name in sorted(archives) if name in downloaded]


def seconds_since_written(path: str) -> float:
    """Return a file's age. Both times come from this host's clock, so it does not matter how that is set."""
    return time.time() - os.path.getmtime(path)
