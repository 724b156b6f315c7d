"""The `conda_records` task."""

from dataclasses import dataclass
from typing import Any

from provision import remote
from provision.downloads.session import Session
from provision.model.change import Change
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.state import State
from provision.transport.calls import Call


@dataclass(frozen=True, kw_only=True)
class CondaRecords(Resource):
    """Removes passwords and tokens from those files of a conda and its envs that other accounts can read."""

    prefix: str = arg("path", "The folder that conda is installed in")

    @property
    def target_path(self) -> str | None:
        return self.prefix

    @property
    def only_tidies_up(self) -> bool:
        return True

    @property
    def _exposed_files_read(self) -> Call[Any]:
        return Call(remote.exposed.exposed_credentials, prefix=self.prefix).as_account(self.account)

    def reads(self) -> list[Call[Any]]:
        return [self._exposed_files_read]

    def change(self, state: State) -> Change | None:
        paths = state.value(self._exposed_files_read)
        if not paths:
            return None
        return Change(
            "~",
            f"take credentials out of conda's and pip's records in {self.prefix}",
            details=tuple(paths),
            actions=("remove_credentials", self.prefix, *paths),
        )

    def predict(self, state: State, change: Change) -> None:
        """Predict nothing, since no other task reads those parts of the records."""

    def apply(self, session: Session, state: State, change: Change) -> None:
        session.call(remote.exposed.clean_conda_records, prefix=self.prefix)


TASK = CondaRecords
