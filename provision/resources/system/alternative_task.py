"""The `alternative` task: points a link such as /usr/local/cuda at one of several choices."""

from dataclasses import dataclass
from typing import Any

from provision import remote
from provision.downloads.session import Session
from provision.facts.files import FileInfo
from provision.model.change import Change
from provision.model.errors import HostError
from provision.resources.arguments import arg
from provision.resources.base import Footprint, Resource
from provision.resources.state import State
from provision.transport.calls import Call


@dataclass(frozen=True)
class _Relink:
    has_group: bool  # update-alternatives manages the link
    is_in_group: bool  # it knows the wanted path as one of the choices
    old_target: str | None  # None if the link is missing or broken


@dataclass(frozen=True, kw_only=True)
class Alternative(Resource):
    """Points a link at one of several choices. It uses update-alternatives if the host has that group of choices."""

    name: str = arg("name", "The name of the group of alternatives")
    link: str = arg("path", "The link")
    path: str = arg("path", "What the link should point at")

    @property
    def target_path(self) -> str | None:
        return self.path

    @property
    def _link_file(self) -> Call[Any]:
        return Call(remote.files.describe, path=self.link)

    @property
    def target_file(self) -> Call[Any]:
        return Call(remote.files.describe, path=self.path, follow=True)

    @property
    def _group_file(self) -> Call[Any]:
        """Reads dpkg's record of the group. Its first line is the mode, and each choice is on a line of its own."""
        return Call(remote.files.describe, path=f"/var/lib/dpkg/alternatives/{self.name}", content=1 << 20)

    def reads(self) -> list[Call[Any]]:
        return [self._link_file, self.target_file, self._group_file]

    def change(self, state: State) -> Change | None:
        link = state.file(self._link_file)
        target = state.file(self.target_file)
        group = state.file(self._group_file).text
        if link.exists and link.kind != "link":
            raise HostError(f"{self.link} is a {link.kind}, not a link", hint="move it away, or leave it unmanaged")
        if not target.exists and not state.uncertain:
            raise HostError(f"{self.path} does not exist")

        summary = f"{self.link} -> {self.path}"
        action = "link"
        if link.resolved == target.path:
            if not group.startswith("auto"):
                return None
            # The link is right, but in auto mode any package of a newer version would take it.
            summary += ", whatever is installed beside it"
            action = "set-manual"

        work = _Relink(
            has_group=bool(group),
            is_in_group=self.path in group.splitlines(),
            old_target=None if link.broken else link.resolved,
        )
        return Change(
            "~" if link.exists else "+",
            summary,
            self.link,
            actions=(action, self.path),
            provisional=not target.exists,
            work=work,
        )

    def footprint(self, change: Change) -> Footprint | None:
        old_target = change.work_as(_Relink).old_target
        if not old_target:
            return Footprint(paths=(self.link,))
        return Footprint(link={"name": self.name, "link": self.link, "before": old_target, "after": self.path})

    def predict(self, state: State, change: Change) -> None:
        state.will_exist(FileInfo(self.link, "link", target=self.path, resolved=self.path))

    def apply(self, session: Session, state: State, change: Change) -> None:
        work = change.work_as(_Relink)
        if not work.has_group:
            session.call(remote.files.link, path=self.link, target=self.path)
            return
        if not work.is_in_group:
            priority = "0"
            session.run_job(["update-alternatives", "--install", self.link, self.name, self.path, priority])
        session.run_job(["update-alternatives", "--force", "--set", self.name, self.path])
        # A link that someone made by hand may still go straight to its old target.
        groups_link = f"/etc/alternatives/{self.name}"
        if session.call(remote.files.describe, path=self.link).get("target") != groups_link:
            session.call(remote.files.link, path=self.link, target=groups_link)


TASK = Alternative
