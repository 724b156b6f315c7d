"""The `unarchive` task."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, ClassVar

from provision import remote
from provision.downloads.session import Session
from provision.downloads.staging import fetch_into, file_name, scratch_folder, staged
from provision.facts.files import FileInfo
from provision.model import vault
from provision.model.change import Change
from provision.model.values import ControllerFile
from provision.remote.archives import list_on_controller
from provision.remote.wire import Failure
from provision.resources.arguments import BY_ANSIBLE, arg, path_on_host
from provision.resources.base import Resource
from provision.resources.files.attributes import IdleFileOptions, WithAttributes, require_folder
from provision.resources.files.registered import attribute_values
from provision.resources.files.tar_options import TarOptions, parse_tar_options
from provision.resources.foreign.handover import handed_over
from provision.resources.modes import UMASK
from provision.resources.state import NotYet, State
from provision.transport.calls import Call

Member = dict[str, Any]  # one entry of an archive, as `remote.archives` lists it


def _matches_any(name: str, patterns: tuple[str, ...]) -> bool:
    """Return whether a member, or a folder that it is in, matches one of these shell patterns."""
    for pattern in patterns:
        pattern = pattern.rstrip("/")
        if fnmatchcase(name, pattern) or fnmatchcase(name, pattern + "/*"):
            return True
    return False


def _has_same_size_and_time(member: Member, info: FileInfo) -> bool:
    return bool(info.size == member["size"] and int(info.modified) == int(member["modified"]))


@dataclass(frozen=True, kw_only=True)
class Unarchive(IdleFileOptions, WithAttributes):
    """Unpacks a tar or zip archive into a folder. A file that it would replace with other contents is saved first."""

    is_in_ansible: ClassVar[bool] = True
    src: str = arg("text", "A file in the role's files/; with `remote_src`, a path on the host or a URL")
    dest: str = arg("any_path", "The folder to unpack into, which must exist")
    remote_src: bool = arg("bool", "`src` is on the host, or a URL", False)
    creates: str | None = arg("any_path", "Do nothing if this exists. Without it, each run downloads a URL", None)
    include: tuple[str, ...] = arg("list", "Unpack only these members", ())
    exclude: tuple[str, ...] = arg("list", "Do not unpack these members", ())
    extra_opts: tuple[str, ...] = arg(
        "list",
        "Options. Any but --strip-components, --exclude, --no-same-owner and -j needs ansible-core",
        (),
    )
    copy: bool | None = arg("bool", "The opposite of `remote_src`", None)
    keep_newer: bool = arg("bool", "Leave a file that is newer than the archive's", False)
    list_files: bool = arg("bool", "Give the archive's members as `files` in the result", False)
    decrypt: bool = arg("bool", "It has no effect. An archive that ansible-vault has encrypted is an error", True)
    validate_certs: bool = arg("bool", f"Set it to false to accept any certificate{BY_ANSIBLE}", True)

    def source_urls(self) -> list[str]:
        return [self.src]

    @property
    def target_path(self) -> str | None:
        return self.dest

    @property
    def _is_url(self) -> bool:
        return "://" in self.src

    @cached_property
    def _options(self) -> TarOptions:
        return parse_tar_options(self.extra_opts)

    def expand(self) -> Iterable[Resource]:
        self.exclusive("include", "exclude")
        if self.copy is not None:
            if self.remote_src and self.copy:
                raise self.origin.error("`copy` and `remote_src` contradict each other", "remove `copy`")
            return replace(self, copy=None, remote_src=not self.copy).expand()
        unknown = self._options.unknown
        if self.remote_src and (unknown or (self._is_url and not self.validate_certs)):
            return [handed_over(self, "unarchive", "extra_opts" if unknown else "validate_certs")]
        if unknown:
            hint = "`copy` the archive to the host first, and add `remote_src: true`"
            raise self.origin.error(f"`{unknown[0]}` in `extra_opts` needs an archive that is on the host", hint)
        if self.remote_src and self._is_url:
            return [self]
        if self.remote_src:
            return [replace(self, src=path_on_host(self.origin, self.src))]

        source = self.origin.find(self.src, "files")
        if source.path.is_file() and vault.is_encrypted_file(source.path):
            hint = "`copy` it to the host, which decrypts it, and add `remote_src: true`"
            raise self.origin.error(f"`unarchive` cannot open {source}, which is encrypted", hint)
        try:
            list_on_controller(source)
        except (Failure, OSError, EOFError) as error:
            raise self.origin.error(f"cannot read {source}: {error}", "check the archive") from None
        return [replace(self, src=source)]

    @property
    def _dest_read(self) -> Call[Any]:
        return self.describe(self.dest, follow=True)

    @property
    def _creates_read(self) -> Call[Any]:
        return self.describe(str(self.creates))

    def reads(self) -> list[Call[Any]]:
        if self.creates:
            return [self._dest_read, self._creates_read]
        return [self._dest_read]

    def change(self, state: State) -> Change | None:
        """Return a change unless `creates` exists. Only `preview` opens the archive and sees what differs."""
        if self.creates and state.file(self._creates_read).exists:
            return None
        folder = state.file(self._dest_read)
        require_folder(folder)
        archive = file_name(self.src)
        return Change(
            "+",
            f"{archive} unpacked in {folder.path}",
            folder.path,
            actions=("unpack", archive),
            fetch=(self.src,) if self._is_url else (),
        )

    def _is_wanted(self, name: str) -> bool:
        # tar's own --exclude matches from any folder on.
        anywhere = tuple(f"*/{pattern}" for pattern in self._options.excluded)
        if _matches_any(name, self.exclude) or _matches_any(f"/{name}", anywhere):
            return False
        return not self.include or _matches_any(name, self.include)

    def _names_in_dest(self, members: list[Member]) -> dict[str, str]:
        """Return the path within `dest` of each member that is to be unpacked, by its name in the archive."""
        if self._options.drops_folders:
            files = [member["name"] for member in members if member["kind"] != "directory"]
            return {name: posixpath.basename(name) for name in files if self._is_wanted(name)}
        levels_to_strip = self._options.levels_to_strip
        # Of a name that the archive has twice, the last one counts.
        as_written = {member["name"]: member["written"] for member in members}
        names = {}
        for name, written in as_written.items():
            stripped = "/".join(written.split("/")[levels_to_strip:]).strip("/")
            if stripped and self._is_wanted(name):
                names[name] = posixpath.normpath(stripped)
        return names

    def _attributes_of(self, member: Member, path: str) -> dict[str, Any]:
        """Return the attributes to set on a member once it is unpacked at this path.

        As with tar, root keeps the archive's owners and modes. Other accounts own the files, and the umask applies.
        """
        mode = member["mode"]
        is_from_tar = "uid" in member
        if is_from_tar and self.account != "root":
            mode &= 0o777 & ~UMASK
        kind = "file" if member["kind"] == "hard" else member["kind"]
        attributes = self.attributes(FileInfo(path, kind, mode))
        if attributes["mode"] is None:
            attributes["mode"] = mode
        return attributes

    def _is_newer(self, member: Member, info: FileInfo) -> bool:
        """Return whether `keep_newer` keeps what is at the member's path."""
        return self.keep_newer and info.kind == "file" and int(info.modified) > int(member["modified"])

    def _member_reads(self, state: State, names: Mapping[str, str]) -> dict[str, Call[Any]]:
        """Read what is at each member's path, and return the calls by the members' names."""
        reads = {name: self.describe(posixpath.join(self.dest, in_dest)) for name, in_dest in names.items()}
        state.load(reads.values())
        return reads

    def _note_members(self, state: State, members: list[Member]) -> None:
        if self.list_files:
            names = self._names_in_dest(members)
            files = []
            for member in members:
                if member["name"] in names:
                    files.append(names[member["name"]] + ("/" if member["kind"] == "directory" else ""))
            state.results_unchanged[self.src] = {"files": files}

    def _differs(self, member: Member, info: FileInfo) -> bool:
        """Return whether unpacking the member would change what is at its path."""
        if self._is_newer(member, info):
            return False
        if member["kind"] == "link":
            return bool(info.target != member["target"])
        if not info.exists:
            return True
        if member["kind"] == "file" and not _has_same_size_and_time(member, info):
            return True
        if info.mode != self._attributes_of(member, info.path)["mode"]:
            return True
        return any(difference.attribute != "mode" for difference in self.differences(info))

    def _list_members(self, session: Session) -> list[Member]:
        if isinstance(self.src, ControllerFile):
            return list_on_controller(self.src)
        if self._is_url:
            with scratch_folder(session) as folder:
                downloaded = fetch_into(session, folder, [self.src])
                return session.call(remote.archives.list_archive, path=downloaded)
        if session.call(remote.files.describe, path=self.src, follow=True)["kind"] != "file":
            raise NotYet(f"{self.src} does not exist on the host")
        return session.call(remote.archives.list_archive, path=self.src)

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        if self.creates:
            return change
        members = self._list_members(session)
        names = self._names_in_dest(members)
        reads = self._member_reads(state, names)
        self._note_members(state, members)

        details = []
        actions = list(change.actions)
        for member in members:
            if member["name"] not in names or member["kind"] == "special":
                continue
            name = names[member["name"]]
            info = state.file(reads[member["name"]])
            if not self._differs(member, info):
                continue
            if info.kind == "file":
                details.append(f"{name} (the one there is saved, if it differs)")
                actions.append(f"overwrite={name}")
            else:
                details.append(name)
                actions.append(f"write={name}")
        if not details:
            return None
        return replace(change, details=tuple(details), actions=tuple(actions))

    def _names_to_unpack(self, state: State, members: list[Member]) -> dict[str, str]:
        names = self._names_in_dest(members)
        if self.keep_newer:
            reads = self._member_reads(state, names)
            for member in members:
                if member["name"] in reads and self._is_newer(member, state.file(reads[member["name"]])):
                    names.pop(member["name"], None)
        return names

    @contextmanager
    def _archive_on_host(self, session: Session) -> Iterator[str]:
        """Give the archive's path on the host, after uploading or downloading it if it is not there."""
        if self.remote_src and not self._is_url:
            yield self.src
        else:
            with staged(session, [self.src]) as path:
                yield path

    def apply(self, session: Session, state: State, change: Change) -> None:
        folder = str(change.path)
        with self._archive_on_host(session) as archive:
            members = session.call(remote.archives.list_archive, path=archive)
            self._note_members(state, members)
            names = self._names_to_unpack(state, members)
            state.note_saved(session.call(remote.archives.save_overwritten, path=archive, folder=folder, names=names))
            members = session.call(
                remote.archives.unpack, path=archive, folder=folder, names=names, keep_owners=self._options.keeps_owners
            )

        calls = []
        # A folder comes after what is in it, since its new mode may shut this account out.
        for member in reversed(members):
            path = posixpath.join(folder, names[member["name"]])
            calls.append(Call(remote.files.set_attributes, path=path, **self._attributes_of(member, path)))
        if self._options.levels_to_strip:  # as in Ansible, `dest` stands for the folder that was stripped
            attributes = self.attributes(state.file(self._dest_read))
            calls.append(Call(remote.files.set_attributes, path=folder, **attributes))
        session.agent.ask_all([call.as_account(self.account) for call in calls])

    def returned(self, state: State) -> Mapping[str, Any]:
        folder = state.file(self._dest_read)
        listing = state.results_unchanged.pop(self.src, {})
        return {**attribute_values(folder), **listing, "dest": self.dest, "src": str(self.src)}

    def remaining(self, session: Session, state: State) -> Change | None:
        if self.creates or self._is_url:
            return None
        change = self.change(state)
        if change is None:
            return None
        return self.preview(session, state, change)


TASK = Unarchive
