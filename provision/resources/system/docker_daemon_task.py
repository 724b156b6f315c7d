"""The `docker_daemon` task."""

from dataclasses import dataclass
from typing import Any

from provision import remote
from provision.downloads.session import Session
from provision.facts.docker import RUNNING_CONTAINERS, RUNTIMES
from provision.model.change import Change, abridged
from provision.resources.arguments import arg
from provision.resources.base import Footprint, Resource
from provision.resources.state import State
from provision.transport.calls import Call

_CONTAINERS = Call(remote.commands.run, argv=RUNNING_CONTAINERS)
_RUNTIMES = Call(remote.commands.run, argv=RUNTIMES)
_SETTINGS = Call(remote.files.describe, path="/etc/docker/daemon.json", follow=True)
_PID_FILE = Call(remote.files.describe, path="/run/docker.pid")  # it is written when the daemon starts
# A reload takes up a new runtime, and leaves the containers running. The daemon needs a moment for it.
_RELOAD = ("sh", "-c", "! systemctl is-active --quiet docker || { systemctl reload docker && sleep 2; }")
# A restart that failed leaves Docker down. systemd refuses to start it again so soon, unless its failures are reset.
_START_OR_RELOAD = ("sh", "-c", "systemctl reset-failed docker docker.socket; systemctl reload-or-restart docker")


@dataclass(frozen=True, kw_only=True)
class DockerDaemon(Resource):
    """Starts Docker, and has it read daemon.json anew. It is restarted only while no container runs."""

    nvidia_runtime: bool = arg("bool", "It must have NVIDIA's runtime, which takes only a reload", False)
    restart_for_settings: bool = arg("bool", "It must have been started after daemon.json was last written", False)

    @property
    def subject(self) -> str:
        return "docker"

    def reads(self) -> list[Call[Any]]:
        return [_CONTAINERS, _RUNTIMES, _SETTINGS, _PID_FILE]

    def change(self, state: State) -> Change | None:
        runtimes = state.value(_RUNTIMES)["stdout"].split()
        if not runtimes:
            return Change("~", "start Docker", actions=("start",), provisional=state.uncertain)

        is_outdated = self.restart_for_settings and state.file(_SETTINGS).modified > state.file(_PID_FILE).modified
        containers = state.value(_CONTAINERS)
        if is_outdated and containers["status"] == 0 and not containers["stdout"].strip():
            return Change("~", "restart Docker, in which no container runs", actions=("restart",))
        if is_outdated:
            names = abridged(containers["stdout"].split(), 3) or "what it cannot list"
            reason = f"Docker is not restarted for its new settings, since it runs {names}; apply again once it is idle"
            if reason not in state.left_undone:
                state.left_undone.append(reason)
        if self.nvidia_runtime and "nvidia" not in runtimes:
            return Change("~", "reload Docker, which leaves its containers running", actions=("reload",))
        return None

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint(again=_START_OR_RELOAD if change.actions == ("restart",) else _RELOAD)

    def predict(self, state: State, change: Change) -> None:
        """No other task reads its state."""

    def apply(self, session: Session, state: State, change: Change) -> None:
        [verb] = change.actions
        session.run_job(_RELOAD if verb == "reload" else ["systemctl", verb, "docker"])


TASK = DockerDaemon
