"""What `register` stores for the tasks that work on one file."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from provision import remote
from provision.facts.files import FileInfo
from provision.resources.state import State
from provision.transport.calls import Call


class WithDigests(Mapping[str, Any]):
    """A result whose digests are worked out only if they are used, since that may mean reading a large file."""

    def __init__(
        self, values: Mapping[str, Any], algorithms: Mapping[str, str], digest: Callable[[str], str | None]
    ) -> None:
        """`algorithms` has the algorithm of each key that is a digest."""
        self._values = values
        self._algorithms = algorithms
        self._digest = digest

    def __getitem__(self, key: str) -> Any:
        if key in self._algorithms:
            return self._digest(self._algorithms[key])
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter([*self._values, *self._algorithms])

    def __len__(self) -> int:
        return len(self._values) + len(self._algorithms)


def attribute_values(info: FileInfo) -> dict[str, Any]:
    if not info.exists:
        return {"state": "absent"}
    values = {name: getattr(info, name) for name in ("uid", "gid", "owner", "group", "size")}
    return {**values, "mode": f"{info.mode:04o}", "state": "file" if info.kind == "special" else info.kind}


def backup_values(state: State, info: FileInfo) -> dict[str, str]:
    """Return `backup_file`, if the task has just made one."""
    backup = state.backups.pop(info.path, None)
    return {"backup_file": backup} if backup else {}


def digest_of(state: State, info: FileInfo, account: str, algorithm: str) -> str | None:
    if info.content is not None:
        return hashlib.new(algorithm, info.content).hexdigest()
    read = Call(remote.files.describe, path=info.path, follow=True, checksum=algorithm).as_account(account)
    state.load([read])
    return FileInfo.of(state.value(read)).checksum
