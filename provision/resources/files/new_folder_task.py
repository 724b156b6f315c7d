"""The `new_folder` task."""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass

from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.files.copy_task import NewFolder


@dataclass(frozen=True, kw_only=True)
class AccountsFolder(Resource):
    """Makes a missing folder for an account, where only root can. A folder that exists is never given away."""

    path: str = arg("path", "The folder")
    owner: str = arg("name", "The account that gets it")

    def expand(self) -> Iterable[Resource]:
        parent = NewFolder(origin=self.origin, path=posixpath.dirname(self.path), state="directory")
        return [parent, NewFolder(origin=self.origin, path=self.path, state="directory", owner=self.owner)]


TASK = AccountsFolder
