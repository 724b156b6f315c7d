"""What interrupted runs have left around an env, and what people have put in it."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from provision.facts.parsers import installed_env
from provision.model.change import Change
from provision.model.errors import HostError
from provision.model.facts import InstalledEnv
from provision.model.versions import cut
from provision.remote.env_places import SAVED, set_aside
from provision.transport.session import Session

MOST_FILES_LISTED = 40


@dataclass(frozen=True)
class EnvSituation:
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
    def of(cls, found: dict[str, Any]) -> "EnvSituation":
        predecessor = installed_env(found["predecessor"]) if found["predecessor"] else None
        return cls(**{**found, "predecessor": predecessor})

    @property
    def is_unfinished(self) -> bool:
        return (self.is_marked and self.is_ours) or self.has_leftover or self.predecessor is not None

    @property
    def is_just_created(self) -> bool:
        return self.is_marked and self.is_ours and self.transactions == 1

    @property
    def saved_in(self) -> str:
        return f"{posixpath.dirname(self.place)}/{SAVED}/"

    def require_movable(self, name: str) -> None:
        if not self.can_move:
            raise HostError(
                f"the env {name} cannot be made anew or removed in {self.place}",
                ["that is a mount point, or the folder above it is missing or read-only"],
                "mount the disk, and keep the env in a folder of its account's there",
            )
        if self.mounts:
            raise HostError(
                f"the env {name} cannot be replaced or removed while something is mounted in it",
                [f"{path} is a mount point" for path in self.mounts],
                "unmount it, run this again, and mount it afterwards",
            )


@dataclass(frozen=True)
class FilesInEnv:
    foreign: list[str]  # they belong to no package
    edited: list[str]  # they differ from their package's record
    stuck: list[str]  # those of `foreign` that only another account could move
    saved_in: str

    @classmethod
    def read(cls, session: Session, situation: EnvSituation) -> "FilesInEnv":
        folders = [] if situation.is_half_built else [situation.place]
        if situation.predecessor:
            folders.append(set_aside(situation.place))
        foreign, edited, stuck = [], [], []
        for folder in folders:
            found = session.do("peoples_files", prefix=folder)
            foreign += found["foreign"]
            edited += found["edited"]
            stuck += found["stuck"]
        return cls(foreign, edited, stuck, situation.saved_in)

    @property
    def names(self) -> list[str]:
        return [*self.foreign, *self.edited]

    def lines(self, next_python: str | None) -> list[str]:
        """Say what becomes of each, for a plan. `next_python` is the next env's, or None if there will be no env."""
        lines = []
        for name in self.foreign:
            python = re.match(r"lib/python(\d\.\d+)", name)
            if name in self.stuck:
                lines.append(f"> {name} is another account's, and is moved to {self.saved_in}")
            elif next_python and (not python or python[1] == cut(next_python, 2)):
                lines.append(f"> {name} is carried over")
            else:
                lines.append(f"> {name} is moved to {self.saved_in}")
        lines += [f"> {name} differs from its package, and is moved to {self.saved_in}" for name in self.edited]
        return _abridged(lines)


def _abridged(lines: list[str]) -> list[str]:
    if len(lines) > MOST_FILES_LISTED:
        return [*lines[:MOST_FILES_LISTED], f"> {len(lines) - MOST_FILES_LISTED} more are kept in the same ways"]
    return lines


def with_edited_files(session: Session, change: Change, packages: list[str]) -> Change:
    """Say what becomes of people's edits to the packages that a change replaces in an env."""
    if not packages:
        return change
    edited = session.do("edited_files_of", prefix=change.path, packages=packages)
    lines = [f"> {name} differs from its package, and is saved in {SAVED}/ beside the env" for name in edited]
    return replace(change, details=(*change.details, *_abridged(lines)))
