"""What the tasks for systemd's units share."""

from dataclasses import dataclass
from typing import Any

from provision import remote
from provision.downloads.session import Session
from provision.model.change import Change, Outcome
from provision.resources.base import Footprint, Resource
from provision.resources.state import State
from provision.transport.calls import Call

CHANGED_SINCE_RELOAD = Call(remote.units.changed_since_reload)
# systemctl finds an account's own manager through this variable, which only a login sets.
_WITH_RUNTIME_FOLDER = ["sh", "-c", 'XDG_RUNTIME_DIR="${XDG_RUNTIME_DIR:-/run/user/$(id -u)}" exec "$@"', "sh"]


def parse_properties(output: str) -> dict[str, str]:
    """Return one unit's properties from the output of `systemctl show`."""
    properties = {}
    for line in output.splitlines():
        name, has_value, value = line.partition("=")
        if has_value:
            properties[name] = value.strip()
    return properties


def unit_files_to_be_written(state: State) -> list[str]:
    """Return the files that earlier steps of the plan write or remove, and that may define a unit."""
    return [path for path in state.files if "/systemd/" in path or "/init.d/" in path]


def systemctl(scope: str, verb: str, *arguments: str) -> list[str]:
    """Return a command for the `system` manager, the running account's (`user`), or all accounts' (`global`)."""
    if scope == "system":
        return ["systemctl", verb, *arguments]
    command = ["systemctl", verb, f"--{scope}", *arguments]
    return [*_WITH_RUNTIME_FOLDER, *command] if scope == "user" else command


@dataclass(frozen=True, kw_only=True)
class ManagerCommand(Resource):
    """Has systemd read its files again, or restart itself. As in Ansible, that does not count as a change."""

    verb: str  # daemon-reload or daemon-reexec
    scope: str

    @property
    def _loaded_units_read(self) -> Call[Any]:
        argv = systemctl(self.scope, "show", "--all", "--property=NeedDaemonReload", "*")
        return Call(remote.commands.run, argv=argv).as_account(self.account)

    def reads(self) -> list[Call[Any]]:
        if self.verb == "daemon-reexec":
            return []
        return [CHANGED_SINCE_RELOAD] if self.scope == "system" else [self._loaded_units_read]

    def _is_due(self, state: State) -> bool:
        """A needless reload is slow, and can take the GPUs away from running containers."""
        if self.verb == "daemon-reexec" or unit_files_to_be_written(state) or "/etc/fstab" in state.files:
            return True
        if self.scope == "system":
            return state.value(CHANGED_SINCE_RELOAD) != []
        answer = state.value(self._loaded_units_read)
        return answer["status"] != 0 or "NeedDaemonReload=yes" in answer["stdout"]

    def change(self, state: State) -> Change | None:
        if not self._is_due(state):
            return None
        summary = "reload systemd's units" if self.verb == "daemon-reload" else "restart systemd itself"
        return Change("~", summary, actions=(self.verb, self.scope), reports_no_change=True)

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint(again=tuple(systemctl("system", self.verb)) if self.scope == "system" else ())

    def predict(self, state: State, change: Change) -> None:
        """The steps that write units have said all that later ones need to know."""

    def apply(self, session: Session, state: State, change: Change) -> Outcome:
        session.run_job(systemctl(self.scope, self.verb))
        return Outcome(self.returned(state), changed=False)

    def remaining(self, session: Session, state: State) -> Change | None:
        return None

    def returned(self, state: State) -> dict[str, Any]:
        return {"name": None, "status": {}}
