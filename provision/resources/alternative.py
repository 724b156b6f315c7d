from dataclasses import dataclass

from provision.model.change import Change
from provision.model.errors import HostError
from provision.resources.arguments import arg
from provision.resources.base import Footprint, Resource
from provision.resources.state import FileInfo, State
from provision.transport.agent import Call, call
from provision.transport.session import Session


@dataclass(frozen=True)
class _Work:
    group: list[str]
    before: str | None


@dataclass(frozen=True, kw_only=True)
class Alternative(Resource):
    """A link to one of several choices: through update-alternatives where the host has the group, else plain."""

    name: str = arg("name", "The group of alternatives")
    link: str = arg("path", "The link")
    path: str = arg("path", "What it should point at")

    def reads(self) -> list[Call]:
        group = call("describe", path=f"/var/lib/dpkg/alternatives/{self.name}", content=1 << 20)
        return [call("describe", path=self.link), call("describe", path=self.path, follow=True), group]

    def change(self, state: State) -> Change | None:
        link, target, group = map(state.file, self.reads())
        if link.exists and link.kind != "link":
            raise HostError(f"{self.link} is a {link.kind}, not a link", hint="move it away, or leave it unmanaged")
        if not target.exists and not state.uncertain:
            raise HostError(f"{self.path} does not exist")
        # In auto mode, any package of a newer version would take the link.
        if link.resolved == target.path and not group.text.startswith("auto"):
            return None
        return Change(
            "~" if link.exists else "+",
            f"{self.link} -> {self.path}" + ", whatever is installed beside it" * (link.resolved == target.path),
            self.link,
            provisional=not target.exists,
            work=_Work(group.text.splitlines(), None if link.broken else link.resolved),
        )

    def footprint(self, change: Change) -> Footprint | None:
        link = {"name": self.name, "link": self.link, "before": change.work.before, "after": self.path}
        return Footprint(link=link) if change.work.before else Footprint(paths=(self.link,))

    def predict(self, state: State, change: Change) -> None:
        state.will_exist(FileInfo(self.link, "link", target=self.path, resolved=self.path))

    def apply(self, session: Session, state: State, change: Change) -> None:
        if not change.work.group:
            session.do("link", path=self.link, target=self.path)
            return
        if self.path not in change.work.group:
            session.change(["update-alternatives", "--install", self.link, self.name, self.path, "0"])
        session.change(["update-alternatives", "--force", "--set", self.name, self.path])
        if session.do("describe", path=self.link).get("target") != f"/etc/alternatives/{self.name}":
            session.do("link", path=self.link, target=f"/etc/alternatives/{self.name}")
