"""The `tempfile` task."""

import posixpath
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import ClassVar

from provision import remote
from provision.downloads.session import Session
from provision.model.change import Change, Outcome
from provision.resources.arguments import arg
from provision.resources.base import Footprint, Resource
from provision.resources.state import State


def random_name(prefix: str, suffix: str = "") -> str:
    return f"{prefix}{secrets.token_hex(4)}{suffix}"


@dataclass(frozen=True, kw_only=True)
class TempFile(Resource):
    """Makes a private file or folder with a new name, on every run. The result has its `path`."""

    is_in_ansible: ClassVar[bool] = True
    predicts_exactly: ClassVar[bool] = True
    state: str = arg("name", "What to make", "file", choices=("file", "directory"))
    path: str | None = arg("any_path", "The folder to make it in. By default, the task's TMPDIR, or /tmp", None)
    prefix: str = arg("text", "The start of its name", "ansible.")
    suffix: str = arg("text", "The end of its name", "")

    def expand(self) -> Iterable[Resource]:
        if "/" in self.prefix + self.suffix:
            raise self.origin.error("`prefix` and `suffix` are parts of a name, with no /", "put the folder in `path`")
        return [self]

    def change(self, state: State) -> Change | None:
        pattern = posixpath.join(self.path or "", f"{self.prefix}*{self.suffix}")
        return Change("+", f"a temporary {self.state} {pattern}", actions=("tempfile", self.state, pattern))

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        # The name is chosen before the change is made, so that a rollback knows of it.
        folder = self.path or session.environment.get("TMPDIR", "/tmp")
        if folder.startswith("~"):
            folder = session.call(remote.files.describe, path=folder)["path"]
        return replace(change, work=posixpath.join(folder, random_name(self.prefix, self.suffix)))

    def predict(self, state: State, change: Change) -> None:
        """No later step can reach it but through the result."""

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint(paths=(change.work_as(str),) if change.work else ())

    def apply(self, session: Session, state: State, change: Change) -> Outcome:
        path = change.work_as(str)
        session.call(remote.listings.make_private, path=path, is_folder=self.state == "directory")
        return Outcome({"path": path, "state": self.state})

    def remaining(self, session: Session, state: State) -> Change | None:
        return None


TASK = TempFile
