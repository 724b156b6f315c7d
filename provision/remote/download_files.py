"""The files that a download keeps on disk.

PATH            the file, once it is whole and checked
PATH.part       what has arrived so far
PATH.json       notes on where the file came from; PATH.part.json has those of the part
PATH.lock       held by whoever is fetching the file

The notes are a dict:

url: the address that gave the file, as `sites.bare` writes it.
final: the address after redirects, without tokens.
size: the whole file's, or None if the server did not say.
headers: those of the answer's headers that are passed on to a tool.
unmirrored: whether the file was asked for from its own address only.
sha256: the digest, once the file is whole.
"""

import contextlib
import fcntl
import json
import os
import time
from typing import Any, Dict, Iterator, Optional

from provision.remote.wire import Emit

# So little arrives quickly: it is not worth showing progress for, or changing mirrors to avoid fetching it again.
CHEAP_TO_REPEAT_BYTES = 1 << 20
_POLL_SECONDS = 0.1


def size_of(path: str) -> int:
    """Return a file's size, or 0 if there is none."""
    try:
        return os.path.getsize(path)
    except OSError:
        return 0


def discard(*paths: str) -> None:
    """Remove those of the files that exist."""
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            os.remove(path)


def read_notes(path: str) -> Dict[str, Any]:
    """Return the notes on the file at `path`. They are empty if they are missing or damaged."""
    try:
        with open(path + ".json", encoding="utf-8") as file:
            return dict(json.load(file))
    except (OSError, ValueError):
        return {}


def write_notes(path: str, notes: Dict[str, Any]) -> None:
    """Write the notes on the file at `path`. Only this account may read them, since an address can hold a token."""
    descriptor = os.open(path + ".json", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    with open(descriptor, "w", encoding="utf-8") as file:
        json.dump(notes, file)


def _take(lock_file: Any) -> bool:
    """Try to lock an open lock file, and return whether that worked."""
    try:
        fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # Each holder removes the file when it is done, and a lock on a removed file keeps nobody out.
        return os.path.samestat(os.fstat(lock_file.fileno()), os.stat(lock_file.name))
    except (BlockingIOError, FileNotFoundError):
        return False


@contextlib.contextmanager
def locked_if_free(path: str) -> Iterator[bool]:
    """Hold the lock on a download for the block, unless another has it. Yield whether it is held."""
    with open(path + ".lock", "a") as lock_file:
        is_held = _take(lock_file)
        try:
            yield is_held
        finally:
            if is_held:
                discard(lock_file.name)


@contextlib.contextmanager
def locked(path: str, emit: Optional[Emit] = None) -> Iterator[None]:
    """Wait for the lock on a download, and hold it for the block. Meanwhile, `emit` gets the holder's progress."""
    part = path + ".part"
    while True:
        with locked_if_free(path) as is_held:
            if is_held:
                yield
                return
        if emit and size_of(part) > CHEAP_TO_REPEAT_BYTES:
            emit({"received": size_of(part), "total": read_notes(part).get("size") or 0})
        time.sleep(_POLL_SECONDS)
