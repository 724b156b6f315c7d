"""Replacing and removing envs. No env is ever deleted whole: it loses the files that its records prove to be ours.

People's files follow the env to its successor, and what has no place there is saved. Every step is a rename, so
after an interruption each file is in one place, and the same operation finishes the work.
"""

import contextlib
import filecmp
import json
import os
import re
import shutil
import stat
from typing import Any, Dict, List, Optional

from provision.remote import files, read_only
from provision.remote.env_files import BOOKKEEPING, Records
from provision.remote.env_places import (
    KEPT_ENVS,
    OWNER_MARKER,
    PIP_SCRATCH,
    beside,
    building_marker,
    discarded,
    is_half_built,
    is_ours,
    real_place,
    set_aside,
)
from provision.remote.envs import environment
from provision.remote.mounts import mounts_in
from provision.remote.probes import read
from provision.remote.saved import new_saved_folder, saved_folders
from provision.remote.wire import Failure, encode

_MARKER = encode(json.dumps({"format": 1, "made_by": "provision"}).encode() + b"\n")
_PYTHONS_FOLDER = re.compile(r"lib/python[^/]*/")
_OPEN_TO_ALL = stat.S_IRGRP | stat.S_IXGRP | stat.S_IROTH | stat.S_IXOTH


def env_situation(prefix: str) -> Dict[str, Any]:
    place = real_place(prefix)
    parent = os.path.dirname(place)
    is_link = os.path.islink(os.path.normpath(os.path.expanduser(prefix)))
    return {
        "place": place,
        "exists": os.path.lexists(place),
        "is_marked": os.path.exists(building_marker(place)),
        "is_half_built": is_half_built(place),
        "is_ours": is_ours(place),
        "predecessor": environment(set_aside(place)),
        "has_leftover": os.path.lexists(discarded(place)),
        "can_move": not os.path.ismount(place) and (not is_link or os.access(parent, os.W_OK)),
        "mounts": mounts_in(place) + mounts_in(set_aside(place)),
        "transactions": len(re.findall(r"(?m)^==> ", read(place + "/conda-meta/history"))),
    }


def _is_real_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _has_same_contents(path: str, other: str) -> bool:
    if os.path.islink(path) or os.path.islink(other):
        return os.path.islink(path) and os.path.islink(other) and os.readlink(path) == os.readlink(other)
    if not os.path.isfile(path) or not os.path.isfile(other):
        return False
    if os.path.samefile(path, other):
        return True
    return os.access(path, os.R_OK) and os.access(other, os.R_OK) and filecmp.cmp(path, other, shallow=False)


def link_or_copy(source: str, target: str) -> None:
    """A link needs the same disk, and for another account's file the right to write to it."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def _keep_private(source: str, target: str) -> None:
    """A file may be private only through its folder. So the folder that takes it in is closed to the same accounts."""
    old, new = os.stat(source), os.stat(target)
    if old.st_mode & _OPEN_TO_ALL == _OPEN_TO_ALL:
        return
    withheld = (stat.S_IRWXG | stat.S_IRWXO) & ~(old.st_mode & new.st_mode)
    try:
        os.chown(target, -1, old.st_gid)
    except PermissionError:  # what that group was allowed must not pass to another
        withheld |= stat.S_IRWXG
    shutil.copystat(source, target)  # for its ACL
    os.chmod(target, (stat.S_IMODE(old.st_mode) | stat.S_IRWXU) & ~withheld)


def _make_folders_above(name: str, source: str, target: str) -> None:
    """Make the folders that a file needs in its new env, each as private as it was in the old one."""
    for part in name.split("/")[:-1]:
        source, target = os.path.join(source, part), os.path.join(target, part)
        os.makedirs(target, exist_ok=True)
        _keep_private(source, target)


def _move_into(source: str, target: str) -> None:
    """Nothing is overwritten: a file whose name is taken stays where it is."""
    if not os.path.lexists(target):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        read_only.rename(source, target)
    elif _is_real_folder(source) and _is_real_folder(target):
        _keep_private(source, target)
        for name in os.listdir(source):
            _move_into(os.path.join(source, name), os.path.join(target, name))
        read_only.remove_if_allowed(source)
    elif _has_same_contents(source, target):
        read_only.remove_if_allowed(source)


def carry_files(source: str, target: str, was_interrupted: bool = False) -> None:
    """Move the files that belong to no package from one env to another. What cannot go is saved later."""
    # What an interrupted installer left is in no record either, and must not get into a sound env.
    was_interrupted = was_interrupted or os.path.exists(os.path.join(source, PIP_SCRATCH))
    with contextlib.suppress(PermissionError):  # another account's env is as that account wants it
        _keep_private(source, target)
    records = Records(source)
    for name in records.foreign():
        pythons_folder = _PYTHONS_FOLDER.match(name)
        if pythons_folder and not os.path.isdir(os.path.join(target, pythons_folder.group())):
            continue
        if was_interrupted and name.startswith(("lib/", "bin/", "include/")):
            continue
        name = name.rstrip("/")
        if os.path.join(records.root, name) in records.mounts:
            continue
        with contextlib.suppress(NotADirectoryError, FileExistsError, PermissionError):
            _make_folders_above(name, source, target)
            _move_into(os.path.join(source, name), os.path.join(target, name))


def _drop_duplicates(path: str, twin: Optional[str]) -> None:
    """In a copy of an env: remove the files that have another name, or an equal in the env itself."""
    if _is_real_folder(path):
        for name in os.listdir(path):
            _drop_duplicates(os.path.join(path, name), twin and os.path.join(twin, name))
        read_only.remove_if_allowed(path)
    elif (twin is None and os.lstat(path).st_nlink > 1) or (twin and _has_same_contents(path, twin)):
        read_only.remove_if_allowed(path)


def drop_peoples_files_from(copy: str, prefix: str) -> None:
    """A rollback takes these from the env itself. In the copy they would only hold space after their deletion."""
    if os.path.isdir(copy):
        for name in Records(copy).foreign():
            _drop_duplicates(os.path.join(copy, name.rstrip("/")), os.path.join(real_place(prefix), name.rstrip("/")))


def _has_only_empty_folders(root: str) -> bool:
    return not any(names for _, _, names in os.walk(root))


def save_replaced_edits(copy: str, prefix: str) -> List[str]:
    """Save the edited files that conda or pip has replaced with a package's new version, and that only the copy has."""
    place = real_place(prefix)
    if not os.path.isdir(copy):
        return []
    # A rebuild has its own place for them.
    other_places = [place, set_aside(place), discarded(place)] + saved_folders()
    records, lost = Records(copy), []
    for name, is_listed in records.walk():
        path = os.path.join(copy, name)
        if not is_listed or not os.path.isfile(path):
            continue
        is_elsewhere = any(_has_same_contents(path, os.path.join(other, name)) for other in other_places)
        if not is_elsewhere and records.is_edited(name):
            lost.append(name)
    if not lost:
        return []
    folder = new_saved_folder(os.path.dirname(place), os.path.basename(place))
    for name in lost:
        os.makedirs(os.path.dirname(os.path.join(folder, name)), exist_ok=True)
        link_or_copy(os.path.join(copy, name), os.path.join(folder, name))
    return [folder]


def take_apart(root: str, parent: str, label: str, is_copy: bool = False) -> List[str]:
    """Delete what is ours, and save the rest under `parent`. Returns the saved folder, if one was needed."""
    if not _is_real_folder(root):
        files.remove(root)
        return []
    records = Records(root)
    last = []
    for name, is_listed in records.walk():
        path = os.path.join(root, name.rstrip("/"))
        if is_listed and (name.endswith("/") or BOOKKEEPING.match(name)):
            last.append(path)  # the records outlive the files that they speak for
            continue
        if is_copy and (not is_listed or os.lstat(path).st_nlink > 1):
            _drop_duplicates(path, None)
        elif is_listed and not records.is_edited(name):
            read_only.remove_if_allowed(path)

    for path in last + [root]:
        read_only.remove_if_allowed(path)
    if _has_only_empty_folders(root):
        for folder, _, _ in os.walk(root, topdown=False):
            read_only.remove_if_allowed(folder)
    if not os.path.exists(root):
        return []
    folder = new_saved_folder(parent, label)
    read_only.rename(root, folder)
    return [folder]


def _take_apart_beside(root: str, place: str) -> List[str]:
    return take_apart(root, os.path.dirname(place), os.path.basename(place))


def clear_leftover(prefix: str, was_interrupted: bool = False) -> List[str]:
    """Finish with an env that has been replaced. Like the operations below, this returns the folders that it saved."""
    place = real_place(prefix)
    leftover = discarded(place)
    if _is_real_folder(leftover) and os.path.isdir(place + "/lib") and not is_half_built(place):
        carry_files(leftover, place, was_interrupted)
    return _take_apart_beside(leftover, place)


def _vacate(place: str) -> List[str]:
    """Free the env's name. A whole env becomes the leftover, whose files are still to be carried."""
    saved = []
    if is_half_built(place):
        saved += _take_apart_beside(place, place)
    elif os.path.lexists(place):
        saved += clear_leftover(place)
        os.rename(place, discarded(place))
    # Before another env takes the name, which would look half-built under this mark.
    files.remove(building_marker(place))
    return saved


def put_env_back(prefix: str, was_interrupted: bool = False) -> List[str]:
    """Undo a rebuild that has not verified."""
    place = real_place(prefix)
    if not os.path.isdir(set_aside(place)):
        return []
    saved = _vacate(place)
    os.rename(set_aside(place), place)
    return saved + clear_leftover(place, was_interrupted)


def begin_env(prefix: str, is_rebuild: bool) -> List[str]:
    """An env cannot be moved, so a new one is built in the old one's place."""
    place = real_place(prefix)
    files.make_directory(os.path.dirname(place))
    saved = put_env_back(place)
    if is_rebuild:
        os.rename(place, set_aside(place))
    elif os.path.exists(place + "/conda-meta") and not is_half_built(place):
        raise Failure("someone has just made an env in {}; run again".format(place))
    else:
        saved += _vacate(place)
    files.write(building_marker(place), _MARKER)
    # When conda fails, it deletes a folder that it made itself, with whatever people have saved there meanwhile.
    files.make_directory(place)
    if is_rebuild:
        _keep_private(set_aside(place), place)
    return saved


def abandon_env(prefix: str) -> List[str]:
    """After a failure to make it. A rebuild is left for `put_env_back`."""
    place = real_place(prefix)
    if os.path.isdir(set_aside(place)) or not os.path.exists(building_marker(place)):
        return []
    return remove_env(place)


def mark_env(prefix: str) -> None:
    place = real_place(prefix)
    if os.path.exists(building_marker(place)):
        os.rename(building_marker(place), os.path.join(place, OWNER_MARKER))


def carry_into_env(prefix: str) -> List[str]:
    place = real_place(prefix)
    if _is_real_folder(set_aside(place)):
        carry_files(set_aside(place), place)
    return clear_leftover(place)


def drop_predecessor(prefix: str) -> List[str]:
    """The rebuild has verified."""
    place = real_place(prefix)
    saved = clear_leftover(place)
    if os.path.lexists(set_aside(place)):
        os.rename(set_aside(place), discarded(place))
    return saved + clear_leftover(place)


def remove_env(prefix: str) -> List[str]:
    place = real_place(prefix)
    return put_env_back(place) + _vacate(place) + clear_leftover(place)


def _make_way_in_copy(copy: str, place: str) -> List[str]:
    """Of a person's file that both have, the env's own is the newer. The copy's is saved."""
    if not os.path.isdir(place):
        return []
    drop_peoples_files_from(copy, place)
    names = []
    for name in Records(copy).foreign():
        if not name.endswith("/"):
            names.append(name)
        for top, _, inside in os.walk(os.path.join(copy, name)):
            names += [os.path.relpath(os.path.join(top, each), copy) for each in inside]
    # One that a package has since overwritten is what the rollback is to bring back.
    current = Records(place)
    outdated = [name for name in names if os.path.lexists(os.path.join(place, name)) and not current.lists(name)]
    if not outdated:
        return []
    folder = new_saved_folder(copy.partition("/" + KEPT_ENVS + "/")[0], os.path.basename(place))
    for name in outdated:
        _move_into(os.path.join(copy, name), os.path.join(folder, name))
    return [folder]


def restore_env(prefix: str, copy: str, was_interrupted: bool) -> List[str]:
    """Put a kept copy in the env's place."""
    place = real_place(prefix)
    saved = put_env_back(place)
    saved += _make_way_in_copy(copy, place)
    # From another disk this takes a while, and half of an env must not count as one that is waiting to be put back.
    incoming = beside(place, "incoming")
    saved += take_apart(incoming, os.path.dirname(place), os.path.basename(place), is_copy=True)
    if os.stat(copy).st_dev != os.stat(os.path.dirname(place)).st_dev:
        copy = shutil.copytree(copy, incoming, symlinks=True)
    read_only.rename(copy, set_aside(place))
    return saved + put_env_back(place, was_interrupted)


OPERATIONS = [env_situation, begin_env, abandon_env, mark_env, carry_into_env, put_env_back]  # type: list[Any]
OPERATIONS += [drop_predecessor, remove_env, restore_env, clear_leftover, drop_peoples_files_from, save_replaced_edits]
