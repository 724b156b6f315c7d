"""Replacing a file or a link in one step: the new one is made under a temporary name beside it, and then renamed."""

import contextlib
import hashlib
import os
from typing import Iterator

from provision.remote.paths import Located, path_of
from provision.remote.wire import Failure


def temporary_name(path: str) -> str:
    """Return the name under which the replacement for a path is made.

    It is the same in every run, so that what a power cut left behind is cleared. It differs from host to host, because
    several may share the folder.
    """
    return ".provision-" + hashlib.sha256(os.fsencode(path + os.uname().nodename)).hexdigest()[:12]


def remove_entry(entry: str) -> None:
    """Remove a file, a link or a whole folder, if it is there. `entry` is a `Located.entry`, or a name beside one."""
    import shutil  # here, for a faster start

    if os.path.isdir(entry) and not os.path.islink(entry):
        shutil.rmtree(entry)  # this works by descriptors too
    elif os.path.lexists(entry):
        os.remove(entry)


@contextlib.contextmanager
def name_that_replaces(place: Located) -> Iterator[str]:
    """Yield a free name beside `place`. What the block makes under it takes that place, unless the block fails."""
    folder = os.path.dirname(place.path)
    if not os.path.isdir(folder):
        raise Failure("the folder {} does not exist".format(folder))
    temporary = os.path.join(os.path.dirname(place.entry), temporary_name(place.path))
    try:
        remove_entry(temporary)
        yield temporary
        os.rename(temporary, place.entry)
    finally:
        with contextlib.suppress(OSError):
            os.remove(temporary)


@contextlib.contextmanager
def file_that_replaces(place: Located) -> Iterator[str]:
    """Yield the path of a new, empty, private file. The file takes the place of `place`, unless the block fails.

    For root the path leads to that very file, whatever happens in the folder, so it is safe to open, chown and chmod.
    """
    with name_that_replaces(place) as temporary:
        try:
            descriptor = os.open(temporary, os.O_RDONLY | os.O_CREAT | os.O_EXCL, 0o600)
        except OSError as error:
            raise Failure("cannot write {}: {}".format(place.path, error.strerror)) from None
        new_file = path_of(descriptor) if os.getuid() == 0 else temporary
        try:
            yield new_file
        except OSError as error:
            if error.filename == new_file:
                error.filename = place.path  # the name that the user knows
            raise
        finally:
            os.close(descriptor)
