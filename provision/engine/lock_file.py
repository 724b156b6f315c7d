"""The lock beside an inventory."""

import fcntl
import os
import re
from collections.abc import Mapping
from pathlib import Path

from provision.inventory.text import read_text, shown
from provision.inventory.yaml_file import parse_yaml
from provision.model.errors import InputError, Place, bad_input
from provision.model.lock import HostLock
from provision.records.lock_format import lock_text, parse_lock
from provision.records.user_files import replace_file


class LockFile:
    def __init__(self, inventory: Path, given: str | None, strict: bool = False) -> None:
        """With `strict`, a lock that does not match the inventory is refused."""
        self.path = Path(os.path.expanduser(given)) if given else inventory.with_suffix(".lock")
        self.name, self.strict = shown(self.path), strict
        if not self.path.absolute().parent.is_dir():
            raise bad_input(f"{self.name} cannot be written", Place("--lock"), "name a file in a folder that exists")
        if strict and not self.path.exists():
            raise bad_input(f"there is no lock {self.name}", Place("--locked"), "run `provision lock`, or give --lock")
        self.hosts = self._read()

    def _read(self) -> dict[str, HostLock]:
        text = read_text(self.path) if self.path.exists() else ""
        if conflict := re.search(r"(?m)^<{7} ", text):
            place = Place(self.name, text.count("\n", 0, conflict.start()) + 1)
            raise bad_input("the lock has an unfinished merge", place, "keep one side, then run `provision lock`")
        return parse_lock(parse_yaml(text, self.name), self.name) if text.strip() else {}

    def save(self, changed: Mapping[str, HostLock]) -> None:
        """Other hosts' entries stay, also those that another run has just written."""
        folder = os.open(self.path.resolve().parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            before = self._read()
            self.hosts = before | dict(changed)
            if self.hosts != before:
                replace_file(self.path, lock_text(self.hosts).encode())
        finally:
            os.close(folder)


def readable_lock(inventory: Path, given: str | None) -> LockFile | None:
    """For `verify`, which says whether a host works even if its lock is damaged."""
    try:
        return LockFile(inventory, given)
    except InputError:
        return None
