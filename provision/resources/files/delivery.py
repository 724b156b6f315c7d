"""The base class of `copy` and `template`, which each put a whole file on the host."""

import os
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from provision.facts.files import FileInfo
from provision.model.change import DIFF_LIMIT, Change
from provision.model.errors import HostError
from provision.resources.arguments import arg
from provision.resources.base import Footprint
from provision.resources.files.attributes import IdleFileOptions, WritesFile
from provision.resources.files.registered import WithDigests, attribute_values, backup_values, digest_of
from provision.resources.state import State
from provision.transport.calls import Call


@dataclass(frozen=True, kw_only=True)
class Delivery(IdleFileOptions, WritesFile):
    """A task that puts a whole file at `dest`, or inside `dest` if that is a folder."""

    dest: str = arg("any_path", "The path on the host. With a closing slash, it is a folder to put the file in")
    force: bool = arg("bool", "Replace a file whose content differs", True)
    follow: bool = arg("bool", "If `dest` is a link, write to its target instead of replacing the link", False)
    is_secret: bool = False  # its source is encrypted

    @property
    def target_path(self) -> str | None:
        return self.dest

    @property
    def file_name(self) -> str | None:
        """The name that the file gets if `dest` is a folder. None if the task has no source to name it after."""
        raise NotImplementedError

    @property
    def dest_has_closing_slash(self) -> bool:
        return self.dest.endswith("/")

    def _contents_read(self, path: str) -> Call[Any]:
        return self.describe(path, follow=self.follow, content=DIFF_LIMIT, checksum="sha256")

    @property
    def _followed_dest_read(self) -> Call[Any]:
        """This tells whether `dest` is a folder, or a link to one."""
        return self.describe(self.dest, follow=True)

    def reads(self) -> list[Call[Any]]:
        # Whether `dest` is a folder is not known yet, so both places that the file may go to are read.
        reads = [self.folder_of(self.dest), self._followed_dest_read, self._contents_read(self.dest)]
        if self.file_name:
            reads.append(self._contents_read(posixpath.join(self.dest, self.file_name)))
        return reads

    def _is_folder(self, state: State, dest: FileInfo) -> bool:
        if dest.kind == "link" and state.files:
            # An earlier task may be what makes this link, and then its target has not been read.
            return False
        return state.file(self._followed_dest_read).kind == "directory"

    def destination(self, state: State) -> FileInfo:
        """Return what is now at the path that the file goes to."""
        if not self.dest_has_closing_slash:
            self.need_folder(state, self.dest)
        dest = state.file(self._contents_read(self.dest))
        if not self._is_folder(state, dest) and not self.dest_has_closing_slash:
            return dest
        if not self.file_name:
            raise HostError(f"{self.dest} is a folder", hint="name the file in `dest`")
        return state.file(self._contents_read(posixpath.join(self.dest, self.file_name)))

    def deliver(self, state: State, content: bytes) -> Change | None:
        """Return the change that puts these contents at the destination, if one is needed."""
        info = self.destination(state)
        if info.exists and not self.force:
            return None
        change = self.content_change(info, content, make_folder=self.dest_has_closing_slash)
        if change and self.is_secret:
            return replace(change, before=None, after=None)
        return change

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint(paths=(str(change.path),), is_secret=self.is_secret)

    def returned(self, state: State) -> Mapping[str, Any]:
        info = self.destination(state)
        values = {**attribute_values(info), **backup_values(state, info), "dest": info.path, "path": info.path}
        algorithms = {"checksum": "sha1", "md5sum": "md5"}
        return WithDigests(values, algorithms, partial(digest_of, state, info, self.account))

    def mode_for(self, source: Path | str) -> str | None:
        """Return the task's mode, with `preserve` replaced by the mode of this file on the controller."""
        if self.mode == "preserve":
            return f"{os.stat(source).st_mode & 0o7777:04o}"
        return self.mode
