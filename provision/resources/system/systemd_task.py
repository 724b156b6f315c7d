"""The `systemd` task: starts, stops, enables, disables or masks a unit."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from provision import remote
from provision.downloads.session import Session
from provision.model.change import Change, Outcome
from provision.resources.arguments import arg
from provision.resources.base import Footprint, Resource, Reversal
from provision.resources.state import NotYet, State
from provision.resources.system.units import (
    CHANGED_SINCE_RELOAD,
    ManagerCommand,
    parse_properties,
    systemctl,
    unit_files_to_be_written,
)
from provision.transport.calls import Call

_RUNNING = ("active", "activating", "reloading")
_CANNOT_BE_ENABLED = ("static", "indirect", "alias", "generated", "transient")
_VERBS_THAT_USE_THE_DEFINITION = {"start", "restart", "reload"}
# Stopping or disabling one of these in a rollback could cut the host off, or end GPU jobs with no guard.
_NEVER_TAKEN_BACK = re.compile(r"(sshd?|networking|NetworkManager|systemd-networkd|nvidia-.*)(\.\w+)?")
# For each verb: the one that undoes it, the question that tells whether it still holds, and the answers that say so.
_UNDOING = {
    "start": ("stop", "is-active", "active|activating|reloading"),
    "enable": ("disable", "is-enabled", "enabled"),
    "disable": ("enable", "is-enabled", "disabled"),
    "mask": ("unmask", "is-enabled", "masked"),
    "unmask": ("mask", "is-enabled", "enabled|disabled|static|indirect|generated"),
}
# The unit's files may be gone by the time that the other reversals run.
_UNDONE_FIRST = ("start", "enable", "mask")


@dataclass(frozen=True)
class _Commands:
    verbs: tuple[str, ...]  # for systemctl, in order
    reloads_first: bool = False


@dataclass(frozen=True, kw_only=True)
class Systemd(Resource):
    """Starts, stops, enables or masks a systemd unit. If its files have changed, systemd reads them again first."""

    is_in_ansible: ClassVar[bool] = True
    ansible_names: ClassVar[tuple[str, ...]] = ("systemd_service",)
    name: str = arg("name", "The unit", "", ("service", "unit"))
    state: str | None = arg(
        "name", "The state to bring it to", None, choices=("started", "stopped", "restarted", "reloaded")
    )
    enabled: bool | None = arg("bool", "Whether it starts at boot", None)
    masked: bool | None = arg("bool", "Whether it is kept from starting at all", None)
    daemon_reload: bool = arg("bool", "Have systemd read its files, if any has changed", False, ("daemon-reload",))
    daemon_reexec: bool = arg("bool", "Restart systemd itself first", False, ("daemon-reexec",))
    scope: str = arg(
        "name", "Whose unit it is; `user` means the task's account", "system", choices=("system", "user", "global")
    )
    force: bool = arg("bool", "Replace the links that are in the way of enabling or masking it", False)
    no_block: bool = arg("bool", "Do not wait for it to start or stop", False)

    @property
    def subject(self) -> str:
        return self.name

    def expand(self) -> Iterable[Resource]:
        steps: list[Resource] = []
        if self.daemon_reload and self.scope != "global":  # that scope has files, but no manager
            steps.append(ManagerCommand(origin=self.origin, verb="daemon-reload", scope=self.scope))
        if self.daemon_reexec:
            steps.append(ManagerCommand(origin=self.origin, verb="daemon-reexec", scope=self.scope))

        changes_the_unit = (self.state, self.enabled, self.masked) != (None, None, None)
        if not self.name and changes_the_unit:
            raise self.origin.error("the task needs `name`", "add the unit's name")
        if not self.name:
            return steps
        if re.search(r"[*?\[]", self.name):
            raise self.origin.error(f"`{self.name}` is a pattern, not a unit", "name each unit, with `loop`")
        if self.state and self.scope == "global":
            raise self.origin.error("a `global` unit has no `state`", "use `scope: user`, as each account")
        return [*steps, self]  # with only a name, it gives the unit's `status`

    def _ask(self, verb: str) -> Call[Any]:
        call = Call(remote.commands.run, argv=systemctl(self.scope, verb, self.name))
        return call.as_account(self.account) if self.scope == "user" else call

    def reads(self) -> list[Call[Any]]:
        reads = [] if self.scope == "global" else [self._ask("show")]
        if self.enabled is not None or self.masked is not None:
            reads.append(self._ask("is-enabled"))
        return reads

    def _properties(self, state: State) -> dict[str, str]:
        if self.scope == "global":
            return {}
        return parse_properties(state.value(self._ask("show"))["stdout"])

    def _at_boot(self, state: State) -> str:
        """A SysV service's unit is only "generated". `is-enabled` looks at the script's links in /etc/rc?.d."""
        at_boot: str = state.value(self._ask("is-enabled"))["stdout"].strip().split("\n")[-1]
        if at_boot == "alias":
            return self._properties(state).get("UnitFileState", "")
        return at_boot

    def _require_unit(self, state: State) -> None:
        if self.state is None and self.enabled is None:  # a unit can be masked before it is installed
            return
        exists = self._properties(state).get("LoadState") not in (None, "not-found")
        if not exists and self.enabled is not None:
            # A template such as getty@ cannot be shown, and systemd may not have noticed a new file yet.
            exists = self._at_boot(state) not in ("", "not-found")
        if exists or self.masked or self._has_changed_files(state):
            return
        if unit_files_to_be_written(state):
            state.opaque = True  # an earlier task may be about to write this very unit
        causes = state.value(self.reads()[0])["stderr"].splitlines()[:2]
        error = NotYet(f"there is no service `{self.name}`", causes, hint="install its package or unit file first")
        error.values = {"msg": f"Could not find the requested service {self.name}: host"}  # roles look for these words
        raise error

    def _verbs_for_boot(self, state: State) -> list[str]:
        verbs = []
        if self.masked is not None and self.masked != (self._at_boot(state) == "masked"):
            verbs.append("mask" if self.masked else "unmask")
        if self.enabled is not None:
            at_boot = self._at_boot(state)
            if at_boot not in _CANNOT_BE_ENABLED and self.enabled != (at_boot == "enabled"):
                verbs.append("enable" if self.enabled else "disable")
        # systemctl leaves the links of a masked unit alone.
        return ["disable", "mask"] if verbs == ["mask", "disable"] else verbs

    def _verbs_for_now(self, state: State) -> list[str]:
        if self.state is None:
            return []
        is_running = self._properties(state).get("ActiveState") in _RUNNING
        if self.state == "stopped":
            return ["stop"] if is_running else []
        if not is_running:
            return ["start"]
        if self.state == "restarted":
            return ["restart"]
        if self.state == "reloaded":
            return ["reload"]
        return []

    def change(self, state: State) -> Change | None:
        self._require_unit(state)
        verbs = [*self._verbs_for_boot(state), *self._verbs_for_now(state)]
        if not verbs:
            return None
        summary = f"{' and '.join(verbs)} {self.name}"
        return Change("~", summary, actions=(*verbs, self.name), work=_Commands(tuple(verbs)))

    def _is_defined_by(self, path: str, properties: Mapping[str, str]) -> bool:
        """Return whether this is the unit's file or template, a drop-in, or the folder of its drop-ins."""
        names = {self.name, f"{self.name}.service", *properties.get("Names", "").split()}
        names |= {re.sub(r"@.*\.", "@.", name) for name in names}
        folder, name = posixpath.split(path)
        return name.removesuffix(".d") in names or posixpath.basename(folder).removesuffix(".d") in names

    def _has_changed_files(self, state: State) -> bool:
        """Return whether an earlier step of the plan writes one of the unit's files."""
        paths = [path for path in unit_files_to_be_written(state) if state.files[path].exists]
        return any(self._is_defined_by(path, self._properties(state)) for path in paths)

    def _has_stale_definition(self, state: State) -> bool:
        properties = self._properties(state)
        if properties.get("NeedDaemonReload") == "yes" or properties.get("LoadState") == "not-found":
            return True
        changed = unit_files_to_be_written(state)
        if self.scope == "system":
            state.load([CHANGED_SINCE_RELOAD])
            since_reload = state.value(CHANGED_SINCE_RELOAD)
            changed += since_reload or []
        return any(self._is_defined_by(path, properties) for path in changed)

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        commands = change.work_as(_Commands)
        if _VERBS_THAT_USE_THE_DEFINITION.isdisjoint(commands.verbs) or not self._has_stale_definition(state):
            return change
        details = ("> systemd reads its changed files first",)
        return replace(change, details=details, work=replace(commands, reloads_first=True))

    def _reversal(self, verb: str) -> Reversal:
        if verb == "stop":  # the rollback may have removed the unit's package by then
            opposite = "start"
            is_gone_or_running = f"LoadState=not-found|ActiveState=({'|'.join(_RUNNING)})"
            is_done = [
                "sh",
                "-c",
                '"$@" | grep -qxE "$0"',
                is_gone_or_running,
                *systemctl(self.scope, "show", self.name),
            ]
        else:
            opposite, question, answers = _UNDOING[verb]
            is_done = ["sh", "-c", '! "$@" | grep -qxE "$0"', answers, *systemctl(self.scope, question, self.name)]
        return Reversal(
            f"{opposite} {self.name}",
            systemctl(self.scope, opposite, self.name),
            is_done,
            comes_first=verb in _UNDONE_FIRST,
            account=self.account if self.scope == "user" else None,
        )

    def footprint(self, change: Change) -> Footprint | None:
        if _NEVER_TAKEN_BACK.fullmatch(self.name):
            return None
        if not change.work:  # the unit is still to come
            return Footprint()
        verbs = [verb for verb in change.work_as(_Commands).verbs if verb not in ("restart", "reload")]
        reversals = tuple(self._reversal(verb) for verb in verbs)
        return Footprint(reversals=reversals) if reversals else None

    def predict(self, state: State, change: Change) -> None:
        state.packages_will_change = True  # a service may make files, just as a package does

    def apply(self, session: Session, state: State, change: Change) -> Outcome:
        commands = change.work_as(_Commands)
        values = self.returned(state)  # as in Ansible, `status` is from before the change
        if commands.reloads_first:
            session.run_job(systemctl(self.scope, "daemon-reload"))
        for verb in commands.verbs:
            options = ["--no-block"] if self.no_block else []
            if self.force and verb in ("enable", "mask"):
                options.append("--force")
            session.run_job(systemctl(self.scope, verb, *options, self.name))
        return Outcome(values)

    def remaining(self, session: Session, state: State) -> Change | None:
        if self.no_block:
            return replace(self, state=None).change(state)
        if self.state in (None, "stopped"):
            return self.change(state)
        # A unit that does its job and exits is inactive after a good start. So only a failed one is still to start.
        if self._properties(state).get("ActiveState") == "failed":
            return replace(self, state="started").change(state)
        return replace(self, state=None).change(state)

    def returned(self, state: State) -> Mapping[str, Any]:
        values: dict[str, Any] = {"name": self.name, "status": self._properties(state)}
        if self.enabled is not None:
            values["enabled"] = self.enabled
        if self.state is not None:
            values["state"] = "stopped" if self.state == "stopped" else "started"
        return values


TASK = Systemd
