"""The `group` task."""

from dataclasses import dataclass
from typing import Any

from provision import remote
from provision.downloads.session import Session
from provision.model.change import Change
from provision.model.errors import HostError
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.state import State
from provision.transport.calls import Call


@dataclass(frozen=True, kw_only=True)
class Group(Resource):
    """Makes a group. It never removes one or changes its id, since files would be left with a bare number."""

    is_in_ansible = True
    name: str = arg("name", "The group")
    gid: int | None = arg("number", "Its id", None)
    system: bool = arg("bool", "Take a new id from the system's range", False)
    state: str = arg("name", "Only `present`", "present", choices=("present",))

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
        if found["gid"] is not None and self.gid not in (None, found["gid"]):
            hint = f"take out its `gid`, or run `groupmod -g {self.gid} {self.name}` and give its files the new id"
            raise HostError(f"the group {self.name} has the id {found['gid']}, not {self.gid}", hint=hint)
        if found["gid"] is not None or self.name in state.new_groups:
            return None
        if found["gid_holder"]:
            hint = "give one of them another id"
            raise HostError(f"{self.name} cannot have the id {self.gid}, which {found['gid_holder']} has", hint=hint)
        summary = f"group {self.name}" if self.gid is None else f"group {self.name}, with the id {self.gid}"
        return Change("+", summary, actions=tuple(self._command()))

    def _command(self) -> list[str]:
        command = ["groupadd"]
        if self.gid is not None:
            command += ["--gid", str(self.gid)]
        if self.system:
            command.append("--system")
        return [*command, self.name]

    def predict(self, state: State, change: Change) -> None:
        state.new_groups.add(self.name)

    def apply(self, session: Session, state: State, change: Change) -> None:
        session.run_job(self._command())


TASK = Group
