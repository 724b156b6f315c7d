"""The `conda_env` task: deciding what to do with an env, and saying so in the plan.

Its arguments are in `request.py`, and the steps that run conda are in `builder.py`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from provision import remote
from provision.downloads.session import Session
from provision.facts.envs import read_env
from provision.facts.files import FileInfo
from provision.model.change import Change, abridged
from provision.model.conda_spec import CondaSpec
from provision.model.errors import HostError
from provision.model.facts import InstalledEnv
from provision.model.versions import Version
from provision.remote.env_places import set_aside
from provision.remote.envs import AS_OF_FILE
from provision.resources.base import Footprint, Resource
from provision.resources.conda.added_packages import carry_pip_packages
from provision.resources.conda.builder import EnvBuilder
from provision.resources.conda.env_status import Detail, EnvStatus, FilesInEnv, with_details, with_edited_files
from provision.resources.conda.request import EnvRequest, package_name
from provision.resources.state import NotYet, State

_UNPACKED_PER_DOWNLOADED_BYTE = 4


@dataclass(frozen=True)
class CondaEnvWork:
    """The work of a change to an env. `finish` and `put_back` follow an interrupted run."""

    operation: Literal["create", "rebuild", "install", "remove", "finish", "put_back"]


def _package_detail(spec: str, env: InstalledEnv | None) -> Detail:
    """Return the plan's line for a spec that will be installed, with the version that it replaces."""
    name = package_name(spec)
    if env and name in env.conda:
        version, _ = env.conda[name]
        return Detail(f"~ {name} {version} -> {spec}", f"replace={version}:{spec}")
    return Detail(f"+ {spec}", f"add={spec}")


def _package_summary(specs: list[str], optional: list[str]) -> str:
    parts = []
    if specs:
        parts.append(abridged(specs))
    if optional:
        parts.append(f"where conda has them, {abridged(optional)}")
    return "; ".join(parts)


def _optional_actions(optional: list[str]) -> list[str]:
    return [f"optional={spec}" for spec in optional]


class CondaEnv(EnvRequest):
    """Makes a conda env with a Python, pip and the given packages. Other packages and files in it are kept."""

    fetches_with = "conda"
    makes_env = True

    def source_urls(self) -> list[str]:
        return self.argument_texts()

    @property
    def target_path(self) -> str | None:
        return self.prefix

    def expand(self) -> Iterable[Resource]:
        if self.state == "present" and not self.python:
            raise self.origin.error("the task needs `python`", "add it")
        for spec in (*self.packages, *self.constraints):
            try:
                CondaSpec.parse(spec)
            except ValueError as error:
                raise self.origin.error(str(error), "write `name`, `name=1.2` or `name>=1.2`") from None
        return [self]

    def _contents_summary(self) -> str:
        """Return what a new env will have, for the plan."""
        specs = self.specs
        if self.locked:
            specs = [f"{len(self.locked)} locked packages", *specs]
        return _package_summary(specs, self.optional_specs(None))

    def _python_move(self, env: InstalledEnv) -> str | None:
        """Return a text such as `3.11 -> 3.12` if the env has another minor version of Python than is wanted."""
        wanted = Version(str(self.python)).series(2)
        installed = Version(env.python).series(2) if env.python else wanted
        return f"{installed} -> {wanted}" if installed != wanted else None

    def _needs_rebuild(self, env: InstalledEnv) -> bool:
        return bool(self._python_move(env) or self.rebuild)

    def _create_change(self, path: str, status: EnvStatus) -> Change:
        change = Change(
            "+",
            f"env {self.env_name}: {self._contents_summary()}",
            path,
            actions=("create", *_optional_actions(self.optional_specs(None))),
            env=path if status.exists else None,
            work=CondaEnvWork("create"),
        )
        specs = [*self.unmet_lock_specs(None), *self.specs]
        return with_details(change, [_package_detail(spec, None) for spec in specs])

    def _rebuild_change(self, path: str, old_env: InstalledEnv) -> Change:
        python_move = self._python_move(old_env)
        reason = f"Python {python_move}" if python_move else self.rebuild
        old_python = Version(old_env.python or "0").series(2)
        specs = [*self.unmet_lock_specs(None), *self.specs]
        return Change(
            "~",
            f"env {self.env_name}: rebuild ({reason}): {self._contents_summary()}",
            path,
            actions=("rebuild", f"from={old_python}", *specs, *_optional_actions(self.optional_specs(None))),
            disruptive=True,
            env=path,
            work=CondaEnvWork("rebuild"),
        )

    def _install_change(self, path: str, env: InstalledEnv) -> Change | None:
        """Return the change that installs what the env lacks, if it lacks anything."""
        lock_specs = self.unmet_lock_specs(env)
        specs = [*lock_specs, *self.unmet_specs(env)]
        optional = self.optional_specs(env)
        if not specs and not optional:
            return None
        was_moved_since_locked = any(package_name(spec) in env.conda for spec in lock_specs)
        change = Change(
            "~",
            f"env {self.env_name}: {_package_summary(specs, optional)}",
            path,
            actions=("install", *_optional_actions(optional)),
            disruptive=was_moved_since_locked,
            env=path,
            work=CondaEnvWork("install"),
        )
        return with_details(change, [_package_detail(spec, env) for spec in specs])

    def _remove_change(self, path: str, env: InstalledEnv | None, status: EnvStatus) -> Change | None:
        has_remains = status.predecessor or status.is_half_built or status.has_leftover
        if not env and not has_remains:
            return None
        summary = f"env {self.env_name}"
        return Change("-", summary, path, actions=("remove",), disruptive=True, env=path, work=CondaEnvWork("remove"))

    def _put_back_change(self, path: str, old_env: InstalledEnv) -> Change:
        """Return the change that brings back the env from before a rebuild, and installs what that one lacks."""
        summary = f"env {self.env_name}: put back the env that an unfinished rebuild set aside"
        work = CondaEnvWork("put_back")
        if install := self._install_change(path, old_env):
            return replace(install, summary=summary, actions=("put_back", *install.actions), work=work)
        return Change("~", summary, path, actions=("put_back",), env=path, work=work)

    def _change_after_unfinished_rebuild(
        self, path: str, new_env: InstalledEnv | None, old_env: InstalledEnv, status: EnvStatus
    ) -> Change:
        if new_env and not status.is_ours:
            raise HostError(
                f"the env {self.env_name} was made by hand while a rebuild was unfinished",
                [f"the env from before that rebuild is in {set_aside(status.place)}"],
                "move away the one that you do not want to use, then apply again",
            )
        if not self._needs_rebuild(old_env):
            return self._put_back_change(path, old_env)
        if new_env is None or status.is_half_built:
            return self._rebuild_change(path, old_env)
        if self._python_move(new_env) or self._install_change(path, new_env):
            return self._rebuild_change(path, old_env)
        summary = f"env {self.env_name}: finish an interrupted rebuild"
        return Change("~", summary, path, actions=("finish_rebuild",), work=CondaEnvWork("finish"))

    def change(self, state: State) -> Change | None:
        env = self.installed_env(state)
        status = self.env_status(state)
        path = state.file(self.folder_read).path
        if self.state == "absent":
            return self._remove_change(path, env, status)

        conda = state.file(self.conda_program_read)
        if not conda.exists:
            raise NotYet(f"there is no conda at {conda.path}", hint="apply the `conda` role first")
        if status.predecessor:
            return self._change_after_unfinished_rebuild(path, env, status.predecessor, status)
        was_interrupted = status.is_half_built or status.has_leftover
        if env is None and status.exists and not was_interrupted:
            raise HostError(f"{path} exists and is not a conda env", hint="move it away")
        if env is None or status.is_half_built:
            return self._create_change(path, status)
        if self._needs_rebuild(env):
            return self._rebuild_change(path, env)
        if change := self._install_change(path, env):
            return change
        if status.is_unfinished:
            summary = f"env {self.env_name}: finish what an interrupted run began"
            return Change("~", summary, path, actions=("finish",), work=CondaEnvWork("finish"))
        return None

    def _with_downloads(self, session: Session, change: Change, starting_from: InstalledEnv | None) -> Change:
        locked = self.locked_install(session, starting_from)
        return replace(
            change,
            unknown="" if self.is_all_locked else "dependencies",
            files=locked.files,
            fetch_bytes=locked.size,
            space={str(change.path): _UNPACKED_PER_DOWNLOADED_BYTE * locked.size},
        )

    def _with_fate_of_contents(self, session: Session, change: Change, status: EnvStatus, is_rebuild: bool) -> Change:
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
        if is_rebuild:
            details += files.fates(str(self.python))
        else:
            details += files.fates(None)
            removals += files.names
        return replace(with_details(change, details), removals=tuple(removals))

    def _preview_install(self, session: Session, change: Change, env: InstalledEnv) -> Change:
        change = self._with_downloads(session, change, env)
        names = [package_name(spec) for spec in (*self.unmet_lock_specs(env), *self.unmet_specs(env))]
        replaced = [name for name in names if name in env.conda]
        return with_edited_files(session, change, replaced)

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        status = self.env_status(state)
        match change.work_as(CondaEnvWork).operation:
            case "create":
                status.require_movable(self.env_name)
                change = self._with_downloads(session, change, None)
            case "rebuild":
                status.require_movable(self.env_name)
                change = self._with_downloads(session, change, None)
                change = self._with_fate_of_contents(session, change, status, is_rebuild=True)
            case "remove":
                status.require_movable(self.env_name)
                change = self._with_fate_of_contents(session, change, status, is_rebuild=False)
            case "install":
                if env := self.installed_env(state):
                    change = self._preview_install(session, change, env)
            case "put_back" if not status.is_half_built:
                # Only the files of the new env move. Those of the old env come back with it.
                files = FilesInEnv.read(session, replace(status, predecessor=None))
                change = with_details(change, files.fates(str(self.python)))

        if status.is_half_built and status.exists:
            text = f"> what is in the half-built env is moved to {status.saved_in}"
            change = with_details(change, [Detail(text, f"save_half_built={status.saved_in}")])
        return change

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint(env=change.path)

    def predict(self, state: State, change: Change) -> None:
        operation = change.work_as(CondaEnvWork).operation
        path = str(change.path)
        if operation == "remove":
            state.will_exist(FileInfo(path))
            return

        env = None
        if operation in ("install", "finish"):
            env = self.installed_env(state)
        elif operation == "put_back":
            env = self.env_status(state).predecessor
        if env is None:
            env = InstalledEnv(self.python, {}, {}, ours=True)
        # All that later tasks can count on is that the env has some pip and this Python.
        python = env.python if env.python and self.has_wanted_python(env) else str(self.python)
        packages = {"pip": ("0", ""), **env.conda, "python": (python, "")}
        state.envs[self.prefix] = replace(env, python=python, conda=packages)
        state.will_exist(FileInfo(path, "directory", 0o755))
        if operation == "rebuild":  # so that the tasks which write our own files into it are in the plan
            for name in ("etc", "lib", AS_OF_FILE):
                state.will_exist(FileInfo(f"{path}/{name}"))
        site_packages = f"{path}/lib/python{Version(python).series(2)}/site-packages"
        state.will_exist(FileInfo(site_packages, "directory", 0o755))

    def apply(self, session: Session, state: State, change: Change) -> None:
        operation = change.work_as(CondaEnvWork).operation
        prefix = str(change.path)
        if operation == "remove":
            state.note_saved(session.call(remote.env_moves.remove_env, prefix=prefix))
            return

        status = self.env_status(state)
        builder = EnvBuilder(self, session, state)
        if operation in ("create", "rebuild"):
            builder.create(status.place, is_rebuild=operation == "rebuild")
            builder.finish(status.place)
            return
        if operation == "put_back":
            state.note_saved(session.call(remote.env_moves.put_env_back, prefix=prefix))
            builder.install(prefix)
            return

        # Both `finish` and `install` first do the steps that an interrupted run did not get to.
        if self.locked and status.is_just_created:
            builder.check_locked_create(prefix)
        if status.is_unfinished:
            builder.finish(status.place)
        if operation == "install":
            builder.install(prefix)

    def remaining(self, session: Session, state: State) -> Change | None:
        # The solver may have moved locked packages to make room for the others.
        locked = self.locked if self.is_all_locked else None
        return replace(self, rebuild=None, optional=(), locked=locked).change(state)

    def complete(self, session: Session, state: State, change: Change) -> None:
        """Carry over people's pip packages. They come last, so that none of them can choose the framework's build."""
        if change.work_as(CondaEnvWork).operation in ("remove", "install"):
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


TASK = CondaEnv
