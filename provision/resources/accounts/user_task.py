"""The `user` task."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from provision import remote
from provision.downloads.session import Session
from provision.model.change import Change
from provision.model.errors import HostError
from provision.model.ssh_keys import HOME_MODE
from provision.resources.arguments import arg
from provision.resources.base import Footprint, Resource, Reversal
from provision.resources.state import NotYet, State
from provision.transport.calls import Call

# An account that expired on this day cannot log in by any means. A locked password would still let keys in.
LOCKED = "1"
# A rollback locks an account that the apply made. It uses another day, so that the next apply can undo that lock and
# still leave alone one that an administrator has set.
_LOCKED_BY_ROLLBACK = "2"
_GROUPS_FOR_SUDO = ("sudo", "admin", "wheel")
_PASSWD_FIELDS = {"comment": 5, "shell": 7}


class _Edit(NamedTuple):
    """One command that changes the account."""

    text: str
    argv: list[str]
    reversal: Reversal | None = None


@dataclass(frozen=True)
class _Edits:
    edits: tuple[_Edit, ...]


def _has_field(database: str, name: str, number: int, value: str) -> list[str]:
    """Return a command that succeeds if an account's entry in `passwd` or `shadow` has this value."""
    return ["sh", "-c", 'test "$(getent "$0" "$1" | cut -d: -f"$2")" = "$3"', database, name, str(number), value]


def _expiry_command(name: str, day: str) -> list[str]:
    return ["usermod", "--expiredate", day, name]


def _restore_expiry(name: str, day: str) -> Reversal:
    is_a_lock = day in (LOCKED, _LOCKED_BY_ROLLBACK)
    summary = f"lock {name}'s account, and keep its home" if is_a_lock else f"unlock {name}'s account"
    return Reversal(summary, _expiry_command(name, day), _has_field("shadow", name, 8, day))


def _mode_command(home: str, mode: str) -> list[str]:
    return ["chmod", f"0{mode}", home]  # with five digits, chmod also clears a folder's setgid bit


def _restore_mode(home: str, mode: str) -> Reversal:
    test = ["sh", "-c", 'test "$(stat -Lc %04a "$0")" = "$1"', home, mode]
    return Reversal(f"give {home} the mode {mode}", _mode_command(home, mode), test)


def _membership(name: str, group: str, is_member: bool) -> Reversal:
    test = 'id -nG "$0" | tr " " "\\n" | grep -qxF "$1"'
    if is_member:
        return Reversal(f"add {name} to {group}", ["gpasswd", "--add", name, group], ["sh", "-c", test, name, group])
    argv = ["gpasswd", "--delete", name, group]
    return Reversal(f"take {name} out of {group}", argv, ["sh", "-c", f"! {{ {test}; }}", name, group])


@dataclass(frozen=True, kw_only=True)
class User(Resource):
    """Makes an account, or sets its groups and shell. It never deletes one, moves a home or shuts the login out."""

    is_in_ansible = True
    name: str = arg("name", "The account", aliases=("user",))
    uid: int | None = arg("number", "Its id. By default, that of a home which is there already, or the next free", None)
    group: str | None = arg("name", "Its main group. By default, one of its own name", None)
    groups: tuple[str, ...] | None = arg("names", "Its other groups", None)
    append: bool = arg("bool", "Leave it in the groups that `groups` does not name", False)
    comment: str | None = arg("text", "The person's name", None)
    shell: str | None = arg("path", "Its shell", None)
    new_shell: str | None = arg("path", "Ours: the shell of a new account that has no `shell`", None)
    home: str | None = arg("path", "Its home. By default, a folder in /home", None)
    home_mode: str | None = arg("mode", "Ours: the mode of its home, such as 0700", None)
    create_home: bool = arg("bool", "Make a new account's home, if that is missing", True, ("createhome",))
    system: bool = arg("bool", "Take a new id from the system's range", False)
    locked: bool | None = arg("bool", "Ours: whether it is kept from logging in, by password or by key", None)
    state: str = arg("name", "Only `present`; use `locked` for somebody who has left", "present", choices=("present",))

    def expand(self) -> Iterable[Resource]:
        if self.home_mode is None:
            return [self]
        if not re.fullmatch(HOME_MODE, self.home_mode):
            hint = 'write one such as "0700" or "0750", with which only the owner can write there'
            raise self.origin.error(f"`{self.home_mode}` is not a mode for a home", hint)
        return [replace(self, home_mode=self.home_mode.zfill(4))]

    @property
    def subject(self) -> str:
        return self.name

    @property
    def new_home(self) -> str:
        return (self.home or f"/home/{self.name}").rstrip("/")

    @property
    def _user_read(self) -> Call[Any]:
        return Call(remote.accounts.user, name=self.name, uid=self.uid, home=self.new_home)

    @property
    def _shell_read(self) -> Call[Any]:
        return Call(remote.files.describe, path=str(self.shell), follow=True)

    @property
    def _group_reads(self) -> dict[str, Call[Any]]:
        names = [*filter(None, [self.group]), *(self.groups or ())]
        return {name: Call(remote.accounts.group, name=name, gid=None) for name in names}

    def reads(self) -> list[Call[Any]]:
        reads = [self._user_read, *self._group_reads.values()]
        return [*reads, self._shell_read] if self.shell else reads

    def _require_shell_and_groups(self, state: State) -> None:
        if state.packages_will_change:
            return  # a package may bring them, and applying looks again
        if self.shell and not state.file(self._shell_read).exists:
            raise NotYet(f"{self.name}'s shell {self.shell} does not exist", hint="install it first, or name another")
        for name, read in self._group_reads.items():
            if state.value(read)["gid"] is None and name not in state.new_groups:
                raise NotYet(f"there is no group {name}", hint="list it in `accounts_groups`, or make it with `group`")

    def _uid_for_new_account(self, found: dict[str, Any]) -> int | None:
        """A home that has outlived its account, as on a second disk, decides the id. Its files are never given away."""
        if found["uid_holder"]:
            hint = "give one of them another `uid`"
            raise HostError(f"{self.name} cannot have the id {self.uid}, which {found['uid_holder']} has", hint=hint)
        owner = found["home_owner"]
        if owner is None or owner == self.uid or self.system:
            return self.uid
        if self.uid is None and found["home_holder"] is None:
            return int(owner)
        message = f"{self.new_home} exists, and belongs to {found['home_holder'] or f'the id {owner}'}"
        raise HostError(message, hint=f"give {self.name} that `uid` if it is free, or another `home`; or run chown")

    def _creation(self, state: State, found: dict[str, Any]) -> _Edit:
        uid = self._uid_for_new_account(found)
        has_own_group = found["has_own_group"] or self.name in state.new_groups
        group = self.group or (self.name if has_own_group else None)
        argv = ["useradd", "--home-dir", self.new_home, *(["--gid", group] if group else ["--user-group"])]
        argv.append("--create-home" if self.create_home and found["home_owner"] is None else "--no-create-home")
        options = {
            "--uid": uid,
            "--groups": ",".join(self.groups or ()),
            "--comment": self.comment,
            "--shell": self.shell or self.new_shell,
            "--expiredate": LOCKED if self.locked else None,
        }
        for option, value in options.items():
            if value:
                argv += [option, str(value)]
        if self.system:
            argv.append("--system")

        text = f"account {self.name}" if uid is None else f"account {self.name}, with the id {uid}"
        if self.groups:
            text += f", in {', '.join(self.groups)}"
        return _Edit(text, [*argv, self.name], _restore_expiry(self.name, _LOCKED_BY_ROLLBACK))

    def _refuse_moves(self, account: dict[str, Any]) -> None:
        """The account's files and running programs depend on these, so changing them is left to a person."""
        for key, wanted, option in (("uid", self.uid, "-u"), ("group", self.group, "-g"), ("home", self.home, "-m -d")):
            if wanted is not None and str(wanted).rstrip("/") != str(account[key]).rstrip("/"):
                hint = f"take out its `{key}`, or run `usermod {option} {wanted} {self.name}` while it is logged out"
                raise HostError(f"{self.name}'s {key} is {account[key]}, not {wanted}", hint=hint)

    def _leaving_groups(self, account: dict[str, Any]) -> list[str]:
        if self.groups is None or self.append:
            return []
        return [group for group in account["groups"] if group not in self.groups]

    def _refuse_shutting_out(self, account: dict[str, Any]) -> None:
        loses_sudo = any(group in _GROUPS_FOR_SUDO for group in self._leaving_groups(account))
        if self.locked or loses_sudo or (self.shell or "").endswith(("nologin", "false")):
            message = f"this would shut out {self.name}, the account that provision logs in as"
            raise HostError(message, hint="log in as another account that may use sudo, with `ansible_user`")

    def _edits(self, account: dict[str, Any]) -> list[_Edit]:
        name = self.name
        edits = []
        for key, wanted in (("comment", self.comment), ("shell", self.shell)):
            old = account[key]
            if wanted is not None and wanted != old:
                is_back = _has_field("passwd", name, _PASSWD_FIELDS[key], old)
                reversal = Reversal(f"set {name}'s {key} back to {old}", ["usermod", f"--{key}", old, name], is_back)
                edits.append(_Edit(f"{key} {old} -> {wanted}", ["usermod", f"--{key}", wanted, name], reversal))

        joining = [group for group in self.groups or () if group not in (*account["groups"], account["group"])]
        for group in (*joining, *self._leaving_groups(account)):
            wanted_state = _membership(name, group, is_member=group in joining)
            text = f"joins {group}" if group in joining else f"leaves {group}"
            edits.append(_Edit(text, list(wanted_state.argv), _membership(name, group, group not in joining)))

        old_mode = account["home_mode"]
        if self.home_mode and old_mode not in (None, self.home_mode):
            home = account["home"]
            text = f"home's mode {old_mode} -> {self.home_mode}"
            edits.append(_Edit(text, _mode_command(home, self.home_mode), _restore_mode(home, old_mode)))

        day = self._wanted_expiry(account["expires"])
        if day != account["expires"]:
            text = "is locked" if day == LOCKED else "is unlocked"
            edits.append(_Edit(text, _expiry_command(name, day), _restore_expiry(name, account["expires"])))
        return edits

    def _wanted_expiry(self, day: str) -> str:
        """Return the day on which the account is to expire, or "" for never."""
        if self.locked:
            return LOCKED
        if day == _LOCKED_BY_ROLLBACK or (day == LOCKED and self.locked is False):
            return ""
        return day

    def change(self, state: State) -> Change | None:
        found = state.value(self._user_read)
        account = found["account"]
        if account is None:
            edits = [self._creation(state, found)]
            summary = edits[0].text
            will_have_home = self.create_home or found["home_owner"] is not None
            if self.home_mode and will_have_home:
                edits.append(_Edit(f"home's mode {self.home_mode}", _mode_command(self.new_home, self.home_mode)))
        else:
            self._refuse_moves(account)
            if self.name == "root" and self.locked:
                raise HostError("root cannot be locked, since its cron jobs and `su` would stop", hint="take that out")
            if self.name == state.agent.login:
                self._refuse_shutting_out(account)
            edits = self._edits(account)
            summary = f"account {self.name}: {'; '.join(edit.text for edit in edits)}"
        if not edits:
            return None
        self._require_shell_and_groups(state)
        actions = tuple(word for edit in edits for word in edit.argv)
        return Change("~" if account else "+", summary, actions=actions, work=_Edits(tuple(edits)))

    def footprint(self, change: Change) -> Footprint | None:
        edits = change.work_as(_Edits).edits if change.work else ()
        return Footprint(reversals=tuple(edit.reversal for edit in edits if edit.reversal))

    def predict(self, state: State, change: Change) -> None:
        if change.kind == "+":
            state.new_accounts.add(self.name)
            state.new_groups.add(self.group or self.name)
            state.unseen_folders.add(self.new_home)

    def apply(self, session: Session, state: State, change: Change) -> None:
        for edit in change.work_as(_Edits).edits:
            session.run_job(edit.argv)


TASK = User
