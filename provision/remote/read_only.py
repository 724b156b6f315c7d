"""Moving and removing things in folders that are read-only, or another account's, as a container's output often is."""

import contextlib
import os
import shutil
import stat
from typing import Iterator

from provision.remote.mounts import refuse_mounts_in
from provision.remote.wire import Failure

_FULL_ACCESS = os.R_OK | os.W_OK | os.X_OK


def is_real_folder(path: str) -> bool:
    """Return whether this is a folder, and not just a link to one."""
    return os.path.isdir(path) and not os.path.islink(path)


def is_out_of_reach(folder: str) -> bool:
    """Return whether this account can neither change a folder, nor give itself the right to."""
    status = os.lstat(folder)
    if not stat.S_ISDIR(status.st_mode) or status.st_uid == os.geteuid():
        return False
    return not os.access(folder, _FULL_ACCESS)


def _unlock(folder: str) -> bool:
    """Give this account full access to a folder of its own. Return whether that was needed."""
    if not is_real_folder(folder) or os.access(folder, _FULL_ACCESS):
        return False
    os.chmod(folder, stat.S_IMODE(os.stat(folder).st_mode) | stat.S_IRWXU)
    return True


@contextlib.contextmanager
def _unlocked(folder: str) -> Iterator[None]:
    """Unlock a folder for the block, then restore its mode. Raise PermissionError if it is out of reach."""
    mode = stat.S_IMODE(os.lstat(folder).st_mode)
    was_locked = _unlock(folder)
    try:
        yield
    finally:
        if was_locked and os.path.isdir(folder):
            os.chmod(folder, mode)


def rename(source: str, target: str) -> None:
    """Rename something even if it, or the folder on either side, is read-only. All modes end up as they were."""
    mode = stat.S_IMODE(os.lstat(source).st_mode)
    with _unlocked(os.path.dirname(source)), _unlocked(os.path.dirname(target)):
        # Moving a folder changes its `..`, which takes the right to write to the folder itself.
        was_locked = _unlock(source)
        os.rename(source, target)
    if was_locked:
        os.chmod(target, mode)


def remove_if_allowed(path: str) -> None:
    """Remove a file or an empty folder. One that cannot be removed stays, and the caller saves what is left."""
    with contextlib.suppress(OSError), _unlocked(os.path.dirname(path)):
        if is_real_folder(path):
            os.rmdir(path)
        else:
            os.remove(path)


def remove_tree(root: str) -> None:
    """Remove a folder with all that it holds. Nothing is removed if it holds a mount or a folder out of reach."""
    refuse_mounts_in(root)
    for folder, subfolders, _ in os.walk(root):
        for name in ["."] + subfolders:
            path = os.path.normpath(os.path.join(folder, name))
            if is_out_of_reach(path):
                raise Failure("{} is another account's; remove it with sudo, then run this again".format(path))
            _unlock(path)
    shutil.rmtree(root)
