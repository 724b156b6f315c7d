"""What conda envs and virtualenvs share: they are set aside for a rebuild, and people's work in them is kept."""

import posixpath
from dataclasses import dataclass, replace
from typing import Any, Literal

from provision import remote
from provision.downloads.session import Session
from provision.facts.envs import read_env
from provision.facts.files import FileInfo
from provision.model.change import Change
from provision.model.errors import HostError
from provision.model.facts import InstalledEnv
from provision.model.paths import env_label
from provision.model.versions import Version
from provision.remote.env_places import set_aside
from provision.remote.envs import AS_OF_FILE
from provision.resources.arguments import arg
from provision.resources.base import Footprint, Resource
from provision.resources.conda.added_packages import AddedPackage, added_packages, carry_pip_packages
from provision.resources.conda.env_status import Detail, EnvStatus, FilesInEnv, with_details
from provision.resources.state import State
from provision.transport.calls import Call

Operation = Literal["create", "rebuild", "install", "remove", "finish", "put_back"]


@dataclass(frozen=True)
class EnvWork:
    """The work of a change to an env. `finish` and `put_back` follow an interrupted run."""

    operation: Operation


@dataclass(frozen=True, kw_only=True)
class ReplaceableEnv(Resource):
    makes_env = True
    prefix: str = arg("path", "The env's folder")
    python: str | None = arg("name", "The Python version. An env that has another minor version is rebuilt", None)
    rebuild: str | None = arg("text", "A reason to rebuild the env. The old env is put back if the rebuild fails", None)
    later: tuple[str, ...] = arg("list", "Packages that later tasks install, so a rebuild need not carry them over", ())
    state: str = arg("name", "Whether the env should exist", "present", choices=("present", "absent"))
    successor: str | None = arg("path", "With `absent`: the env that takes over people's files", None)

    @property
    def target_path(self) -> str | None:
        return self.prefix

    @property
    def env_name(self) -> str:
        return env_label(self.prefix)

    @property
    def listing_read(self) -> Call[Any]:
        return Call(remote.envs.environment, prefix=self.prefix).as_account(self.account)

    @property
    def status_read(self) -> Call[Any]:
        return Call(remote.env_moves.env_status, prefix=self.prefix).as_account(self.account)

    @property
    def folder_read(self) -> Call[Any]:
        return Call(remote.files.describe, path=self.prefix).as_account(self.account)

    def env_status(self, state: State) -> EnvStatus:
        status = EnvStatus.of(state.value(self.status_read))
        if self.prefix in state.envs or self.prefix in state.rebuilt_envs:
            # An earlier task of this run has dealt with whatever was unfinished.
            return EnvStatus(status.place)
        return status

    def declared_packages(self) -> list[str]:
        return list(self.later)

    def added_packages(self, session: Session, folder: str) -> list[AddedPackage]:
        """Return what people have installed in the env at this folder, beyond what the inventory asks for."""
        return added_packages(session, folder, self.declared_packages())

    def python_move(self, env: InstalledEnv) -> str | None:
        """Return a text such as `3.11 -> 3.12` if the env has another minor version of Python than is wanted."""
        wanted = Version(str(self.python)).series(2)
        installed = Version(env.python).series(2) if env.python else wanted
        return f"{installed} -> {wanted}" if installed != wanted else None

    def needs_rebuild(self, env: InstalledEnv) -> bool:
        return bool(self.python_move(env) or self.rebuild)

    def remove_change(self, path: str, env: InstalledEnv | None, status: EnvStatus) -> Change | None:
        has_remains = status.predecessor or status.is_half_built or status.has_leftover
        if not env and not has_remains:
            return None
        summary = f"env {self.env_name}"
        if self.successor:
            summary += f", which is now {posixpath.basename(self.successor)}"
        return Change("-", summary, path, actions=("remove",), disruptive=True, env=path, work=EnvWork("remove"))

    def refuse_env_made_meanwhile(self, new_env: InstalledEnv | None, status: EnvStatus) -> None:
        if new_env and not status.is_ours:
            raise HostError(
                f"the env {self.env_name} was made by hand while a rebuild was unfinished",
                [f"the env from before that rebuild is in {set_aside(status.place)}"],
                "move away the one that you do not want to use, then apply again",
            )

    def with_fate_of_contents(self, session: Session, change: Change, status: EnvStatus, is_rebuild: bool) -> Change:
        """Return the change with what becomes of people's packages and files in the env that it replaces or removes."""
        details = []
        removals = []
        outgoing_env = set_aside(status.place) if status.predecessor else status.place
        for package in self.added_packages(session, outgoing_env):
            term = f"{package.installer}:{package.pin}"
            if is_rebuild and package.can_be_carried:
                details.append(Detail(f"> {package} is carried over, if it fits the new env", f"carry={term}"))
            else:
                details.append(Detail(f"- {package} is lost", f"drop={term}"))
                removals.append(package.name)

        files = FilesInEnv.read(session, status)
        if is_rebuild or self.successor:
            details += files.fates(str(self.python))
        else:
            details += files.fates(None)
            removals += files.names
        return replace(with_details(change, details), removals=tuple(removals))

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint(env=change.path)

    def predict_folders(self, state: State, change: Change, python: str) -> None:
        path = str(change.path)
        state.will_exist(FileInfo(path, "directory", 0o755))
        if change.work_as(EnvWork).operation == "rebuild":
            # A rebuilt env starts without our own files, so the tasks that write them must be in the plan.
            for name in ("etc", "lib", AS_OF_FILE):
                state.will_exist(FileInfo(f"{path}/{name}"))
        site_packages = f"{path}/lib/python{Version(python).series(2)}/site-packages"
        state.will_exist(FileInfo(site_packages, "directory", 0o755))

    def remove(self, session: Session, state: State, prefix: str) -> None:
        state.note_saved(session.call(remote.env_moves.remove_env, prefix=prefix, successor=self.successor))

    def complete(self, session: Session, state: State, change: Change) -> None:
        """Carry over people's pip packages. They come last, so that none of them can choose the framework's build."""
        if change.work_as(EnvWork).operation in ("remove", "install"):
            return
        place = EnvStatus.of(session.agent.ask(self.status_read)).place
        packages = self.added_packages(session, set_aside(place))
        if not packages:
            return
        carry_pip_packages(session, place, packages)
        env = read_env(session, place)
        left_out = ", ".join(str(package) for package in packages if package.is_still_to_carry(env))
        if left_out:
            state.notes.append(f"these do not fit the rebuilt env {self.env_name}, and were left out: {left_out}")

    def settle(self, session: Session, state: State, change: Change, succeeded: bool) -> str | None:
        """Drop the env that a rebuild set aside, or, if the new one has failed, put it back and say so."""
        if not session.agent.ask(self.status_read)["predecessor"]:
            return None
        if succeeded:
            state.note_saved(session.call(remote.env_moves.drop_predecessor, prefix=self.prefix))
            return None
        state.note_saved(session.call(remote.env_moves.put_env_back, prefix=self.prefix))
        return f"the env {self.env_name} was put back as it was"
