"""What interrupted runs have left around an env, and what becomes of the files that people have put in it."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from provision import remote
from provision.downloads.session import Session
from provision.facts.envs import installed_env
from provision.model.change import Change
from provision.model.errors import HostError
from provision.model.facts import InstalledEnv
from provision.model.versions import Version
from provision.remote.env_places import SAVED, set_aside

_MOST_FILES_LISTED = 40
_PYTHONS_FOLDER = re.compile(r"lib/python(\d\.\d+)")


@dataclass(frozen=True)
class EnvStatus:
    """The state of an env's folder, and of the marks and folders that provision keeps beside it."""

    place: str  # the env's folder, or the one that it is a link to
    exists: bool = False
    is_marked: bool = False  # as being built
    is_half_built: bool = False
    is_ours: bool = False
    predecessor: InstalledEnv | None = None  # set aside by a rebuild that has not verified
    has_leftover: bool = False  # of an env that was being taken apart
    can_move: bool = True
    mounts: Sequence[str] = ()  # inside the env
    transactions: int = 0  # in conda's history

    @classmethod
    def of(cls, found: dict[str, Any]) -> "EnvStatus":
        """Make one from the agent's answer."""
        predecessor = installed_env(found["predecessor"]) if found["predecessor"] else None
        return cls(**{**found, "predecessor": predecessor})

    @property
    def is_unfinished(self) -> bool:
        """Whether an earlier run began to make or replace the env, and did not get to the end."""
        is_ours_and_marked = self.is_marked and self.is_ours
        return is_ours_and_marked or self.has_leftover or self.predecessor is not None

    @property
    def is_just_created(self) -> bool:
        """Whether an earlier run got as far as `conda create`, and nothing has been installed since."""
        return self.is_marked and self.is_ours and self.transactions == 1

    @property
    def saved_in(self) -> str:
        """The folder that takes the files which are not ours to delete."""
        return f"{posixpath.dirname(self.place)}/{SAVED}/"

    def require_movable(self, name: str) -> None:
        """Raise an error unless the env's folder can be renamed, which making or removing an env needs."""
        if not self.can_move:
            raise HostError(
                f"the env {name} cannot be made, rebuilt or removed in {self.place}",
                ["that is a mount point, or the folder above it is missing or read-only"],
                "mount the disk, and keep the env inside a folder on it that the env's account can write to",
            )
        if self.mounts:
            raise HostError(
                f"the env {name} cannot be replaced or removed while something is mounted in it",
                [f"{path} is a mount point" for path in self.mounts],
                "unmount it, run this again, and mount it afterwards",
            )


class Detail(NamedTuple):
    """One thing that a change does: as the plan shows it, and as a term for `Change.actions`."""

    text: str
    action: str


def with_details(change: Change, details: Sequence[Detail]) -> Change:
    return replace(
        change,
        details=(*change.details, *(detail.text for detail in details)),
        actions=(*change.actions, *(detail.action for detail in details)),
    )


def _abridged(details: list[Detail]) -> list[Detail]:
    left_out = len(details) - _MOST_FILES_LISTED
    if left_out <= 0:
        return details
    rest = Detail(f"> {left_out} more files are also carried over or saved", f"keep_more={left_out}")
    return [*details[:_MOST_FILES_LISTED], rest]


def _has_a_place_in(name: str, python: str) -> bool:
    """Return whether a file can go to an env with this Python. One in another Python's folder cannot."""
    folder = _PYTHONS_FOLDER.match(name)
    return not folder or folder[1] == Version(python).series(2)


@dataclass(frozen=True)
class FilesInEnv:
    """The files that people have added to an env or edited in it, by their paths within the env."""

    foreign: list[str]  # they belong to no package
    edited: list[str]  # they differ from their package's record
    stuck: list[str]  # those of `foreign` that only another account could move
    saved_in: str

    @classmethod
    def read(cls, session: Session, status: EnvStatus) -> "FilesInEnv":
        """Read them from the env, and from one that a rebuild has set aside."""
        folders = []
        if not status.is_half_built:
            folders.append(status.place)
        if status.predecessor:
            folders.append(set_aside(status.place))

        files = cls([], [], [], status.saved_in)
        for folder in folders:
            found = session.call(remote.env_files.peoples_files, prefix=folder)
            files.foreign.extend(found["foreign"])
            files.edited.extend(found["edited"])
            files.stuck.extend(found["stuck"])
        return files

    @property
    def names(self) -> list[str]:
        return [*self.foreign, *self.edited]

    def _fate_of_foreign(self, name: str, next_python: str | None) -> Detail:
        destination = f"{self.saved_in}{name}"
        if name in self.stuck:
            return Detail(
                f"> {name} is another account's, and is moved to {self.saved_in}", f"save_other={destination}"
            )
        if next_python and _has_a_place_in(name, next_python):
            return Detail(f"> {name} is carried over", f"carry_file={name}")
        return Detail(f"> {name} is moved to {self.saved_in}", f"save={destination}")

    def fates(self, next_python: str | None) -> list[Detail]:
        """Return what becomes of each file. `next_python` is the next env's, or None if there will be no env."""
        fates = [self._fate_of_foreign(name, next_python) for name in self.foreign]
        for name in self.edited:
            text = f"> {name} differs from its package, and is moved to {self.saved_in}"
            fates.append(Detail(text, f"save_edit={self.saved_in}{name}"))
        return _abridged(fates)

    def lines(self, next_python: str | None) -> list[str]:
        """Return the files' fates as a plan shows them."""
        return [fate.text for fate in self.fates(next_python)]


def with_edited_files(session: Session, change: Change, packages: list[str]) -> Change:
    """Return the change with a detail for each file that people have edited in the packages that it replaces."""
    if not packages:
        return change
    details = []
    for name in session.call(remote.env_files.edited_files_of, prefix=str(change.path), packages=packages):
        text = f"> {name} differs from its package, and is saved in {SAVED}/ beside the env"
        details.append(Detail(text, f"save_edit={name}"))
    return with_details(change, _abridged(details))
