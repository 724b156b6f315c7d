"""Where people's files go when they are in the way. They stay there until someone removes them."""

import contextlib
import glob
import os
import tempfile
import time
from typing import List

from provision.remote.env_places import SAVED
from provision.remote.files import copy_file
from provision.remote.read_only import remove_tree


def _index() -> str:
    """Return the folder that has a link to each of this account's saved folders, which may lie on several disks."""
    if os.getuid() == 0:
        return "/var/lib/provision/saved"
    return os.path.expanduser("~/.local/state/provision/saved")


def new_saved_folder(parent: str, label: str) -> str:
    """Make an empty saved folder under `parent`, list it in the index, and return it.

    `parent` should be on the same disk as the files, so that moving them is instant.
    """
    container = os.path.join(parent, SAVED)
    os.makedirs(container, exist_ok=True)
    folder = tempfile.mkdtemp(prefix=label + time.strftime("-%Y%m%d-%H%M%S-"), dir=container)
    os.makedirs(_index(), 0o700, exist_ok=True)
    os.symlink(folder, os.path.join(_index(), os.path.basename(folder)))
    return folder


def save_copies(parent: str, names: List[str], label: str) -> str:
    """Copy files that are about to be replaced to a new saved folder, and return it. `names` are relative to `parent`.

    The copies are not left beside the originals, where programs would pick them up.
    """
    folder = new_saved_folder(os.path.dirname(_index()), label.lstrip("."))
    for name in names:
        copy = os.path.join(folder, name)
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        copy_file(os.path.join(parent, name), copy)
    return folder


def save_copy(path: str) -> str:
    """Copy one file to a new saved folder, and return that folder."""
    parent, name = os.path.split(path)
    return save_copies(parent, [name], name)


def saved_folders() -> List[str]:
    """Return the paths of this account's saved folders that still exist."""
    folders = []
    for link in sorted(glob.glob(glob.escape(_index()) + "/*")):
        if not os.path.islink(link):
            continue
        folder = os.readlink(link)
        if os.path.isdir(folder) and os.path.dirname(folder).endswith("/" + SAVED):
            folders.append(folder)
    return folders


def remove_saved(saved: str) -> None:
    """Delete one of this account's saved folders. Any other path is left alone."""
    if saved not in saved_folders():
        return
    remove_tree(saved)
    os.remove(os.path.join(_index(), os.path.basename(saved)))
    with contextlib.suppress(OSError):  # it stays while it holds other saved folders
        os.rmdir(os.path.dirname(saved))
