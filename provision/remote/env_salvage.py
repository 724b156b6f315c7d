"""Getting people's files out of an env that is going away: into its successor, or else into a saved folder.

No env is ever deleted whole. It loses the files that its records prove to be ours, and what remains is saved.
"""

import contextlib
import filecmp
import os
import re
import shutil
import stat
from typing import List

from provision.remote import files, read_only
from provision.remote.env_places import PIP_SCRATCH
from provision.remote.env_records import BOOKKEEPING, Records
from provision.remote.read_only import is_real_folder
from provision.remote.saved import new_saved_folder

_PYTHONS_FOLDER = re.compile(r"lib/python[^/]*/")
_INSTALLERS_FOLDERS = ("lib/", "bin/", "include/")
_OPEN_TO_ALL = stat.S_IRGRP | stat.S_IXGRP | stat.S_IROTH | stat.S_IXOTH


def has_same_contents(path: str, other: str) -> bool:
    """Return whether two paths are equal files, or links with the same target. What cannot be read is not equal."""
    if os.path.islink(path) and os.path.islink(other):
        return os.readlink(path) == os.readlink(other)
    if os.path.islink(path) or os.path.islink(other):
        return False
    if not os.path.isfile(path) or not os.path.isfile(other):
        return False
    if os.path.samefile(path, other):
        return True
    if not os.access(path, os.R_OK) or not os.access(other, os.R_OK):
        return False
    return filecmp.cmp(path, other, shallow=False)


def link_or_copy(source: str, target: str) -> None:
    """Make a hard link, or else a copy. A link needs the same disk, and for another's file the right to write to it."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def keep_private(source: str, target: str) -> None:
    """Close the folder `target` to the accounts that the folder `source` is closed to.

    A file may be private only through its folder, and must stay so in the folder that takes it in.
    """
    old = os.stat(source)
    new = os.stat(target)
    if old.st_mode & _OPEN_TO_ALL == _OPEN_TO_ALL:
        return
    granted_by_both = old.st_mode & new.st_mode
    withheld = (stat.S_IRWXG | stat.S_IRWXO) & ~granted_by_both
    try:
        os.chown(target, -1, old.st_gid)
    except PermissionError:  # what that group was allowed must not pass to another
        withheld |= stat.S_IRWXG
    shutil.copystat(source, target)  # for its ACL
    os.chmod(target, (stat.S_IMODE(old.st_mode) | stat.S_IRWXU) & ~withheld)


def _make_folders_above(name: str, source: str, target: str) -> None:
    """Make the folders that a file needs in its new env, each as private as it was in the old one."""
    for folder in name.split("/")[:-1]:
        source = os.path.join(source, folder)
        target = os.path.join(target, folder)
        os.makedirs(target, exist_ok=True)
        keep_private(source, target)


def move_into(source: str, target: str) -> None:
    """Move a file, or merge a folder into another. Nothing is overwritten: a file whose name is taken stays behind."""
    if not os.path.lexists(target):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        read_only.rename(source, target)
    elif is_real_folder(source) and is_real_folder(target):
        keep_private(source, target)
        for name in os.listdir(source):
            move_into(os.path.join(source, name), os.path.join(target, name))
        read_only.remove_if_allowed(source)
    elif has_same_contents(source, target):
        read_only.remove_if_allowed(source)


def carry_files(source: str, target: str, was_interrupted: bool = False) -> None:
    """Move the files that belong to no package from one env to another. What cannot go stays, and is saved later.

    `was_interrupted` says that an installer was cut off while it worked in `source`.
    """
    if os.path.exists(os.path.join(source, PIP_SCRATCH)):
        was_interrupted = True
    with contextlib.suppress(PermissionError):  # another account's env is as that account wants it
        keep_private(source, target)
    records = Records(source)
    for name in records.foreign():
        # What was made for one version of Python has no place in an env with another.
        pythons_folder = _PYTHONS_FOLDER.match(name)
        if pythons_folder and not os.path.isdir(os.path.join(target, pythons_folder.group())):
            continue
        # What an interrupted installer left is in no record either, and must not get into a sound env.
        if was_interrupted and name.startswith(_INSTALLERS_FOLDERS):
            continue
        name = name.rstrip("/")
        if os.path.join(records.root, name) in records.mounts:
            continue
        with contextlib.suppress(NotADirectoryError, FileExistsError, PermissionError):
            _make_folders_above(name, source, target)
            move_into(os.path.join(source, name), os.path.join(target, name))


def drop_equal_files(path: str, twin: str) -> None:
    """In a copy of an env, remove what is at or below `path` and has an equal at `twin`, in the env itself."""
    if is_real_folder(path):
        for name in os.listdir(path):
            drop_equal_files(os.path.join(path, name), os.path.join(twin, name))
        read_only.remove_if_allowed(path)
    elif has_same_contents(path, twin):
        read_only.remove_if_allowed(path)


def _has_another_name(path: str) -> bool:
    return os.lstat(path).st_nlink > 1


def _drop_linked_files(path: str) -> None:
    """In a copy of an env, remove the files at or below `path` that live on under another name."""
    if is_real_folder(path):
        for name in os.listdir(path):
            _drop_linked_files(os.path.join(path, name))
        read_only.remove_if_allowed(path)
    elif _has_another_name(path):
        read_only.remove_if_allowed(path)


def _remove_our_files(root: str, is_copy: bool) -> None:
    """Remove an env's unedited package files, its records, and the packages' folders that this leaves empty."""
    records = Records(root)
    # The records outlive the files that they speak for, so that an interrupted removal can be finished.
    remove_last = []
    for name, is_listed in records.walk():
        path = os.path.join(root, name.rstrip("/"))
        if is_listed and (name.endswith("/") or BOOKKEEPING.match(name)):
            remove_last.append(path)
        elif is_copy and (not is_listed or _has_another_name(path)):
            _drop_linked_files(path)
        elif is_listed and not records.is_edited(name):
            read_only.remove_if_allowed(path)
    for path in remove_last:
        read_only.remove_if_allowed(path)
    read_only.remove_if_allowed(root)


def _has_only_empty_folders(root: str) -> bool:
    return not any(file_names for _, _, file_names in os.walk(root))


def take_apart(root: str, parent: str, label: str, is_copy: bool = False) -> List[str]:
    """Delete what is ours in the env at `root`, and move the rest to a new saved folder under `parent`.

    A kept copy (`is_copy`) also loses the files that live on under another name.
    Return a list with the saved folder in it, or an empty list if nothing had to be saved.
    """
    if not is_real_folder(root):
        files.remove(root)
        return []
    _remove_our_files(root, is_copy)
    if _has_only_empty_folders(root):
        for folder, _, _ in os.walk(root, topdown=False):
            read_only.remove_if_allowed(folder)
    if not os.path.exists(root):
        return []
    saved_folder = new_saved_folder(parent, label)
    read_only.rename(root, saved_folder)
    return [saved_folder]
