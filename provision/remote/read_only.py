"""Folders that their owner has made read-only, or that are another account's, as a container's output often is."""

import contextlib
import os
import shutil
import stat
from typing import Iterator

from provision.remote.mounts import refuse_mounts_in
from provision.remote.wire import Failure


def is_out_of_reach(folder: str) -> bool:
    """Whether this account can neither change the folder, nor give itself the right to."""
    status = os.lstat(folder)
    if not stat.S_ISDIR(status.st_mode) or status.st_uid == os.geteuid():
        return False
    return not os.access(folder, os.R_OK | os.W_OK | os.X_OK)


def _unlock(folder: str) -> bool:
    """Give this account full access to a folder of its own. Returns whether that was needed."""
    if os.path.islink(folder) or not os.path.isdir(folder) or os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        return False
    os.chmod(folder, stat.S_IMODE(os.stat(folder).st_mode) | stat.S_IRWXU)
    return True


@contextlib.contextmanager
def unlocked(folder: str) -> Iterator[None]:
    """Raises PermissionError for a folder that is out of reach."""
    mode = stat.S_IMODE(os.lstat(folder).st_mode)
    was_locked = _unlock(folder)
    try:
        yield
    finally:
        if was_locked and os.path.isdir(folder):
            os.chmod(folder, mode)


def rename(source: str, target: str) -> None:
    """Moving a folder changes its `..`, so that takes the right to write to the folder itself."""
    mode = stat.S_IMODE(os.lstat(source).st_mode)
    with unlocked(os.path.dirname(source)), unlocked(os.path.dirname(target)):
        was_locked = _unlock(source)
        os.rename(source, target)
    if was_locked:
        os.chmod(target, mode)


def remove_if_allowed(path: str) -> None:
    """Remove a file or an empty folder. One that cannot be removed stays, and the caller saves what is left."""
    with contextlib.suppress(OSError), unlocked(os.path.dirname(path)):
        if os.path.isdir(path) and not os.path.islink(path):
            os.rmdir(path)
        else:
            os.remove(path)


def remove_tree(root: str) -> None:
    refuse_mounts_in(root)
    for folder, inside, _ in os.walk(root):
        for name in ["."] + inside:
            path = os.path.normpath(os.path.join(folder, name))
            if is_out_of_reach(path):
                raise Failure("{} is another account's; remove it with sudo, then run this again".format(path))
            _unlock(path)
    shutil.rmtree(root)
