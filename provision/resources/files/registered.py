"""What `register` stores for the tasks that work on one file."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

from provision import remote
from provision.facts.files import FileInfo
from provision.resources.state import State
from provision.transport.calls import Call


class OnDemand(Mapping[str, Any]):
    """Values that are worked out only if a task registers them, since that may mean hashing a large file."""

    def __init__(self, work_out: Callable[[], Mapping[str, Any]]) -> None:
        self._work_out = work_out

    @cached_property
    def _values(self) -> Mapping[str, Any]:
        return self._work_out()

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __bool__(self) -> bool:
        return True


def attribute_values(info: FileInfo) -> dict[str, Any]:
    if not info.exists:
        return {"state": "absent"}
    values = {name: getattr(info, name) for name in ("uid", "gid", "owner", "group", "size")}
    return {**values, "mode": f"{info.mode:04o}", "state": "file" if info.kind == "special" else info.kind}


def backup_values(state: State, info: FileInfo) -> dict[str, str]:
    """Return `backup_file`, if the task has just made one."""
    backup = state.backups.pop(info.path, None)
    return {"backup_file": backup} if backup else {}


def digest_of(state: State, info: FileInfo, algorithm: str, account: str) -> str | None:
    if info.content is not None:
        return hashlib.new(algorithm, info.content).hexdigest()
    read = Call(remote.files.describe, path=info.path, follow=True, checksum=algorithm).as_account(account)
    state.load([read])
    return FileInfo.of(state.value(read)).checksum
