"""The `mount` task."""

import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from provision import remote
from provision.downloads.session import Session
from provision.facts.files import joined_text
from provision.model import fstab
from provision.model.change import Change, abridged
from provision.model.errors import HostError
from provision.model.fstab import Entry
from provision.model.paths import is_within
from provision.model.secrets import remember_all_in
from provision.model.ssh_keys import key_in
from provision.resources.arguments import arg
from provision.resources.base import Footprint, Resource, Reversal
from provision.resources.files.edited_file import EditedFile, split_lines, with_lines_inserted
from provision.resources.state import NotYet, State
from provision.transport.calls import Call

_RELOAD_SYSTEMD = ("systemctl", "daemon-reload")  # it makes a unit of each line in fstab
_PATHS_FOR_SWAP = ("none", "swap")


def _mount_command(entry: fstab.Entry) -> list[str]:
    # `nofail` would have mount succeed without a disk.
    options = ",".join(option for option in entry.options if option != "nofail") or "defaults"
    return ["mount", "-t", entry.fstype, "-o", options, "--source", entry.source, "--target", entry.path]


def _is_mounted_command(path: str) -> list[str]:
    return ["findmnt", "--mountpoint", path]


@dataclass(frozen=True, kw_only=True)
class _PartOfMount(Resource):
    values: Mapping[str, Any]  # for `register`

    def returned(self, state: State) -> Mapping[str, Any]:
        return self.values


@dataclass(frozen=True, kw_only=True)
class _FstabLine(_PartOfMount, EditedFile):
    entry: fstab.Entry
    state: str
    dump: int | None
    passno: int | None

    def _new_line(self) -> str:
        """A disk that has failed, or a server that is down, must not keep the host from booting."""
        added = ["nofail", "_netdev"] if self.entry.is_on_network else ["nofail"]
        return self.entry._replace(options=tuple(dict.fromkeys([*self.entry.options, *added]))).line(
            self.dump, self.passno
        )

    def _is_about_this(self, found: fstab.Entry) -> bool:
        """A host may have several swap areas, all with the same path."""
        if self.entry.path in _PATHS_FOR_SWAP and self.entry.source:
            return found.path in _PATHS_FOR_SWAP and found.source == self.entry.source
        return found.path == self.entry.path

    def _has_wanted_numbers(self, line: str) -> bool:
        dump, passno = [*line.partition(" #")[0].split()[4:], "0", "0"][:2]
        return (self.dump is None or dump == str(self.dump)) and (self.passno is None or passno == str(self.passno))

    def _is_as_wanted(self, found: fstab.Entry) -> bool:
        """Return whether the line is the wanted one. It may have `nofail` and `_netdev` without being asked to."""
        missing_options = set(self.entry.options) - set(found.options)
        extra_options = set(found.options) - set(self.entry.options)
        has_same_options = not missing_options and extra_options <= {"nofail", "_netdev"}
        return found._replace(options=self.entry.options) == self.entry and has_same_options

    def if_missing(self) -> str:
        return "skip" if self.state == "absent" else "create"

    def edit(self, text: str) -> str:
        edited = []
        is_placed = self.state == "absent"
        for line in split_lines(text):
            found = fstab.parse_line(line)
            if found is None or not self._is_about_this(found):
                edited.append(line)
            elif not is_placed:
                is_as_wanted = self._is_as_wanted(found) and self._has_wanted_numbers(line)
                edited.append(line if is_as_wanted else self._new_line())
                is_placed = True
        return "".join(edited if is_placed else with_lines_inserted(edited, len(edited), [self._new_line()]))

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint(paths=(self.path,), again=_RELOAD_SYSTEMD)

    def apply(self, session: Session, state: State, change: Change) -> None:
        super().apply(session, state, change)
        session.try_job(_RELOAD_SYSTEMD)  # a host without systemd needs none


@dataclass(frozen=True, kw_only=True)
class Mounted(_PartOfMount):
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
class _Unmounted(_PartOfMount):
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
        has_line = session.run_readonly(["findmnt", "--fstab", "--mountpoint", self.path])["status"] == 0
        return replace(change, work=has_line)

    def footprint(self, change: Change) -> Footprint | None:
        if change.work is False:  # only its line in fstab could say how to mount it again
            return None
        path = self.path  # by then its line is back in fstab
        return Footprint(reversals=(Reversal(f"mount {path}", ["mount", path], _is_mounted_command(path)),))

    def apply(self, session: Session, state: State, change: Change) -> None:
        session.run_job(["umount", self.path])


@dataclass(frozen=True, kw_only=True)
class _Remounted(_PartOfMount):
    path: str
    options: tuple[str, ...]

    def change(self, state: State) -> Change | None:
        return Change("~", f"remount {self.path}", actions=("remount", self.path, *self.options))

    def predict(self, state: State, change: Change) -> None:
        """It holds the same files afterwards."""

    def apply(self, session: Session, state: State, change: Change) -> None:
        if session.run_readonly(_is_mounted_command(self.path))["status"]:
            session.run_job(["mount", "-o", ",".join(self.options) or "defaults", self.path])
        else:
            session.run_job(["mount", "-o", ",".join(["remount", *self.options]), self.path])

    def remaining(self, session: Session, state: State) -> Change | None:
        return None


@dataclass(frozen=True, kw_only=True)
class Mount(Resource):
    """Mounts a disk or a network folder, now and at each boot. It never formats or forces anything."""

    ansible_names = ("ansible.posix.mount",)
    path: str = arg("name", "The folder to mount it on, or `none` for swap", aliases=("name",))
    src: str | None = arg("name", "What to mount, as fstab names it: UUID=..., a device, or SERVER:/FOLDER", None)
    fstype: str = arg("name", "The file system's type", "auto")
    opts: str = arg(
        "text", "The options. A new line in fstab also gets `nofail`. New ones hold from the next mount", ""
    )
    state: str = arg(
        "name",
        "`mounted` and `absent` do both the mount and its line in fstab; `present` and `absent_from_fstab` only the"
        " line; the others only the mount",
        choices=("mounted", "absent", "present", "absent_from_fstab", "ephemeral", "unmounted", "remounted"),
    )
    boot: bool = arg("bool", "Whether a boot mounts it", True)
    dump: int | None = arg("number", "The line's fifth field", None)
    passno: int | None = arg("number", "The line's sixth field. By default 2 for ext4 and its kin, or else 0", None)
    fstab: str = arg("path", "The file that has the lines", fstab.PATH)
    backup: bool = arg("bool", "Keep a dated copy of that file beside it", False)
    opts_no_log: bool = arg("bool", "Treat `opts` as a secret", False)
    over_files: bool = arg("bool", "Ours: mount it even if the folder holds files, which that hides", False)

    def _entry(self) -> Entry:
        path = self.origin.expanded(self.path)
        if path in _PATHS_FOR_SWAP:
            if self.state not in ("present", "absent", "absent_from_fstab"):
                hint = "write `state: present`, and run `swapon -a` in another task"
                raise self.origin.error("swap cannot be mounted", hint)
        elif not path.startswith("/") or (fstab.is_the_systems(path) and self.state != "remounted"):
            raise self.origin.error(f"{path} is not a folder to mount on", "choose one such as /data")
        if self.src is None and self.state in ("mounted", "present", "ephemeral"):
            raise self.origin.error("the task needs `src`", "add it")

        options = fstab.without_defaults([option.strip() for option in self.opts.split(",")])
        if self.opts_no_log:
            remember_all_in([option for option in options if "=" in option])
        if not self.boot and "noauto" not in options:
            options += ("noauto",)
        return fstab.Entry(self.src or "", posixpath.normpath(path), self.fstype, options)

    def _values(self, entry: Entry) -> dict[str, Any]:
        values = {"name": entry.path, "opts": self.opts or "defaults", "fstab": self.fstab}
        values.update(dump=str(self.dump or 0), passno=str(self.passno or 0), boot="yes" if self.boot else "no")
        if self.src:
            values.update(src=self.src, fstype=self.fstype)
        return values

    def expand(self) -> Iterable[Resource]:
        entry = self._entry()
        shared: dict[str, Any] = {"origin": self.origin, "values": self._values(entry)}
        steps: list[Resource] = []
        if self.state in ("mounted", "ephemeral"):
            steps.append(Mounted(entry=entry, over_files=self.over_files, **shared))
        elif self.state in ("absent", "unmounted") and entry.path not in _PATHS_FOR_SWAP:
            steps.append(_Unmounted(path=entry.path, **shared))
        elif self.state == "remounted":
            steps.append(_Remounted(path=entry.path, options=entry.options, **shared))

        if self.state not in ("ephemeral", "unmounted", "remounted"):
            line = _FstabLine(
                path=self.fstab,
                backup=self.backup,
                entry=entry,
                state="present" if self.state in ("mounted", "present") else "absent",
                dump=self.dump,
                passno=self.passno,
                **shared,
            )
            steps.append(line)
        return steps


TASK = Mount
