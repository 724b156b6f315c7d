"""The `venv` task."""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from provision import remote
from provision.downloads.session import Session
from provision.facts.files import FileInfo
from provision.model.change import Change
from provision.model.errors import HostError, Unreachable
from provision.model.facts import InstalledEnv
from provision.model.paths import is_within
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.conda.env_status import EnvStatus
from provision.resources.conda.replaceable import EnvWork, Operation, ReplaceableEnv
from provision.resources.files.blockinfile_task import BlockInFile
from provision.resources.state import State
from provision.transport.calls import Call

_MARKER = "# {mark} provision"
# A virtualenv has no hooks of its own, so its `activate` runs ours, and wraps `deactivate` to undo them. Activating
# another virtualenv skips that wrapper, so the next of ours undoes them too.
_RUN_HOOKS = """\
provision_leave_venv() {
    if [ -n "${PROVISION_VENV-}" ] && [ -r "$PROVISION_VENV/etc/conda/deactivate.d/provision.sh" ]; then
        . "$PROVISION_VENV/etc/conda/deactivate.d/provision.sh"
    fi
    unset PROVISION_VENV
}
provision_leave_venv
if [ -r "$VIRTUAL_ENV/etc/conda/activate.d/provision.sh" ]; then
    PROVISION_VENV=$VIRTUAL_ENV
    . "$VIRTUAL_ENV/etc/conda/activate.d/provision.sh"
    if [ -n "${BASH_VERSION-}${ZSH_VERSION-}" ]; then
        eval "provision_$(typeset -f deactivate)"
        deactivate() { provision_leave_venv; provision_deactivate "$@"; }
    fi
fi
"""
_BLOCK = f"{_MARKER.format(mark='BEGIN')}\n{_RUN_HOOKS}{_MARKER.format(mark='END')}\n"


@dataclass(frozen=True, kw_only=True)
class Venv(ReplaceableEnv):
    """Makes a virtualenv with pip in it. Other packages and files in it are kept."""

    base_python: str | None = arg("path", "The Python program that it is made from", None)
    hooks: bool = arg("bool", "Make `activate` run the hooks in which the bundled roles set variables", False)

    def expand(self) -> Iterable[Resource]:
        if self.state == "absent":
            return [self]
        if not self.python or not self.base_python:
            raise self.origin.error("the task needs `python` and `base_python`", "add them")
        if not self.hooks:
            return [self]
        return [self, BlockInFile(origin=self.origin, path=self._script, marker=_MARKER, block=_RUN_HOOKS)]

    @property
    def _script(self) -> str:
        return f"{self.prefix}/bin/activate"

    @property
    def _contents_read(self) -> Call[Any]:
        return Call(remote.files.names_in_folder, path=self.prefix).as_account(self.account)

    def reads(self) -> list[Call[Any]]:
        return [self.listing_read, self.status_read, self.folder_read, self._contents_read]

    def _change(self, operation: Operation, text: str, path: str) -> Change:
        summary = f"env {self.env_name}: {text}"
        return Change("~", summary, path, actions=(operation, str(self.python)), work=EnvWork(operation))

    def _rebuild_change(self, path: str, old_env: InstalledEnv) -> Change:
        python_move = self.python_move(old_env)
        reason = f"Python {python_move}" if python_move else self.rebuild
        return replace(self._change("rebuild", f"rebuild {path} ({reason})", path), disruptive=True, env=path)

    def _change_after_unfinished_rebuild(
        self, path: str, new_env: InstalledEnv | None, old_env: InstalledEnv, status: EnvStatus
    ) -> Change:
        self.refuse_env_made_meanwhile(new_env, status)
        if not self.needs_rebuild(old_env):
            return replace(self._change("put_back", "put back what an unfinished rebuild set aside", path), env=path)
        if new_env is None or status.is_half_built or self.python_move(new_env):
            return self._rebuild_change(path, old_env)
        return self._change("finish", "finish an interrupted rebuild", path)

    def change(self, state: State) -> Change | None:
        env = state.env(self.listing_read)
        status = self.env_status(state)
        path = state.file(self.folder_read).path
        if env and not env.is_venv and not status.is_half_built:
            raise HostError(f"{path} has a Python, and is not a virtualenv", hint="choose another folder for `venv`")
        if self.state == "absent":
            return self.remove_change(path, env, status)

        if status.predecessor:
            return self._change_after_unfinished_rebuild(path, env, status.predecessor, status)
        if env is None and state.value(self._contents_read) and not status.is_half_built:
            hint = f"give the virtualenv a folder of its own, such as {path}/.venv"
            raise HostError(f"{path} holds other files, and no virtualenv", hint=hint)
        if env is None or status.is_half_built:
            return replace(self._change("create", f"a virtualenv in {path}, with Python {self.python}", path), kind="+")
        if self.needs_rebuild(env):
            return self._rebuild_change(path, env)
        if status.is_unfinished:
            return self._change("finish", "finish what an interrupted run began", path)
        return None

    def _require_writable_parent(self, session: Session, state: State, place: str) -> None:
        """Raise an error unless the account can write to the folder above the virtualenv.

        The marks of an unfinished build are kept there, and so is the old env during a rebuild.
        """
        if any(is_within(place, folder) for folder in state.unseen_folders):
            return
        if session.call(remote.env_moves.is_in_closed_folder, place=place):
            folder, name = posixpath.split(place)
            hint = f"put it in a new folder, as in {posixpath.join(folder, 'venvs', name)}, which the account gets"
            raise HostError(f"{session.account} cannot write to {folder}, as the virtualenv {place} needs", hint=hint)

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        operation = change.work_as(EnvWork).operation
        status = self.env_status(state)
        if operation in ("create", "rebuild", "remove"):
            status.require_movable(self.env_name)
            self._require_writable_parent(session, state, status.place)
        if operation in ("rebuild", "remove"):
            return self.with_fate_of_contents(session, change, status, is_rebuild=operation == "rebuild")
        return change

    def predict(self, state: State, change: Change) -> None:
        operation = change.work_as(EnvWork).operation
        if operation == "remove":
            state.will_exist(FileInfo(str(change.path)))
            return
        if operation in ("finish", "put_back"):
            state.opaque = True
            return
        state.envs[self.prefix] = InstalledEnv(self.python, {}, {"pip": "0"}, ours=True, is_venv=True)
        self.predict_folders(state, change, str(self.python))
        state.will_exist(FileInfo(self._script, mode=0o644).holding(_BLOCK.encode()))

    def _fill(self, session: Session, place: str) -> None:
        session.call(remote.env_moves.claim_env, prefix=place)
        session.run_job([str(self.base_python), "-I", "-m", "venv", place])
        session.call(remote.env_moves.record_venv, prefix=place, last_lines=_BLOCK)

    def _create(self, session: Session, state: State, place: str, is_rebuild: bool) -> None:
        state.note_saved(session.call(remote.env_moves.begin_env, prefix=place, is_rebuild=is_rebuild))
        try:
            self._fill(session, place)
        except Unreachable:
            raise
        except HostError:
            state.note_saved(session.call(remote.env_moves.abandon_env, prefix=place))
            raise

    def apply(self, session: Session, state: State, change: Change) -> None:
        operation = change.work_as(EnvWork).operation
        status = self.env_status(state)
        if operation == "remove":
            self.remove(session, state, self.prefix)
            return
        if operation == "put_back":
            state.note_saved(session.call(remote.env_moves.put_env_back, prefix=self.prefix))
            return

        if operation in ("create", "rebuild"):
            self._create(session, state, status.place, is_rebuild=operation == "rebuild")
        elif status.is_marked:  # Python may have been cut off before it got to pip
            self._fill(session, status.place)
        session.call(remote.env_moves.mark_env, prefix=status.place)
        state.note_saved(session.call(remote.env_moves.carry_into_env, prefix=status.place))
        state.rebuilt_envs.add(self.prefix)

    def remaining(self, session: Session, state: State) -> Change | None:
        return replace(self, rebuild=None).change(state)


TASK = Venv
