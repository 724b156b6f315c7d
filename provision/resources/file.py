import posixpath
from collections.abc import Iterable
from dataclasses import dataclass, replace

from provision.model.change import Change
from provision.model.errors import HostError
from provision.resources.arguments import arg
from provision.resources.base import Footprint, Resource
from provision.resources.file_tools import WithAttributes
from provision.resources.state import FUTURE, FileInfo, NotYet, State
from provision.transport.agent import Call, call
from provision.transport.session import Session

_STATES = ("absent", "directory", "file", "hard", "link", "touch")


@dataclass(frozen=True, kw_only=True)
class File(WithAttributes):
    """Folders, links and attributes; removing a path."""

    path: str = arg("path", "The path on the host", aliases=("dest", "name"))
    state: str | None = arg("name", "What should be there; by default, what is", None, choices=_STATES)
    src: str | None = arg("text", "What a link points to", None)
    recurse: bool = arg("bool", "Set the attributes on everything in a folder", False)
    force: bool = arg("bool", "Make a link over a file, or to something that does not exist", False)
    follow: bool = arg("bool", "Set the attributes on a link's target", True)

    def expand(self) -> Iterable[Resource]:
        if (self.src is not None) != (self.state in ("link", "hard")):
            raise self.origin.error("`src` and `state: link` or `hard` go together", "give both or neither")
        if self.recurse and self.state not in (None, "directory"):
            raise self.origin.error("`recurse` is for folders", "set `state: directory`")
        if self.state == "absent" and posixpath.normpath(self.path).strip("/") in ("", "~"):
            raise self.origin.error(f"refusing to remove {self.path}", "a variable in the path may be empty")
        if self.src is not None:
            return [replace(self, src=self.origin.expanded(self.src))]
        return [replace(self, state="directory") if self.recurse else self]

    @property
    def _itself(self) -> Call:
        return self.describe(self.path, follow=self.follow and self.state not in ("absent", "link", "hard"))

    @property
    def _source(self) -> Call:
        source = self.src or ""
        path = source if source.startswith("~") else posixpath.join(posixpath.dirname(self.path), source)
        return self.describe(path, follow=True)

    @property
    def _tree(self) -> Call:
        return call("tree", self.account, path=self.path)

    def reads(self) -> list[Call]:
        return [self._itself, *([self._source] if self.src else []), *([self._tree] if self.recurse else [])]

    def _attribute_change(self, infos: list[FileInfo]) -> Change | None:
        differing = [info for info in infos if self.differences(info)]
        if not differing:
            return None
        more = f", and {len(differing) - 1} more" if differing[1:] else ""
        summary = f"{differing[0].path}: {', '.join(self.differences(differing[0]))}{more}"
        return Change("~", summary, infos[0].path, work=("attributes", differing))

    def _link_change(self, state: State, info: FileInfo) -> Change | None:
        source = state.file(self._source)
        target = source.path if self.state == "hard" or str(self.src).startswith("~") else str(self.src)
        if info.target == target or (self.state == "hard" and info.inode and info.inode == source.inode):
            holder = source if self.follow and self.state == "link" else info
            return self._attribute_change([holder] if holder.exists else [])
        if not source.exists and not (self.force and self.state == "link"):
            raise NotYet(f"{source.path} does not exist", hint="set `force: true` to link to it anyway")
        if info.kind in ("file", "directory", "special") and not self.force:
            raise HostError(f"{info.path} exists and is not this link", hint="set `force: true` to replace it")
        return Change("~" if info.exists else "+", f"{info.path} -> {target}", info.path, work=("link", target, source))

    def change(self, state: State) -> Change | None:
        info = state.file(self._itself)
        if self.state == "absent":
            return Change("-", info.path, info.path, work=("remove",)) if info.exists else None
        if self.state in ("link", "hard"):
            return self._link_change(state, info)
        if self.state == "touch":
            return Change("~" if info.exists else "+", f"touch {info.path}", info.path, work=("touch", info))
        if not info.exists and self.state == "directory":
            return Change("+", info.path + "/", info.path, work=("directory", info))
        if not info.exists:
            raise NotYet(f"{info.path} does not exist", hint="use `state: touch`, or `copy`, to make a file")
        if self.state and (self.state == "directory") != (info.kind == "directory"):
            raise HostError(f"{info.path} is a {info.kind}, not a {self.state}")
        return self._attribute_change([info, *(state.matches(self._tree) if self.recurse else [])])

    def footprint(self, change: Change) -> Footprint | None:
        match change.work:
            case ("attributes", infos):
                return Footprint(paths=tuple(info.path for info in infos))
        return Footprint(paths=(str(change.path),))

    def predict(self, state: State, change: Change) -> None:
        path = str(change.path)
        match change.work:
            case ("remove",):
                state.files = {known: info for known, info in state.files.items() if not known.startswith(path + "/")}
                state.will_exist(FileInfo(path))
            case ("link", target, source):
                link = FileInfo(path, "link", target=target, resolved=source.path)
                state.will_exist(link if self.state == "link" else replace(source, path=path))
            case ("touch", info):
                touched = self.settled(info, info.kind if info.exists else "file")
                state.will_exist(touched if info.exists else touched.holding(b""))
            case ("directory", info):
                state.will_exist(replace(self.settled(info, "directory"), modified=FUTURE))
            case ("attributes", infos):
                for info in infos:
                    state.will_exist(self.settled(info, info.kind))

    def apply(self, session: Session, state: State, change: Change) -> None:
        path = change.path
        infos: list[FileInfo] = []
        match change.work:
            case ("remove",):
                session.do("remove", path=path)
            case ("link", target, source):
                session.do("link", path=path, target=target, hard=self.state == "hard")
                holder = source if self.follow or self.state == "hard" else FileInfo(str(path), "link")
                infos = [holder] if holder.exists else []
            case ("touch", info):
                session.do("touch", path=path)
                infos = [info]
            case ("directory", info):
                session.do("make_directory", path=path, **self.attributes(info, is_directory=True))
            case ("attributes", infos):
                pass
        calls = [call("set_attributes", self.account, path=info.path, **self.attributes(info)) for info in infos]
        session.agent.ask_all(calls)

    def remaining(self, session: Session, state: State) -> Change | None:
        return (replace(self, state=None) if self.state == "touch" else self).change(state)
