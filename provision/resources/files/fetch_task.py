"""The `fetch` task."""

import base64
import hashlib
import os
import posixpath
import stat
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, ClassVar

from provision import remote
from provision.downloads.session import Session
from provision.downloads.uploads import CHUNK_BYTES
from provision.facts.files import FUTURE, FileInfo
from provision.model.change import Change, Outcome
from provision.model.errors import HostError, TaskFailed
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.state import NotYet, State
from provision.transport.calls import Call


def _digest(path: Path, algorithm: str) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


@dataclass(frozen=True, kw_only=True)
class Fetch(Resource):
    """Copies a file from the host to the controller. A plan copies nothing, and a rollback leaves the copy."""

    is_in_ansible: ClassVar[bool] = True
    predicts_exactly: ClassVar[bool] = True
    src: str = arg("any_path", "The file on the host")
    dest: str = arg("text", "The folder on the controller. The file goes to DEST/HOST/SRC")
    flat: bool = arg("bool", "`dest` is the file itself, or with a closing slash the folder to put it in", False)
    fail_on_missing: bool = arg("bool", "Fail if `src` is not a file that can be read", True)
    validate_checksum: bool = arg("bool", "Fail if the file changes while it is copied", True)

    @property
    def subject(self) -> str:
        return self.src

    @property
    def _source_read(self) -> Call[Any]:
        return Call(remote.files.describe, path=self.src, follow=True, checksum="sha1").as_account(self.account)

    @property
    def _name_read(self) -> Call[Any]:
        """This gives `src` with its `~` filled in, and its links left as they are."""
        return Call(remote.files.describe, path=self.src).as_account(self.account)

    def reads(self) -> list[Call[Any]]:
        return [self._source_read, self._name_read]

    def _source(self, state: State) -> FileInfo:
        source = state.file(self._source_read)
        if source.kind != "file":
            raise NotYet(f"{self.src} is not a file on the host", hint="set `fail_on_missing: false` to go on")
        return source

    def _destination(self, host: str, state: State) -> Path:
        # Only the host knows what `~` is, and its answer must not lead out of `dest`.
        source = posixpath.normpath("/" + state.value(self._name_read)["path"]).lstrip("/")
        dest = (self.origin.playbook_folder or self.origin.folders[-1]) / Path(self.dest).expanduser()
        if not self.flat:
            dest = dest / host / source
        elif self.dest.endswith("/"):
            dest = dest / posixpath.basename(posixpath.normpath(self.src))
        if dest.is_dir():
            raise HostError(f"{dest} is a folder on the controller", hint="end `dest` with a slash")
        return Path(os.path.normpath(dest.absolute()))

    def change(self, state: State) -> Change | None:
        try:
            self._source(state)
        except NotYet:
            if self.fail_on_missing:
                raise
            return None
        return Change("+", f"fetch {self.src}", actions=("fetch", self.src))  # `preview` knows the host's name

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        source = self._source(state)
        dest = self._destination(session.host, state)
        if source.changed != FUTURE and source.checksum == _digest(dest, "sha1"):
            state.results_unchanged[self._key] = self._values(dest)
            return None
        summary = f"fetch {self.src} to {dest} on the controller"
        return replace(change, kind="~" if dest.exists() else "+", summary=summary, work=dest)

    @property
    def _key(self) -> str:
        return repr(("fetch", self.src, self.dest, self.flat))

    def _values(self, dest: Path) -> dict[str, Any]:
        return {"file": self.src, "dest": str(dest), "checksum": _digest(dest, "sha1"), "md5sum": _digest(dest, "md5")}

    def returned(self, state: State) -> Mapping[str, Any]:
        missing = {"file": self.src, "msg": "the remote file does not exist, so it was not fetched"}
        return state.results_unchanged.pop(self._key, missing)

    def predict(self, state: State, change: Change) -> None:
        """The host stays as it is."""

    def _receive(self, session: Session, file: IO[bytes]) -> str:
        """Write the host's file into this one, and return its SHA-1."""
        hasher = hashlib.sha1()
        while True:
            part = session.call(remote.listings.part_of_file, path=self.src, offset=file.tell(), size=CHUNK_BYTES)
            chunk = base64.b64decode(part)
            file.write(chunk)
            hasher.update(chunk)
            if len(chunk) < CHUNK_BYTES:
                file.flush()
                return hasher.hexdigest()

    def _copy(self, session: Session, source: FileInfo, dest: Path) -> None:
        dest.parent.mkdir(parents=True, exist_ok=True)
        descriptor, name = tempfile.mkstemp(dir=dest.parent, prefix=".provision-")
        partial = Path(name)
        try:
            with open(descriptor, "wb") as file:
                received = self._receive(session, file)
            if self.validate_checksum and received != source.checksum:
                message = f"{self.src} changed while it was being fetched"
                raise TaskFailed(message, {"msg": message}, ["`validate_checksum: false` accepts a file that grows"])
            if dest.exists():
                partial.chmod(stat.S_IMODE(dest.stat().st_mode))
            elif source.mode & stat.S_IROTH:  # what is private on the host stays so here
                partial.chmod(0o644)
            partial.replace(dest)
        finally:
            partial.unlink(missing_ok=True)

    def apply(self, session: Session, state: State, change: Change) -> Outcome:
        dest = change.work_as(Path)
        source = self._source(state)
        try:
            self._copy(session, source, dest.resolve())
        except OSError as error:
            raise HostError(f"cannot write {dest} on the controller: {error.strerror}") from None
        return Outcome({**self._values(dest), "remote_checksum": source.checksum})

    def remaining(self, session: Session, state: State) -> Change | None:
        return None  # the copy was checked as it arrived


TASK = Fetch
