"""Writing files whose contents come from the controller in one stream. Each is checked, and replaced atomically."""

import contextlib
import hashlib
import os
from typing import Any, Dict, Iterable, List, Optional

from provision.remote.atomic import file_that_replaces
from provision.remote.files import prepare_to_replace
from provision.remote.paths import locate
from provision.remote.streams import Reader
from provision.remote.wire import Failure

# A disk syncs many small files much sooner if all are written first. Each holds a few descriptors open meanwhile.
_FILES_AT_ONCE = 32
# The controller cannot send during a sync, and would give up on one that takes minutes.
_LARGEST_UNSYNCED_BYTES = 64 << 20


def _receive(reader: Reader, file: Any, wanted: Dict[str, Any]) -> None:
    hasher = hashlib.sha256()
    unsynced_bytes = 0
    for block in reader.blocks(wanted["size"]):
        hasher.update(block)
        file.write(block)
        unsynced_bytes += len(block)
        if unsynced_bytes > _LARGEST_UNSYNCED_BYTES:
            os.fsync(file.fileno())
            unsynced_bytes = 0
    file.flush()
    if hasher.hexdigest() != wanted["checksum"]:
        raise Failure("{} was left as it was, since its source changed meanwhile; run again".format(wanted["path"]))


def _write_together(reader: Reader, files: List[Dict[str, Any]], validate: Optional[List[str]]) -> None:
    with contextlib.ExitStack() as unfinished:
        received = []
        for wanted in files:
            replacement = unfinished.enter_context(contextlib.ExitStack())
            place = replacement.enter_context(locate(wanted["path"]))
            new_file = replacement.enter_context(file_that_replaces(place))
            file = replacement.enter_context(open(new_file, "wb"))
            _receive(reader, file, wanted)
            received.append((wanted, replacement, place, new_file, file))

        for wanted, replacement, place, new_file, file in received:
            os.fsync(file.fileno())
            file.close()  # a script that is still open for writing cannot be run to validate it
            prepare_to_replace(place, new_file, wanted["expect"], validate, wanted["backup"], wanted["attributes"])
            replacement.close()  # this renames it


def write_all(stream: Iterable[bytes], files: List[Dict[str, Any]], validate: Optional[List[str]] = None) -> None:
    """Create or replace files, whose contents follow each other in the stream. Stop at the first that fails.

    Each has a `path`, the `size` and SHA-256 `checksum` of its contents, and `files.write`'s arguments `expect`,
    `backup` and `attributes`.
    """
    reader = Reader(stream)
    for start in range(0, len(files), _FILES_AT_ONCE):
        _write_together(reader, files[start : start + _FILES_AT_ONCE], validate)
