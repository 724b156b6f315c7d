"""The `conda_env` task: deciding what to do with an env, and saying so in the plan.

Its arguments are in `request.py`, and the steps that run conda are in `builder.py`.
"""

from collections.abc import Iterable
from dataclasses import replace

from provision import remote
from provision.downloads.session import Session
from provision.facts.files import FileInfo
from provision.model.change import Change, abridged
from provision.model.conda_spec import CondaSpec
from provision.model.errors import HostError
from provision.model.facts import InstalledEnv
from provision.model.versions import Version
from provision.resources.base import Resource
from provision.resources.conda.builder import EnvBuilder
from provision.resources.conda.env_status import Detail, EnvStatus, FilesInEnv, with_details, with_edited_files
from provision.resources.conda.replaceable import EnvWork
from provision.resources.conda.request import EnvRequest, package_name
from provision.resources.state import NotYet, State

_UNPACKED_PER_DOWNLOADED_BYTE = 4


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

    def source_urls(self) -> list[str]:
        return self.argument_texts()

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

    def _create_change(self, path: str, status: EnvStatus) -> Change:
        change = Change(
            "+",
            f"env {self.env_name}: {self._contents_summary()}",
            path,
            actions=("create", *_optional_actions(self.optional_specs(None))),
            env=path if status.exists else None,
            work=EnvWork("create"),
        )
        specs = [*self.unmet_lock_specs(None), *self.specs]
        return with_details(change, [_package_detail(spec, None) for spec in specs])

    def _rebuild_change(self, path: str, old_env: InstalledEnv) -> Change:
        python_move = self.python_move(old_env)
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
            work=EnvWork("rebuild"),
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
            work=EnvWork("install"),
        )
        return with_details(change, [_package_detail(spec, env) for spec in specs])

    def _put_back_change(self, path: str, old_env: InstalledEnv) -> Change:
        """Return the change that brings back the env from before a rebuild, and installs what that one lacks."""
        summary = f"env {self.env_name}: put back the env that an unfinished rebuild set aside"
        work = EnvWork("put_back")
        if install := self._install_change(path, old_env):
            return replace(install, summary=summary, actions=("put_back", *install.actions), work=work)
        return Change("~", summary, path, actions=("put_back",), env=path, work=work)

    def _change_after_unfinished_rebuild(
        self, path: str, new_env: InstalledEnv | None, old_env: InstalledEnv, status: EnvStatus
    ) -> Change:
        self.refuse_env_made_meanwhile(new_env, status)
        if not self.needs_rebuild(old_env):
            return self._put_back_change(path, old_env)
        if new_env is None or status.is_half_built:
            return self._rebuild_change(path, old_env)
        if self.python_move(new_env) or self._install_change(path, new_env):
            return self._rebuild_change(path, old_env)
        summary = f"env {self.env_name}: finish an interrupted rebuild"
        return Change("~", summary, path, actions=("finish_rebuild",), work=EnvWork("finish"))

    def change(self, state: State) -> Change | None:
        env = self.installed_env(state)
        status = self.env_status(state)
        path = state.file(self.folder_read).path
        if self.state == "absent":
            return self.remove_change(path, env, status)

        if env and env.is_venv:
            raise HostError(f"{path} is a virtualenv", hint="give the env that path as `venv`, or move it away")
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
        if self.needs_rebuild(env):
            return self._rebuild_change(path, env)
        if change := self._install_change(path, env):
            return change
        if status.is_unfinished:
            summary = f"env {self.env_name}: finish what an interrupted run began"
            return Change("~", summary, path, actions=("finish",), work=EnvWork("finish"))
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

    def _preview_install(self, session: Session, change: Change, env: InstalledEnv) -> Change:
        change = self._with_downloads(session, change, env)
        names = [package_name(spec) for spec in (*self.unmet_lock_specs(env), *self.unmet_specs(env))]
        replaced = [name for name in names if name in env.conda]
        return with_edited_files(session, change, replaced)

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        status = self.env_status(state)
        match change.work_as(EnvWork).operation:
            case "create":
                status.require_movable(self.env_name)
                change = self._with_downloads(session, change, None)
            case "rebuild":
                status.require_movable(self.env_name)
                change = self._with_downloads(session, change, None)
                change = self.with_fate_of_contents(session, change, status, is_rebuild=True)
            case "remove":
                status.require_movable(self.env_name)
                change = self.with_fate_of_contents(session, change, status, is_rebuild=False)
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

    def predict(self, state: State, change: Change) -> None:
        operation = change.work_as(EnvWork).operation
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
        self.predict_folders(state, change, python)

    def apply(self, session: Session, state: State, change: Change) -> None:
        operation = change.work_as(EnvWork).operation
        prefix = str(change.path)
        if operation == "remove":
            self.remove(session, state, prefix)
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


TASK = CondaEnv
