from dataclasses import dataclass

from provision.model.change import Change
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.state import State
from provision.transport.agent import Call, call
from provision.transport.session import Session


@dataclass(frozen=True, kw_only=True)
class CondaRecords(Resource):
    """Takes passwords and tokens out of the files of a conda and its envs that other accounts can read."""

    prefix: str = arg("path", "The conda's folder")

    def reads(self) -> list[Call]:
        return [call("exposed_credentials", self.account, prefix=self.prefix)]

    def change(self, state: State) -> Change | None:
        if not (paths := state.value(self.reads()[0])):
            return None
        return Change("~", f"take credentials out of conda's and pip's records in {self.prefix}", details=tuple(paths))

    def predict(self, state: State, change: Change) -> None:
        """No other task reads those parts of the records."""

    def apply(self, session: Session, state: State, change: Change) -> None:
        session.do("clean_conda_records", prefix=self.prefix)
