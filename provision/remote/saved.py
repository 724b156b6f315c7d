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
    """A folder with a link to each of this account's saved folders, which lie on several disks."""
    if os.getuid():
        return os.path.expanduser("~/.local/state/provision/saved")
    return "/var/lib/provision/saved"


def new_saved_folder(parent: str, label: str) -> str:
    """Make an empty folder under `parent`. That should be on the files' own disk, so that moving them is instant."""
    os.makedirs(os.path.join(parent, SAVED), exist_ok=True)
    folder = tempfile.mkdtemp(prefix=label + time.strftime("-%Y%m%d-%H%M%S-"), dir=os.path.join(parent, SAVED))
    os.makedirs(_index(), 0o700, exist_ok=True)
    os.symlink(folder, os.path.join(_index(), os.path.basename(folder)))
    return folder


def save_copies(parent: str, names: List[str], label: str) -> str:
    """Keep files that are about to be replaced. They are not left beside the originals, where programs look."""
    folder = new_saved_folder(os.path.dirname(_index()), label.lstrip("."))
    for name in names:
        os.makedirs(os.path.dirname(os.path.join(folder, name)), exist_ok=True)
        copy_file(os.path.join(parent, name), os.path.join(folder, name))
    return folder


def save_copy(path: str) -> str:
    parent, name = os.path.split(path)
    return save_copies(parent, [name], name)


def saved_folders() -> List[str]:
    folders = [os.readlink(link) for link in sorted(glob.glob(glob.escape(_index()) + "/*")) if os.path.islink(link)]
    return [folder for folder in folders if os.path.isdir(folder) and os.path.dirname(folder).endswith("/" + SAVED)]


def remove_saved(saved: str) -> None:
    if saved in saved_folders():
        remove_tree(saved)
        os.remove(os.path.join(_index(), os.path.basename(saved)))
        with contextlib.suppress(OSError):
            os.rmdir(os.path.dirname(saved))


OPERATIONS = [saved_folders, remove_saved]
