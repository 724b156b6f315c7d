"""The `file` task."""

import posixpath
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

from provision import remote
from provision.downloads.session import Session
from provision.facts.files import FUTURE, FileInfo
from provision.model.change import Change
from provision.model.errors import HostError
from provision.resources.arguments import BY_ANSIBLE, arg
from provision.resources.base import Footprint, Resource
from provision.resources.files.attributes import IdleFileOptions, WithAttributes
from provision.resources.files.registered import attribute_values
from provision.resources.foreign.handover import handed_over
from provision.resources.state import NotYet, State
from provision.transport.calls import Call

_STATES = ("absent", "directory", "file", "hard", "link", "touch")
_TIME_FORMAT = "%Y%m%d%H%M.%S"
_TIME_VALUES = "`preserve`, or with `state: touch` the default, `now`. Any other value needs ansible-core"


@dataclass(frozen=True)
class PathWork:
    """The work of a change that the `file` task makes."""

    operation: Literal["remove", "link", "touch", "make_directory", "set_attributes"]
    found: FileInfo  # what is at the path now; for `link`, what the new link will point to
    differing: tuple[FileInfo, ...] = ()  # for `set_attributes`: all that need them


@dataclass(frozen=True, kw_only=True)
class File(IdleFileOptions, WithAttributes):
    """Makes a folder or a link, sets the attributes of a path, or removes it."""

    is_in_ansible: ClassVar[bool] = True
    path: str = arg("any_path", "The path on the host", aliases=("dest", "name"))
    state: str | None = arg("name", "What should be there; by default, whatever is there now", None, choices=_STATES)
    src: str | None = arg("text", "What a link points to", None)
    recurse: bool = arg("bool", "Set the attributes on everything in a folder", False)
    force: bool = arg("bool", "Make a link even if a file is in its place, or if `src` does not exist", False)
    follow: bool = arg("bool", "Set the attributes on a link's target", True)
    modification_time: str | None = arg("name", f"The mtime: {_TIME_VALUES}", None)
    access_time: str | None = arg("name", f"The atime: {_TIME_VALUES}", None)
    modification_time_format: str = arg("text", "How `modification_time` is written", _TIME_FORMAT)
    access_time_format: str = arg("text", "How `access_time` is written", _TIME_FORMAT)
    attributes_: str | None = arg(
        "text", f"Flags for chattr, such as +i{BY_ANSIBLE}", None, aliases=("attributes", "attr")
    )

    @property
    def target_path(self) -> str | None:
        return self.path

    @property
    def _makes_link(self) -> bool:
        return self.state in ("link", "hard")

    @property
    def _argument_for_ansible(self) -> str | None:
        plain_times = (None, "preserve", "now") if self.state == "touch" else (None, "preserve")
        for name in ("modification_time", "access_time"):
            if getattr(self, name) not in plain_times:
                return name
        return "attributes" if self.attributes_ else None

    @property
    def _keeps_times(self) -> bool:
        return self.modification_time == self.access_time == "preserve"

    def expand(self) -> Iterable[Resource]:
        has_src = self.src is not None
        if has_src != self._makes_link:
            raise self.origin.error("`src` and `state: link` or `hard` go together", "give both or neither")
        if self.recurse and self.state not in (None, "directory"):
            raise self.origin.error("`recurse` is for folders", "set `state: directory`")
        is_root_or_home = posixpath.normpath(self.path).strip("/") in ("", "~")
        # A relative path such as "./{{ name }}" ends like this when its variable is empty.
        ends_in_dots = posixpath.basename(self.path.rstrip("/")) in (".", "..")
        if self.state == "absent" and (is_root_or_home or ends_in_dots):
            raise self.origin.error(f"refusing to remove {self.path}", "a variable in the path may be empty")

        if name := self._argument_for_ansible:
            return [handed_over(self, "file", name)]
        if self.src is not None:
            return [replace(self, src=self.origin.expanded(self.src))]
        if self.recurse:
            return [replace(self, state="directory")]
        return [self]

    @property
    def path_read(self) -> Call[Any]:
        is_about_a_link_itself = self.state == "absent" or self._makes_link
        return self.describe(self.path, follow=self.follow and not is_about_a_link_itself)

    @property
    def _source_read(self) -> Call[Any]:
        source = self.src or ""
        if not source.startswith("~"):  # a relative `src` starts from the link's folder
            source = posixpath.join(posixpath.dirname(self.path), source)
        return self.describe(source, follow=True)

    @property
    def _tree_read(self) -> Call[Any]:
        return Call(remote.files.tree, path=self.path).as_account(self.account)

    def reads(self) -> list[Call[Any]]:
        reads = [self.path_read]
        if self.src:
            reads.append(self._source_read)
        if self.recurse:
            reads.append(self._tree_read)
        return reads

    def _attribute_change(self, info: FileInfo, inside: Sequence[FileInfo] = ()) -> Change | None:
        """Return the change that sets the attributes on a path and on these paths inside it, if any lacks them."""
        differing = [entry for entry in (info, *inside) if self.differences(entry)]
        if not differing:
            return None

        # The plan describes the first of them, and counts the others.
        first = differing[0]
        differences = self.differences(first)
        summary = f"{first.path}: {', '.join(map(str, differences))}"
        if len(differing) > 1:
            summary += f", and {len(differing) - 1} more"
        actions = ["set_attributes", first.path, f"count={len(differing)}"]
        actions += [difference.action for difference in differences]
        work = PathWork("set_attributes", info, tuple(differing))
        return Change("~", summary, info.path, actions=tuple(actions), work=work)

    def _link_target(self, source: FileInfo) -> str:
        """Return what the link will name. A symbolic link keeps `src` as it was written, except for a `~`."""
        written = str(self.src)
        if self.state == "hard" or written.startswith("~"):
            return source.path
        return written

    def _link_change(self, state: State, info: FileInfo) -> Change | None:
        source = state.file(self._source_read)
        target = self._link_target(source)
        is_symbolic = self.state == "link"
        is_same_file = not is_symbolic and info.inode != 0 and info.inode == source.inode
        if info.target == target or is_same_file:
            gets_attributes = source if self.follow and is_symbolic else info
            return self._attribute_change(gets_attributes) if gets_attributes.exists else None

        may_dangle = self.force and is_symbolic
        if not source.exists and not may_dangle:
            raise NotYet(f"{source.path} does not exist", hint="set `force: true` to link to it anyway")
        if info.kind in ("file", "directory", "special") and not self.force:
            raise HostError(f"{info.path} exists and is not this link", hint="set `force: true` to replace it")
        return Change(
            "~" if info.exists else "+",
            f"{info.path} -> {target}",
            info.path,
            actions=("symlink" if is_symbolic else "hardlink", target),
            work=PathWork("link", source),
        )

    def change(self, state: State) -> Change | None:
        info = state.file(self.path_read)
        path = info.path
        if self.state == "absent":
            if not info.exists:
                return None
            return Change("-", path, path, actions=("remove",), work=PathWork("remove", info))
        if self._makes_link:
            return self._link_change(state, info)
        if self.state == "touch" and info.exists and self._keeps_times:
            return self._attribute_change(info)
        if self.state == "touch":
            return Change(
                "~" if info.exists else "+", f"touch {path}", path, actions=("touch",), work=PathWork("touch", info)
            )
        if self.state == "directory" and not info.exists:
            return Change("+", f"{path}/", path, actions=("mkdir",), work=PathWork("make_directory", info))

        if not info.exists:
            raise NotYet(f"{path} does not exist", hint="use `state: touch`, or `copy`, to make a file")
        wants_folder = self.state == "directory"
        is_folder = info.kind == "directory"
        if self.state and wants_folder != is_folder:
            raise HostError(f"{path} is a {info.kind}, not a {self.state}")
        inside = state.matches(self._tree_read) if self.recurse else []
        return self._attribute_change(info, inside)

    def footprint(self, change: Change) -> Footprint | None:
        if change.path is None:  # the plan cannot tell yet what the task will do
            return Footprint()
        work = change.work_as(PathWork)
        if work.operation == "set_attributes":
            return Footprint(paths=tuple(info.path for info in work.differing))
        return Footprint(paths=(change.path,))

    def predict(self, state: State, change: Change) -> None:
        work = change.work_as(PathWork)
        path = str(change.path)
        match work.operation:
            case "remove":
                state.files = {known: info for known, info in state.files.items() if not known.startswith(path + "/")}
                state.will_exist(FileInfo(path))
            case "link" if self.state == "hard":
                state.will_exist(replace(work.found, path=path))
            case "link":
                target = self._link_target(work.found)
                state.will_exist(FileInfo(path, "link", target=target, resolved=work.found.path))
            case "touch" if work.found.exists:
                state.will_exist(self.predicted(work.found, work.found.kind))
            case "touch":
                state.will_exist(self.predicted(work.found, "file").holding(b""))
            case "make_directory":
                state.will_exist(replace(self.predicted(work.found, "directory"), modified=FUTURE))
            case "set_attributes":
                for info in work.differing:
                    state.will_exist(self.predicted(info, info.kind))

    def _set_attributes(self, session: Session, infos: Iterable[FileInfo]) -> None:
        calls = []
        for info in infos:
            call = Call(remote.files.set_attributes, path=info.path, **self.attributes(info))
            calls.append(call.as_account(self.account))
        session.agent.ask_all(calls)

    def _make_link(self, session: Session, path: str, source: FileInfo) -> None:
        is_hard = self.state == "hard"
        session.call(remote.files.link, path=path, target=self._link_target(source), hard=is_hard)
        gets_attributes = source if self.follow or is_hard else FileInfo(path, "link")
        if gets_attributes.exists:
            self._set_attributes(session, [gets_attributes])

    def apply(self, session: Session, state: State, change: Change) -> None:
        work = change.work_as(PathWork)
        path = str(change.path)
        match work.operation:
            case "remove":
                session.call(remote.files.remove, path=path)
            case "link":
                self._make_link(session, path, work.found)
            case "touch":
                kept_times = {"atime": self.access_time, "mtime": self.modification_time}
                keep = [name for name, value in kept_times.items() if value == "preserve"]
                session.call(remote.files.touch, path=path, keep=keep)
                self._set_attributes(session, [work.found])
            case "make_directory":
                session.call(remote.files.make_directory, path=path, **self.attributes(work.found, is_directory=True))
            case "set_attributes":
                self._set_attributes(session, work.differing)

    def returned(self, state: State) -> Mapping[str, Any]:
        info = state.file(self.path_read)
        path = info.path if self.path.startswith("~") else self.path
        values = {**attribute_values(info), "path": path, "dest": path}
        if self.src:
            values["src"] = self.src
        return values

    def remaining(self, session: Session, state: State) -> Change | None:
        if self.state == "touch":  # which always has something to do, so only the attributes are checked
            return replace(self, state=None).change(state)
        return self.change(state)


TASK = File
