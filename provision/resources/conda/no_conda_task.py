"""The `no_conda` task."""

from dataclasses import dataclass, replace
from typing import Any

from provision import remote
from provision.downloads.session import Session
from provision.model.change import Change, abridged
from provision.model.errors import HostError
from provision.remote.env_places import CONDA_REMOVED, SAVED
from provision.resources.arguments import arg
from provision.resources.base import Footprint, Resource
from provision.resources.state import State
from provision.transport.calls import Call

_SECONDS_TO_SEARCH = 20


@dataclass(frozen=True)
class _Removal:
    names: tuple[str, ...] = ()  # at the top of the installation


@dataclass(frozen=True, kw_only=True)
class NoConda(Resource):
    """Removes conda and its base env. Its other envs stay and go on working, and people's files are kept."""

    prefix: str = arg("path", "The folder that conda is installed in")

    @property
    def target_path(self) -> str | None:
        return self.prefix

    @property
    def _presence_read(self) -> Call[bool]:
        return Call(remote.conda_removal.has_conda_to_remove, prefix=self.prefix).as_account(self.account)

    def reads(self) -> list[Call[Any]]:
        return [self._presence_read]

    def change(self, state: State) -> Change | None:
        if not state.value(self._presence_read):
            return None
        prefix = self.prefix
        return Change(
            "-", f"conda in {prefix}", prefix, actions=("remove",), disruptive=True, env=prefix, work=_Removal()
        )

    def _refuse_breaking_virtualenvs(self, session: Session) -> None:
        search = remote.venv_search.virtualenvs_made_from
        if folders := session.call(search, prefix=self.prefix, seconds=_SECONDS_TO_SEARCH):
            raise HostError(
                f"virtualenvs would stop working without the conda in {self.prefix}",
                [f"{folder} runs on its Python" for folder in folders],
                "make each again from another Python, or delete it; or keep conda with `conda: unmanaged`",
            )

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        self._refuse_breaking_virtualenvs(session)
        found = session.call(remote.conda_removal.conda_to_remove, prefix=self.prefix)
        details = [f"- the base env, with all its packages: {abridged(found['going'])}"]
        if found["saved"]:
            details.append(f"> {abridged(found['saved'])} belong to no package, and are moved to {SAVED}/")
        if found["staying"]:
            details.append(f"> these stay: {abridged(found['staying'])}")
        actions = (*change.actions, *found["going"])
        return replace(change, details=tuple(details), actions=actions, work=_Removal(tuple(found["going"])))

    def footprint(self, change: Change) -> Footprint | None:
        names = change.work_as(_Removal).names if change.work else ()
        return Footprint(paths=tuple(f"{self.prefix}/{name}" for name in (*names, CONDA_REMOVED)))

    def predict(self, state: State, change: Change) -> None:
        state.packages_will_change = True

    def apply(self, session: Session, state: State, change: Change) -> None:
        state.note_saved(session.call(remote.conda_removal.remove_conda, prefix=self.prefix))


TASK = NoConda
