"""The `no_runfile` task: removes a driver that was installed from NVIDIA's runfile, and not from packages."""

from dataclasses import dataclass
from typing import Any

from provision import remote
from provision.downloads.session import Session
from provision.model.change import Change
from provision.resources.base import Resource
from provision.resources.state import State
from provision.transport.calls import Call

_UNINSTALLER = Call(remote.files.describe, path="/usr/bin/nvidia-uninstall")


@dataclass(frozen=True, kw_only=True)
class NoRunfile(Resource):
    """Removes a driver that NVIDIA's runfile installed, by running that driver's own uninstaller."""

    def reads(self) -> list[Call[Any]]:
        return [_UNINSTALLER]

    def change(self, state: State) -> Change | None:
        if not state.file(_UNINSTALLER).exists:
            return None
        return Change("-", "the runfile's driver", actions=("nvidia-uninstall",), disruptive=True)

    def predict(self, state: State, change: Change) -> None:
        state.packages_will_change = True
        state.driver_will_change = True

    def apply(self, session: Session, state: State, change: Change) -> None:
        session.run_job([state.file(_UNINSTALLER).path, "--silent"])


TASK = NoRunfile
