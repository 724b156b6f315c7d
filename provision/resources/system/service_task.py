"""The `service` task: starts, stops, enables or disables a systemd unit."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from provision import remote
from provision.downloads.session import Session
from provision.model.change import Change
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.state import NotYet, State
from provision.transport.calls import Call

_PROPERTIES = "--property=LoadState,ActiveState,UnitFileState"
_RUNNING = ("active", "activating", "reloading")
_CANNOT_BE_ENABLED = ("static", "indirect", "alias", "generated", "transient")


@dataclass(frozen=True)
class _Commands:
    verbs: tuple[str, ...]  # for systemctl, in order


@dataclass(frozen=True, kw_only=True)
class Service(Resource):
    """Starts, stops, restarts or reloads a systemd service, and sets whether it starts at boot."""

    is_in_ansible: ClassVar[bool] = True
    name: str = arg("name", "The unit")
    state: str | None = arg(
        "name", "The state to bring it to", None, choices=("started", "stopped", "restarted", "reloaded")
    )
    enabled: bool | None = arg("bool", "Whether it starts at boot", None)

    @property
    def subject(self) -> str:
        return self.name

    def expand(self) -> Iterable[Resource]:
        if self.state is None and self.enabled is None:
            raise self.origin.error("the task needs `state` or `enabled`", "add one")
        return [self]

    @property
    def _systemctl_show(self) -> Call[Any]:
        return Call(remote.commands.run, argv=["systemctl", "show", _PROPERTIES, self.name])

    @property
    def _systemctl_is_enabled(self) -> Call[Any]:
        return Call(remote.commands.run, argv=["systemctl", "is-enabled", self.name])

    def reads(self) -> list[Call[Any]]:
        if self.enabled is None:
            return [self._systemctl_show]
        return [self._systemctl_show, self._systemctl_is_enabled]

    def _properties(self, state: State) -> dict[str, str]:
        properties = {}
        for line in state.value(self._systemctl_show)["stdout"].splitlines():
            name, _, value = line.partition("=")
            properties[name] = value
        return properties

    def _verb_for_boot(self, state: State, properties: dict[str, str]) -> str | None:
        """Return the verb that brings the unit in line with `enabled`, if one is needed."""
        if self.enabled is None:
            return None
        # A SysV service's unit is only "generated". `is-enabled` looks at the script's links in /etc/rc?.d.
        output = state.value(self._systemctl_is_enabled)["stdout"]
        at_boot = output.strip().split("\n")[-1]
        if at_boot == "alias":
            at_boot = properties.get("UnitFileState", "")
        is_enabled = at_boot == "enabled"
        if at_boot in _CANNOT_BE_ENABLED or is_enabled == self.enabled:
            return None
        return "enable" if self.enabled else "disable"

    def _verb_for_now(self, properties: dict[str, str]) -> str | None:
        """Return the verb that brings the unit in line with `state`, if one is needed."""
        if self.state is None:
            return None
        is_running = properties["ActiveState"] in _RUNNING
        if self.state == "stopped":
            return "stop" if is_running else None
        if not is_running:
            return "start"
        if self.state == "restarted":
            return "restart"
        if self.state == "reloaded":
            return "reload"
        return None

    def change(self, state: State) -> Change | None:
        properties = self._properties(state)
        if properties.get("LoadState") in (None, "not-found"):
            if any("/systemd/" in path or "/init.d/" in path for path in state.files):
                state.opaque = True  # an earlier task may be about to write this very unit
            raise NotYet(f"there is no service `{self.name}`", hint="install its package or unit file first")

        verbs = []
        if verb_for_boot := self._verb_for_boot(state, properties):
            verbs.append(verb_for_boot)
        if verb_for_now := self._verb_for_now(properties):
            verbs.append(verb_for_now)
        if not verbs:
            return None
        summary = f"{' and '.join(verbs)} {self.name}"
        return Change("~", summary, actions=(*verbs, self.name), work=_Commands(tuple(verbs)))

    def predict(self, state: State, change: Change) -> None:
        state.packages_will_change = True  # a service may make files, just as a package does

    def apply(self, session: Session, state: State, change: Change) -> None:
        for verb in change.work_as(_Commands).verbs:
            session.run_job(["systemctl", verb, self.name])

    def remaining(self, session: Session, state: State) -> Change | None:
        if self.state in (None, "stopped"):
            return self.change(state)
        # A unit that does its job and exits is inactive after a good start. So only a failed one is still to start.
        if self._properties(state).get("ActiveState") == "failed":
            return replace(self, state="started").change(state)
        return replace(self, state=None).change(state)


TASK = Service
