"""Keeps the wheels that take long to build: on the host, and on the controller for alike hosts and wiped ones."""

import base64
import glob
import json
import os
import posixpath
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from provision import remote
from provision.downloads.session import Session
from provision.downloads.staging import fetch_into
from provision.downloads.uploads import CHUNK_BYTES
from provision.facts.files import FileInfo
from provision.model.controller_files import controller_cache, replace_file
from provision.model.values import ControllerFile
from provision.remote.wire import encode

_RECORD = "build.json"  # written last, so a wheel without one is unfinished
_LARGEST_RECORD = 1 << 16

_first_builds: dict[tuple[str, bool | None], threading.Event] = {}


class BuiltWheel(NamedTuple):
    path: str  # on the host
    details: dict[str, str]  # how it was built, as a lock has that


class KeptWheel:
    """The place for one build. `key` stands for all that decides what the wheel holds."""

    def __init__(self, session: Session, key: str) -> None:
        self.session = session
        self.key = key
        # This is beside the downloads, not among them, since `prune` deletes those and a build can take hours.
        wheels = session.network.cache_folder(session.account) + "-wheels"
        self.folder = FileInfo.of(session.call(remote.files.describe, path=f"{wheels}/{key}")).path
        self._on_controller = controller_cache() / "wheels" / key

    @contextmanager
    def turn(self, isolation: bool | None) -> Iterator[None]:
        """Let the first host build, while the others wait for its wheel. If that fails, each builds for itself.

        A build that fails in isolation is tried again without it, and that try has a turn of its own.
        """
        mine = threading.Event()
        first = _first_builds.setdefault((self.key, isolation), mine)
        if first is not mine and not first.is_set():
            self.session.say("output", "waiting for the same build on another host")
            first.wait()
        try:
            yield
        finally:
            mine.set()

    def _write_record(self, text: bytes) -> None:
        self.session.call(remote.files.write, path=f"{self.folder}/{_RECORD}", content=encode(text))

    def find(self) -> BuiltWheel | None:
        """Return the wheel, which is sent from the controller if only that has it."""
        text = None
        if wheels_in(self.session, self.folder, "*"):
            found = self.session.call(remote.files.describe, path=f"{self.folder}/{_RECORD}", content=_LARGEST_RECORD)
            text = FileInfo.of(found).content
        if not text and (self._on_controller / _RECORD).is_file() and any(self._on_controller.glob("*.whl")):
            text = (self._on_controller / _RECORD).read_bytes()
            self.session.call(remote.files.make_directory, path=self.folder)
            fetch_into(self.session, self.folder, [ControllerFile(self._on_controller / json.loads(text)["file"])])
            self._write_record(text)
        if not text:
            return None
        record = json.loads(text)
        return BuiltWheel(f"{self.folder}/{record['file']}", record["details"])

    def _copy_to_controller(self, path: str, record: bytes) -> None:
        self._on_controller.mkdir(0o700, parents=True, exist_ok=True)
        target = self._on_controller / posixpath.basename(path)
        partial = target.with_name(f"{os.getpid()}-{threading.get_ident()}.partial")
        with partial.open("wb") as file:
            while chunk := self.session.call(remote.builds.read_part, path=path, offset=file.tell(), size=CHUNK_BYTES):
                file.write(base64.b64decode(chunk))
        partial.replace(target)
        replace_file(self._on_controller / _RECORD, record)

    def keep(self, wheel: BuiltWheel) -> BuiltWheel:
        """Move a wheel that has just been built here, and return it."""
        name = posixpath.basename(wheel.path)
        record = json.dumps({"format": 1, "file": name, "details": wheel.details}).encode()
        self.session.call(remote.files.remove, path=self.folder)
        self.session.call(remote.files.make_directory, path=self.folder)
        self.session.run_job(["mv", wheel.path, self.folder])
        self._write_record(record)
        try:
            self._copy_to_controller(f"{self.folder}/{name}", record)
        except OSError as error:
            self.session.say("output", f"{name} is not kept on the controller: {error.strerror}")
        return wheel._replace(path=f"{self.folder}/{name}")


def wheels_in(session: Session, folder: str, pattern: str) -> list[str]:
    found = session.call(remote.files.find, patterns=[f"{glob.escape(folder)}/{pattern}"])
    return [entry["path"] for entry in found if entry["path"].endswith(".whl")]
