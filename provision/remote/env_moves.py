"""The steps by which an env is made, rebuilt, rolled back and removed. env_places.py lists the folders involved.

A rebuild calls `begin_env`, has conda make the env, and calls `mark_env` and `carry_into_env`. Once the new env has
verified, `drop_predecessor` finishes the rebuild. Otherwise `put_env_back` undoes it.

People's files follow the env to its successor, and what has no place there is saved. Every step is a rename, so
after an interruption each file is in one place, and the same operation finishes the work.
"""

import glob
import json
import os
import re
import shutil
from typing import Any, Dict, List, Optional

from provision.remote import files, read_only
from provision.remote.env_places import (
    OWNER_MARKER,
    beside,
    building_marker,
    conda_history,
    discarded,
    envs_folder_of_copy,
    is_half_built,
    is_ours,
    real_place,
    set_aside,
)
from provision.remote.env_records import Records
from provision.remote.env_salvage import (
    carry_files,
    drop_equal_files,
    has_same_contents,
    keep_private,
    link_or_copy,
    move_into,
    take_apart,
)
from provision.remote.envs import VENV_FILE, environment
from provision.remote.mounts import mounts_in
from provision.remote.probes import read
from provision.remote.read_only import is_real_folder
from provision.remote.saved import new_saved_folder, saved_folders
from provision.remote.wire import Failure, encode

_MARKER_CONTENT = encode(json.dumps({"format": 1, "made_by": "provision"}).encode() + b"\n")
# Each transaction in conda's history starts with a line such as "==> 2024-05-01 12:00:00 <==".
_TRANSACTION = re.compile(r"(?m)^==> ")


def _can_move(prefix: str, place: str) -> bool:
    if os.path.ismount(place):
        return False
    if os.path.islink(os.path.normpath(os.path.expanduser(prefix))):
        return os.access(os.path.dirname(place), os.W_OK)
    return True


def is_in_closed_folder(place: str) -> bool:
    """Return whether the folder above an env exists, and this account cannot write there."""
    folder = os.path.dirname(place)
    return os.path.isdir(folder) and not os.access(folder, os.W_OK)


def env_status(prefix: str) -> Dict[str, Any]:
    """Return the state of an env's folder and of the folders around it.

    place: the env's real folder. `exists` says whether anything is there.
    is_marked: whether our building marker lies beside it.
    is_half_built, is_ours: see env_places.py.
    predecessor: the listing of the env that a rebuild has set aside, or None.
    has_leftover: whether a replaced env is still waiting to be taken apart.
    can_move: False for a mount point, and for a link into a folder that this account cannot write to.
    mounts: the mount points in the env and in its predecessor.
    transactions: how many conda's history has.
    """
    place = real_place(prefix)
    return {
        "place": place,
        "exists": os.path.lexists(place),
        "is_marked": os.path.exists(building_marker(place)),
        "is_half_built": is_half_built(place),
        "is_ours": is_ours(place),
        "predecessor": environment(set_aside(place)),
        "has_leftover": os.path.lexists(discarded(place)),
        "can_move": _can_move(prefix, place),
        "mounts": mounts_in(place) + mounts_in(set_aside(place)),
        "transactions": len(_TRANSACTION.findall(conda_history(place))),
    }


def _take_apart_beside(root: str, place: str, is_copy: bool = False) -> List[str]:
    """Take apart the env at `root`, and save what is left beside `place` and under its name."""
    return take_apart(root, os.path.dirname(place), os.path.basename(place), is_copy)


def clear_leftover(prefix: str, was_interrupted: bool = False) -> List[str]:
    """Carry people's files out of an env that has been replaced, and take it apart. Return the folders saved.

    `was_interrupted` says that an installer was cut off while it worked in the replaced env.
    """
    place = real_place(prefix)
    leftover = discarded(place)
    if is_real_folder(leftover) and os.path.isdir(place + "/lib") and not is_half_built(place):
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
    # The marker goes before another env takes the name, since that env could look half-built with it.
    files.remove(building_marker(place))
    return saved


def put_env_back(prefix: str, was_interrupted: bool = False) -> List[str]:
    """Undo a rebuild that has not verified, if there is one. Return the folders saved."""
    place = real_place(prefix)
    if not os.path.isdir(set_aside(place)):
        return []
    saved = _vacate(place)
    os.rename(set_aside(place), place)
    saved += clear_leftover(place, was_interrupted)
    return saved


def begin_env(prefix: str, is_rebuild: bool) -> List[str]:
    """Prepare an empty folder and a building marker for conda to make an env in. Return the folders saved.

    An env does not work after a move, so a rebuild sets the old one aside and builds the new one in its place.
    """
    place = real_place(prefix)
    files.make_directory(os.path.dirname(place))
    saved = put_env_back(place)
    if is_rebuild:
        os.rename(place, set_aside(place))
    elif environment(place) and not is_half_built(place):
        raise Failure("someone has just made an env in {}; run again".format(place))
    else:
        saved += _vacate(place)
    files.write(building_marker(place), _MARKER_CONTENT)
    # When conda fails, it deletes a folder that it made itself, with whatever people have saved there meanwhile.
    files.make_directory(place)
    if is_rebuild:
        keep_private(set_aside(place), place)
    return saved


def abandon_env(prefix: str) -> List[str]:
    """Remove a new env that could not be made. A rebuild is left for `put_env_back`. Return the folders saved."""
    place = real_place(prefix)
    if os.path.isdir(set_aside(place)) or not os.path.exists(building_marker(place)):
        return []
    return remove_env(place)


def mark_env(prefix: str) -> None:
    """Mark an env that conda has just made as whole and as ours, by moving the building marker into it."""
    place = real_place(prefix)
    if os.path.exists(building_marker(place)):
        os.rename(building_marker(place), os.path.join(place, OWNER_MARKER))


def claim_env(prefix: str) -> None:
    """Mark a virtualenv as ours before Python makes it, which leaves no history to tell that by."""
    files.write(os.path.join(real_place(prefix), OWNER_MARKER), _MARKER_CONTENT)


def record_venv(prefix: str, last_lines: str) -> None:
    """Add lines to a new virtualenv's `activate`, and record its scripts, so that people's edits of them will show."""
    place = real_place(prefix)
    if not read(place + "/bin/activate").endswith(last_lines):
        files.append(place + "/bin/activate", encode(last_lines.encode()))
    paths = glob.glob(glob.escape(place) + "/bin/[Aa]ctivate*") + glob.glob(glob.escape(place) + "/.gitignore")
    record = {"format": 1, "files": {os.path.relpath(path, place): files.digest(path) for path in paths}}
    files.write(os.path.join(place, VENV_FILE), encode(json.dumps(record).encode() + b"\n"))


def carry_into_env(prefix: str) -> List[str]:
    """Move people's files from the env that was set aside into its successor. Return the folders saved."""
    place = real_place(prefix)
    if is_real_folder(set_aside(place)):
        carry_files(set_aside(place), place)
    return clear_leftover(place)


def drop_predecessor(prefix: str) -> List[str]:
    """Finish a rebuild that has verified, by taking apart the env that it set aside. Return the folders saved."""
    place = real_place(prefix)
    saved = clear_leftover(place)
    if os.path.lexists(set_aside(place)):
        os.rename(set_aside(place), discarded(place))
    saved += clear_leftover(place)
    return saved


def remove_env(prefix: str, successor: Optional[str] = None) -> List[str]:
    """Remove an env, with whatever an unfinished rebuild has left beside it. Return the folders saved.

    If the env has been renamed, people's files go to its `successor`.
    """
    place = real_place(prefix)
    saved = put_env_back(place)
    if successor and environment(successor) and is_real_folder(place):
        carry_files(place, real_place(successor))
    saved += _vacate(place)
    saved += clear_leftover(place)
    return saved


def drop_peoples_files_from(copy: str, prefix: str) -> None:
    """Remove from a kept copy those of people's files that the env itself has too.

    A rollback takes these from the env itself. In the copy they would only go on holding space after their deletion.
    """
    if not os.path.isdir(copy):
        return
    place = real_place(prefix)
    for name in Records(copy).foreign():
        name = name.rstrip("/")
        drop_equal_files(os.path.join(copy, name), os.path.join(place, name))


def _edits_only_in(copy: str, place: str) -> List[str]:
    """Return the names of the edited package files that exist nowhere but in a kept copy."""
    # A rebuild has its own places for them.
    other_places = [place, set_aside(place), discarded(place)] + saved_folders()
    records = Records(copy)
    names = []
    for name, is_listed in records.walk():
        path = os.path.join(copy, name)
        if not is_listed or not os.path.isfile(path):
            continue
        is_elsewhere = any(has_same_contents(path, os.path.join(other, name)) for other in other_places)
        if not is_elsewhere and records.is_edited(name):
            names.append(name)
    return names


def save_replaced_edits(copy: str, prefix: str) -> List[str]:
    """Save the edited files that conda or pip has replaced, and that only the copy has. Return the folders saved."""
    place = real_place(prefix)
    if not os.path.isdir(copy):
        return []
    names = _edits_only_in(copy, place)
    if not names:
        return []
    saved_folder = new_saved_folder(os.path.dirname(place), os.path.basename(place))
    for name in names:
        target = os.path.join(saved_folder, name)
        os.makedirs(os.path.dirname(target), exist_ok=True)
        link_or_copy(os.path.join(copy, name), target)
    return [saved_folder]


def _foreign_files(root: str) -> List[str]:
    """Return the name of every file in an env that belongs to no package, also inside people's own folders."""
    names = []
    for name in Records(root).foreign():
        if not name.endswith("/"):
            names.append(name)
        for folder, _, file_names in os.walk(os.path.join(root, name)):
            for file_name in file_names:
                names.append(os.path.relpath(os.path.join(folder, file_name), root))
    return names


def _make_way_in_copy(copy: str, place: str) -> List[str]:
    """Take out of a copy the people's files that the env has too, since the env's are newer. Save those that differ."""
    if not os.path.isdir(place):
        return []
    drop_peoples_files_from(copy, place)
    names = _foreign_files(copy)
    current = Records(place)
    outdated = []
    for name in names:
        # A file that a package has since overwritten stays in the copy: it is what the rollback is to bring back.
        if os.path.lexists(os.path.join(place, name)) and not current.lists(name):
            outdated.append(name)
    if not outdated:
        return []
    saved_folder = new_saved_folder(envs_folder_of_copy(copy), os.path.basename(place))
    for name in outdated:
        move_into(os.path.join(copy, name), os.path.join(saved_folder, name))
    return [saved_folder]


def restore_env(prefix: str, copy: str, was_interrupted: bool) -> List[str]:
    """Put a kept copy in the env's place, and carry people's files into it. Return the folders saved."""
    place = real_place(prefix)
    saved = put_env_back(place)
    saved += _make_way_in_copy(copy, place)
    # Copying from another disk takes a while, and half of an env must not count as one that waits to be put back.
    incoming = beside(place, "incoming")
    saved += _take_apart_beside(incoming, place, is_copy=True)
    if os.stat(copy).st_dev != os.stat(os.path.dirname(place)).st_dev:
        shutil.copytree(copy, incoming, symlinks=True)
        copy = incoming
    # From here on it is the same as undoing a rebuild.
    read_only.rename(copy, set_aside(place))
    saved += put_env_back(place, was_interrupted)
    return saved
