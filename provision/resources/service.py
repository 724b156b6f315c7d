from collections.abc import Iterable
from dataclasses import dataclass, replace

from provision.model.change import Change
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.state import NotYet, State
from provision.transport.agent import Call, call
from provision.transport.session import Session

_PROPERTIES = "--property=LoadState,ActiveState,UnitFileState"
_CANNOT_BE_ENABLED = ("static", "indirect", "alias", "generated", "transient")


@dataclass(frozen=True, kw_only=True)
class Service(Resource):
    """A systemd service."""

    name: str = arg("name", "The unit")
    state: str | None = arg("name", "How it should be", None, choices=("started", "stopped", "restarted", "reloaded"))
    enabled: bool | None = arg("bool", "Whether it starts at boot", None)

    def expand(self) -> Iterable[Resource]:
        if self.state is None and self.enabled is None:
            raise self.origin.error("the task needs `state` or `enabled`", "add one")
        return [self]

    @property
    def _is_enabled(self) -> Call:
        return call("run", argv=["systemctl", "is-enabled", self.name])

    def reads(self) -> list[Call]:
        properties = call("run", argv=["systemctl", "show", _PROPERTIES, self.name])
        return [properties] if self.enabled is None else [properties, self._is_enabled]

    def _verb_for_boot(self, state: State) -> str | None:
        if self.enabled is None:
            return None
        # A SysV service's unit is only "generated". `is-enabled` looks at the script's links in /etc/rc?.d.
        at_boot = state.value(self._is_enabled)["stdout"].strip().rpartition("\n")[2]
        if at_boot == "alias":
            at_boot = self._properties(state).get("UnitFileState", "")
        if at_boot in _CANNOT_BE_ENABLED or self.enabled == (at_boot == "enabled"):
            return None
        return "enable" if self.enabled else "disable"

    def _properties(self, state: State) -> dict[str, str]:
        return dict(line.partition("=")[::2] for line in state.value(self.reads()[0])["stdout"].splitlines())

    def change(self, state: State) -> Change | None:
        unit = self._properties(state)
        if unit.get("LoadState") in (None, "not-found"):
            state.opaque |= any("/systemd/" in path or "/init.d/" in path for path in state.files)
            raise NotYet(f"there is no service `{self.name}`", hint="install its package or unit file first")
        running = unit["ActiveState"] in ("active", "activating", "reloading")
        verbs = []
        if for_boot := self._verb_for_boot(state):
            verbs.append(for_boot)
        if self.state == "stopped":
            if running:
                verbs.append("stop")
        elif self.state and not running:
            verbs.append("start")
        elif self.state in ("restarted", "reloaded"):
            verbs.append(self.state.removesuffix("ed"))
        return Change("~", f"{' and '.join(verbs)} {self.name}", work=verbs) if verbs else None

    def predict(self, state: State, change: Change) -> None:
        state.packages_will_change = True  # as a package does, a service may make files

    def apply(self, session: Session, state: State, change: Change) -> None:
        for verb in change.work:
            session.change(["systemctl", verb, self.name])

    def remaining(self, session: Session, state: State) -> Change | None:
        # A unit that does its job and exits is inactive after a good start; a failed one is not.
        failed = "ActiveState=failed" in state.value(self.reads()[0])["stdout"]
        wanted = "stopped" if self.state == "stopped" else "started" if failed and self.state else None
        return replace(self, state=wanted).change(state)
