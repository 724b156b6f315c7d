"""The `mount` task."""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from provision import remote
from provision.downloads.session import Session
from provision.facts.files import joined_text
from provision.model import fstab
from provision.model.change import Change, abridged
from provision.model.errors import HostError
from provision.model.paths import is_within
from provision.model.ssh_keys import key_in
from provision.resources.arguments import arg
from provision.resources.base import Footprint, Resource, Reversal
from provision.resources.files.edited_file import EditedFile, split_lines, with_lines_inserted
from provision.resources.state import NotYet, State
from provision.transport.calls import Call

_RELOAD_SYSTEMD = ("systemctl", "daemon-reload")  # it makes a unit of each line in fstab


def _mount_command(entry: fstab.Entry) -> list[str]:
    # `nofail` would have mount succeed without a disk.
    options = ",".join(option for option in entry.options if option != "nofail") or "defaults"
    return ["mount", "-t", entry.fstype, "-o", options, "--source", entry.source, "--target", entry.path]


def _is_mounted_command(path: str) -> list[str]:
    return ["findmnt", "--mountpoint", path]


@dataclass(frozen=True, kw_only=True)
class _FstabLine(EditedFile):
    entry: fstab.Entry
    state: str

    def _new_line(self) -> str:
        """A disk that has failed, or a server that is down, must not keep the host from booting."""
        added = ["nofail", "_netdev"] if self.entry.is_on_network else ["nofail"]
        return self.entry._replace(options=tuple(dict.fromkeys([*self.entry.options, *added]))).line()

    def _is_as_wanted(self, found: fstab.Entry) -> bool:
        """Return whether the line is the wanted one. It may have `nofail` and `_netdev` without being asked to."""
        missing_options = set(self.entry.options) - set(found.options)
        extra_options = set(found.options) - set(self.entry.options)
        has_same_options = not missing_options and extra_options <= {"nofail", "_netdev"}
        return found._replace(options=self.entry.options) == self.entry and has_same_options

    def edit(self, text: str) -> str:
        edited = []
        is_placed = self.state == "absent"
        for line in split_lines(text):
            found = fstab.parse_line(line)
            if found is None or found.path != self.entry.path:
                edited.append(line)
            elif not is_placed:
                edited.append(line if self._is_as_wanted(found) else self._new_line())
                is_placed = True
        return "".join(edited if is_placed else with_lines_inserted(edited, len(edited), [self._new_line()]))

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint(paths=(self.path,), again=_RELOAD_SYSTEMD)

    def apply(self, session: Session, state: State, change: Change) -> None:
        super().apply(session, state, change)
        session.try_job(_RELOAD_SYSTEMD)  # a host without systemd needs none


@dataclass(frozen=True, kw_only=True)
class Mounted(Resource):
    """The mount itself. It comes before its line, so that one which does not work never gets into fstab."""

    entry: fstab.Entry
    over_files: bool = False

    @property
    def subject(self) -> str:
        return self.entry.path

    @property
    def status_read(self) -> Call[Any]:
        return Call(remote.disks.mount_status, path=self.entry.path, source=self.entry.source)

    def reads(self) -> list[Call[Any]]:
        return [self.status_read]

    def change(self, state: State) -> Change | None:
        source, path = self.entry.source, self.entry.path
        status = state.value(self.status_read)
        if status["is_ours"]:
            return None
        if status["mounted"]:
            hint = "unmount that yourself once nothing uses it, or choose another `path`"
            raise HostError(f"{status['mounted']} is mounted on {path}, where {source} is to go", hint=hint)
        if status["is_missing"] and not any(is_within(source, folder) for folder in state.unseen_folders):
            hint = "see `lsblk -f` on the host; provision never formats a disk, so a new one needs mkfs first"
            raise NotYet(f"{source} is not there to mount on {path}", hint=hint)
        if status["is_folder"] and not {"bind", "rbind"}.intersection(self.entry.options):
            raise HostError(f"{source} is a folder, not a disk", hint="give this mount `opts: bind`")
        if status["names"] and not self.over_files:
            message = f"{path} holds {abridged(status['names'], 3)}, which the mount would hide"
            raise HostError(message, hint="move that away, or set `over_files: true` for this mount")
        details = (f"> {abridged(status['names'])} will be hidden under it",) if status["names"] else ()
        return Change("+", f"mount {source} on {path}", details=details, actions=tuple(_mount_command(self.entry)))

    def footprint(self, change: Change) -> Footprint | None:
        path = self.entry.path
        is_unmounted = ["sh", "-c", '! "$@"', "sh", *_is_mounted_command(path)]
        return Footprint(reversals=(Reversal(f"unmount {path}", ["umount", path], is_unmounted),))

    def predict(self, state: State, change: Change) -> None:
        state.unseen_folders.add(self.entry.path)

    def _logins_keys(self, session: Session) -> set[str | None]:
        read = Call(remote.files.find, patterns=["~/.ssh/authorized_keys"], content=1 << 20, follow=True)
        [answer] = session.agent.batch([read.as_account(session.agent.login)])
        return {key_in(line) for line in joined_text(answer.get("value", [])).splitlines()} - {None}

    def apply(self, session: Session, state: State, change: Change) -> None:
        path = self.entry.path
        keys_before = self._logins_keys(session)
        session.call(remote.files.make_directory, path=path)
        session.run_job(_mount_command(self.entry))
        if not keys_before <= self._logins_keys(session):
            session.run_job(["umount", "--lazy", path])
            login = session.agent.login
            hint = f"give {login} a home on that disk, under the same uid and with the same .ssh/authorized_keys"
            raise HostError(f"{path} was unmounted again, since {login} could not have logged in with it", hint=hint)


@dataclass(frozen=True, kw_only=True)
class _Unmounted(Resource):
    path: str

    @property
    def _mount_read(self) -> Call[Any]:
        return Call(remote.commands.run, argv=_is_mounted_command(self.path))

    def reads(self) -> list[Call[Any]]:
        return [self._mount_read]

    def change(self, state: State) -> Change | None:
        if state.value(self._mount_read)["status"] != 0:
            return None
        return Change("-", f"unmount {self.path}", actions=("umount", self.path))

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        login = session.agent.login
        account = session.call(remote.probes.account, name=login)
        if account and is_within(account["real_home"], self.path):
            message = f"{self.path} has the home of {login}, the account that provision logs in as"
            raise HostError(message, hint="log in as an account whose home is elsewhere, with `ansible_user`")
        return change

    def footprint(self, change: Change) -> Footprint | None:
        path = self.path  # by then its line is back in fstab
        return Footprint(reversals=(Reversal(f"mount {path}", ["mount", path], _is_mounted_command(path)),))

    def apply(self, session: Session, state: State, change: Change) -> None:
        session.run_job(["umount", self.path])


@dataclass(frozen=True, kw_only=True)
class Mount(Resource):
    """Mounts a disk or a network folder, now and at each boot. It never formats, remounts or forces anything."""

    ansible_names = ("ansible.posix.mount",)
    path: str = arg("path", "The folder to mount it on", aliases=("name",))
    src: str | None = arg("name", "What to mount, as fstab names it: UUID=..., a device, or SERVER:/FOLDER", None)
    fstype: str = arg("name", "The file system's type", "auto")
    opts: str = arg(
        "text", "The options. A new line in fstab also gets `nofail`. New ones hold from the next mount", ""
    )
    state: str = arg(
        "name",
        "`present` only writes the line in fstab; `absent` unmounts, and removes the line",
        choices=("mounted", "present", "absent"),
    )
    over_files: bool = arg("bool", "Ours: mount it even if the folder holds files, which that hides", False)

    def expand(self) -> Iterable[Resource]:
        if not self.path.startswith("/") or fstab.is_the_systems(self.path):
            raise self.origin.error(f"{self.path} is not a folder to mount on", "choose one such as /data")
        if self.src is None and self.state != "absent":
            raise self.origin.error("the task needs `src`", "add it")
        options = fstab.without_defaults(self.opts.split(","))
        entry = fstab.Entry(self.src or "", posixpath.normpath(self.path), self.fstype, options)
        line = _FstabLine(origin=self.origin, path=fstab.PATH, entry=entry, state=self.state)
        if self.state == "absent":
            return [_Unmounted(origin=self.origin, path=entry.path), line]
        if self.state == "present" or "noauto" in options:
            return [line]
        return [Mounted(origin=self.origin, entry=entry, over_files=self.over_files), line]


TASK = Mount
