from dataclasses import dataclass

from provision.model.change import Change
from provision.resources.base import Resource
from provision.resources.state import State
from provision.transport.agent import Call, call
from provision.transport.session import Session

_UNINSTALLER = call("describe", path="/usr/bin/nvidia-uninstall")


@dataclass(frozen=True, kw_only=True)
class NoRunfile(Resource):
    """Removes a driver that NVIDIA's runfile installed, with its own uninstaller."""

    def reads(self) -> list[Call]:
        return [_UNINSTALLER]

    def change(self, state: State) -> Change | None:
        return Change("-", "the runfile's driver", disruptive=True) if state.file(_UNINSTALLER).exists else None

    def predict(self, state: State, change: Change) -> None:
        state.packages_will_change = state.driver_will_change = True

    def apply(self, session: Session, state: State, change: Change) -> None:
        session.change([state.file(_UNINSTALLER).path, "--silent"])
