"""The base class of the tasks that only look at files."""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, TypeVar

from provision.model.errors import TaskFailed
from provision.model.paths import is_within
from provision.resources.base import Resource
from provision.resources.state import NotYet, State
from provision.transport.calls import Call

ALGORITHMS = ("md5", "sha1", "sha224", "sha256", "sha384", "sha512")

T = TypeVar("T")


def is_untouched(state: State, names: Iterable[str]) -> bool:
    """Return whether the plan's earlier steps leave a path alone. `names` are the paths that it goes by."""
    for name in names:
        for path, predicted in state.files.items():
            # A step may reach the same file through a link to its folder, as /lib is to /usr/lib.
            if posixpath.basename(path) == posixpath.basename(name):
                return False
            only_gets_attributes = predicted.kind == "directory" and predicted.inode != 0
            if is_within(name, path) and not only_gets_attributes:
                return False
    return True


@dataclass(frozen=True, kw_only=True)
class FileProbe(Resource):
    """A task that changes nothing, and so also runs while planning."""

    is_in_ansible: ClassVar[bool] = True
    only_reads: ClassVar[bool] = True

    def answer(self, state: State, read: Call[T]) -> T:
        """Return the result of a read. If the host has refused it, the task fails."""
        state.load([read])
        try:
            return state.value(read)
        except NotYet as error:
            raise TaskFailed(str(error), {"msg": str(error)}) from None
