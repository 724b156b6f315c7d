import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

from provision.artifacts.staging import fetch_into, file_name, scratch_folder, staged
from provision.model.change import Change
from provision.model.values import ControllerFile
from provision.remote.archives import list_on_controller
from provision.remote.wire import Failure
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.file_tools import WithAttributes
from provision.resources.modes import UMASK
from provision.resources.state import FileInfo, NotYet, State
from provision.transport.agent import Call, call
from provision.transport.session import Session

Member = dict[str, Any]


def _under(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, p.rstrip("/")) or fnmatchcase(name, p.rstrip("/") + "/*") for p in patterns)


@dataclass(frozen=True, kw_only=True)
class Unarchive(WithAttributes):
    """A tar or zip archive, unpacked into a folder. A file that it replaces with other contents is saved first."""

    src: str = arg("text", "In the role's files/; with `remote_src`, a path on the host or a URL")
    dest: str = arg("path", "A folder that exists")
    remote_src: bool = arg("bool", "`src` is on the host, or a URL", False)
    creates: str | None = arg("path", "Do nothing if this exists. Without it a URL is fetched on every run", None)
    include: tuple[str, ...] = arg("list", "Only these members", ())
    exclude: tuple[str, ...] = arg("list", "Not these members", ())
    extra_opts: tuple[str, ...] = arg("list", "Only --strip-components=N", ())

    def expand(self) -> Iterable[Resource]:
        self.exclusive("include", "exclude")
        if not re.fullmatch(r"(--strip(-components)?[= ]\d+)?", " ".join(self.extra_opts)):
            raise self.origin.error("`extra_opts` supports only --strip-components=N", "use `command` for tar's others")
        if self.remote_src:
            return [self if "://" in self.src else replace(self, src=self.origin.expanded(self.src))]
        source = self.origin.find(self.src, "files")
        try:
            list_on_controller(source)
        except (Failure, OSError, EOFError) as error:
            raise self.origin.error(f"cannot read {source}: {error}", "check the archive") from None
        return [replace(self, src=source)]

    def reads(self) -> list[Call]:
        return [
            self.describe(self.dest, follow=True),
            *([self.describe(self.creates)] if self.creates else []),
        ]

    def change(self, state: State) -> Change | None:
        if self.creates and state.file(self.reads()[1]).exists:
            return None
        if (folder := state.file(self.reads()[0])).kind != "directory":
            raise NotYet(f"the folder {folder.path} does not exist", hint="make it with a `file` task first")
        fetch = (self.src,) if "://" in self.src else ()
        return Change("+", f"{file_name(self.src)} unpacked in {folder.path}", folder.path, fetch=fetch)

    def _names(self, members: list[Member]) -> dict[str, str]:
        """The wanted members, each with its name in `dest`."""
        strip = int(re.sub(r"\D", "", "".join(self.extra_opts)) or 0)
        names = {m["name"]: "/".join(m["written"].split("/")[strip:]).strip("/") for m in members}
        wanted = [name for name in names if not _under(name, self.exclude) and _under(name, self.include or ("*",))]
        return {name: posixpath.normpath(names[name]) for name in wanted if names[name]}

    def _as_unpacked(self, member: Member, path: str) -> dict[str, Any]:
        """Root keeps the archive's owners and modes, as tar does; others get their own, less the umask."""
        kind = "file" if member["kind"] == "hard" else member["kind"]
        mode = member["mode"] if self.account == "root" or "uid" not in member else member["mode"] & 0o777 & ~UMASK
        wanted = self.attributes(FileInfo(path, kind, mode))
        return wanted | {"mode": mode if wanted["mode"] is None else wanted["mode"]}

    def _differs(self, member: Member, info: FileInfo) -> bool:
        if member["kind"] == "link":
            return bool(info.target != member["target"])
        stale = member["kind"] == "file" and (info.size, int(info.modified)) != (
            member["size"],
            int(member["modified"]),
        )
        mode = self._as_unpacked(member, info.path)["mode"]
        return stale or not info.exists or info.mode != mode or bool(replace(self, mode=None).differences(info))

    def _members(self, session: Session) -> list[Member]:
        if isinstance(self.src, ControllerFile):
            return list_on_controller(self.src)
        if "://" in self.src:
            with scratch_folder(session) as folder:
                return list(session.do("list_archive", path=fetch_into(session, folder, [self.src])))
        if session.do("describe", path=self.src, follow=True)["kind"] != "file":
            raise NotYet(f"{self.src} does not exist on the host")
        return list(session.do("list_archive", path=self.src))

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        if self.creates:
            return change
        members = self._members(session)
        names = self._names(members)
        reads = {name: self.describe(posixpath.join(self.dest, new)) for name, new in names.items()}
        state.load(reads.values())
        wanted = [m for m in members if m["name"] in names and m["kind"] != "special"]
        details = []
        for member in wanted:
            name, there = names[member["name"]], state.file(reads[member["name"]])
            if self._differs(member, there):
                details.append(f"{name} (the one there is saved, if it differs)" if there.kind == "file" else name)
        return replace(change, details=tuple(details)) if details else None

    @contextmanager
    def _on_host(self, session: Session) -> Iterator[str]:
        if self.remote_src and "://" not in self.src:
            yield self.src
        else:
            with staged(session, [self.src]) as path:
                yield path

    def apply(self, session: Session, state: State, change: Change) -> None:
        with self._on_host(session) as archive:
            names = self._names(session.do("list_archive", path=archive))
            state.note_saved(session.do("save_overwritten", path=archive, folder=change.path, names=names))
            members = session.do("unpack", path=archive, folder=change.path, names=names, keep_owners=True)
        paths = [(member, posixpath.join(str(change.path), names[member["name"]])) for member in reversed(members)]
        calls = [call("set_attributes", self.account, path=path, **self._as_unpacked(m, path)) for m, path in paths]
        if self.extra_opts:  # as in Ansible, `dest` stands for the folder that was stripped
            wanted = self.attributes(state.file(self.reads()[0]))
            calls.append(call("set_attributes", self.account, path=change.path, **wanted))
        session.agent.ask_all(calls)

    def remaining(self, session: Session, state: State) -> Change | None:
        change = None if self.creates or "://" in self.src else self.change(state)
        return change and self.preview(session, state, change)
