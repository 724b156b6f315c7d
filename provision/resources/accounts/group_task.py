"""The `group` task."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from provision import remote
from provision.downloads.session import Session
from provision.model.change import Change
from provision.model.errors import HostError
from provision.resources.accounts.edits import GROUPS_FOR_SUDO, shutting_out
from provision.resources.arguments import arg
from provision.resources.base import Footprint, Resource, Reversal
from provision.resources.state import State
from provision.transport.calls import Call


@dataclass(frozen=True, kw_only=True)
class Group(Resource):
    """Makes or removes a group. It never changes one's id, since files would be left with a bare number."""

    is_in_ansible = True
    name: str = arg("name", "The group")
    gid: int | None = arg("number", "Its id", None)
    system: bool = arg("bool", "Take a new id from the system's range", False)
    state: str = arg("name", "Whether it should be there", "present", choices=("present", "absent"))
    non_unique: bool = arg("bool", "Let it have another group's `gid`", False)
    gid_min: int | None = arg("number", "The lowest id for a new group", None)
    gid_max: int | None = arg("number", "The highest id for a new group", None)
    local: bool = arg("bool", "Fail if the group comes from a directory such as LDAP", False)
    force: bool = arg("bool", "Remove it even if it is an account's main group", False)

    @property
    def subject(self) -> str:
        return self.name

    @property
    def _group_read(self) -> Call[Any]:
        return Call(remote.accounts.group, name=self.name, gid=self.gid)

    def reads(self) -> list[Call[Any]]:
        return [self._group_read]

    def change(self, state: State) -> Change | None:
        found = state.value(self._group_read)
        if self.local and found["gid"] is not None and not found["is_local"]:
            raise HostError(
                f"the group {self.name} comes from a directory, and is not local", hint="choose another name"
            )
        if self.state == "absent":
            return self._removal(state, found)
        if found["gid"] is not None and self.gid not in (None, found["gid"]):
            hint = f"take out its `gid`, or run `groupmod -g {self.gid} {self.name}` and give its files the new id"
            raise HostError(f"the group {self.name} has the id {found['gid']}, not {self.gid}", hint=hint)
        if found["gid"] is not None or self.name in state.new_groups:
            return None
        if found["gid_holder"] and not self.non_unique:
            hint = "give one of them another id"
            raise HostError(f"{self.name} cannot have the id {self.gid}, which {found['gid_holder']} has", hint=hint)
        summary = f"group {self.name}" if self.gid is None else f"group {self.name}, with the id {self.gid}"
        return Change("+", summary, actions=tuple(self._command()))

    def _removal(self, state: State, found: dict[str, Any]) -> Change | None:
        if found["gid"] is None and self.name not in state.new_groups:
            return None
        if self.name in GROUPS_FOR_SUDO and state.agent.login in found["members"]:
            raise shutting_out(state.agent.login)
        script = 'groupadd --gid "$1" "$0" && gpasswd --members "$2" "$0"'
        argv = ["sh", "-c", script, self.name, str(found["gid"]), ",".join(found["members"])]
        reversal = Reversal(f"make the group {self.name} again", argv, ["getent", "group", self.name])
        return Change("-", f"group {self.name}", actions=tuple(self._command()), work=reversal)

    def _command(self) -> list[str]:
        if self.state == "absent":
            return ["groupdel", *(["--force"] if self.force else []), self.name]
        command = ["groupadd"]
        if self.gid is not None:
            command += ["--gid", str(self.gid)]
        if self.system:
            command.append("--system")
        if self.non_unique and self.gid is not None:
            command.append("--non-unique")
        for key, limit in (("GID_MIN", self.gid_min), ("GID_MAX", self.gid_max)):
            if limit is not None:
                command += ["--key", f"{key}={limit}"]
        return [*command, self.name]

    def footprint(self, change: Change) -> Footprint | None:
        """A new group stays, since files and locked accounts may have its id by then."""
        return Footprint(reversals=(change.work_as(Reversal),)) if change.work else None

    def predict(self, state: State, change: Change) -> None:
        if self.state == "present":
            state.new_groups.add(self.name)

    def apply(self, session: Session, state: State, change: Change) -> None:
        session.run_job(self._command())

    def returned(self, state: State) -> Mapping[str, Any]:
        values: dict[str, Any] = {"name": self.name, "state": self.state}
        if self.state == "present":
            values.update(gid=state.value(self._group_read)["gid"], system=self.system)
        return values


TASK = Group
