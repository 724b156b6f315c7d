"""The `user` task."""

import posixpath
import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from provision import remote
from provision.model.change import Change
from provision.model.errors import HostError
from provision.model.secrets import remember
from provision.model.ssh_keys import HOME_MODE
from provision.resources.accounts.edits import GROUPS_FOR_SUDO, Edit, EditsAccounts, change_of, has_field, shutting_out
from provision.resources.accounts.user_steps import NoUser, Password, SshKey, setting_password
from provision.resources.arguments import arg
from provision.resources.base import Resource, Reversal
from provision.resources.state import NotYet, State
from provision.transport.calls import Call

# An account that expired on this day cannot log in by any means. A locked password would still let keys in.
LOCKED = "1"
# A rollback locks an account that the apply made. It uses another day, so that the next apply can undo that lock and
# still leave alone one that an administrator has set.
_LOCKED_BY_ROLLBACK = "2"
_PASSWD_FIELDS = {"comment": 5, "shell": 7}
# For each argument: its key in what is read of an account, its field in /etc/shadow, and chage's option.
_PASSWORD_AGES = {
    "password_expire_min": ("min_days", 4, "--mindays"),
    "password_expire_max": ("max_days", 5, "--maxdays"),
    "password_expire_warn": ("warn_days", 6, "--warndays"),
    "password_expire_account_disable": ("inactive_days", 7, "--inactive"),
}
# Matches a hash, which may be locked, and the marks for no password at all.
_PASSWORD_ENTRY = re.compile(r"!*(\$[^\s:]+\$[^\s:]+|[./0-9A-Za-z]{13}|\**)")
_SECONDS_IN_A_DAY = 86400


def _date_of(day: str) -> str:
    """Return the date of a day as /etc/shadow counts them."""
    return time.strftime("%Y-%m-%d", time.gmtime(int(day) * _SECONDS_IN_A_DAY))


def _expiry_command(name: str, day: str) -> list[str]:
    return ["usermod", "--expiredate", day, name]


def _restore_expiry(name: str, day: str) -> Reversal:
    is_a_lock = day in (LOCKED, _LOCKED_BY_ROLLBACK)
    summary = f"lock {name}'s account, and keep its home" if is_a_lock else f"unlock {name}'s account"
    if day and not is_a_lock:
        summary = f"have {name}'s account expire on {_date_of(day)} again"
    return Reversal(summary, _expiry_command(name, day), has_field("shadow", name, 8, day))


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
class User(EditsAccounts):
    """Makes, changes or removes an account. It never deletes a home, changes an id or shuts the login out."""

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
    move_home: bool = arg("bool", "Move its home, if `home` names another place", False)
    create_home: bool | None = arg(
        "bool", "Make its home, if that is missing. By default, only for a new account", None, ("createhome",)
    )
    skeleton: str | None = arg("path", "The folder that a new home is copied from", None)
    umask: str | None = arg("name", 'The umask for a new home, such as "077"', None)
    non_unique: bool = arg("bool", "Let a new account have another's `uid`", False)
    uid_min: int | None = arg("number", "The lowest id for a new account", None)
    uid_max: int | None = arg("number", "The highest id for a new account", None)
    local: bool = arg("bool", "Fail if the account comes from a directory such as LDAP", False)
    password: str | None = arg("text", "Its password's hash, or `!` for none. A rollback cannot undo a change", None)
    update_password: str = arg("name", "When to set `password`", "always", choices=("always", "on_create"))
    password_lock: bool | None = arg("bool", "Whether its password is refused. Its keys still work", None)
    password_expire_min: str | None = arg("text", "Days before its password may be changed", None)
    password_expire_max: str | None = arg("text", "Days before its password must be changed; -1 for never", None)
    password_expire_warn: str | None = arg("text", "Days of warning before that", None)
    password_expire_account_disable: str | None = arg("text", "Days after that until the account is disabled", None)
    expires: str | None = arg("text", "When the account expires, in seconds since 1970; -1 for never", None)
    generate_ssh_key: bool = arg("bool", "Make it an SSH key. One that is there is never replaced", False)
    ssh_key_type: str = arg("name", "The key's type", "rsa")
    ssh_key_bits: int = arg("number", "The key's length. By default, ssh-keygen's", 0)
    ssh_key_file: str | None = arg("text", "The key's file, from the home. By default .ssh/id_TYPE", None)
    ssh_key_comment: str | None = arg("text", "The key's comment", None)
    ssh_key_passphrase: str | None = arg("text", "The key's passphrase", None)
    system: bool = arg("bool", "Take a new id from the system's range", False)
    locked: bool | None = arg("bool", "Ours: whether it is kept from logging in, by password or by key", None)
    state: str = arg(
        "name",
        "Whether it should be there. `locked` suits somebody who has left",
        "present",
        choices=("present", "absent"),
    )
    remove: bool = arg("bool", "With `absent`: move its home into `.provision-removed-homes`, beside it", False)
    force: bool = arg("bool", "With `absent`: remove it even while it runs programs", False)

    def expand(self) -> Iterable[Resource]:
        if self.state == "absent":
            return [NoUser(origin=self.origin, name=self.name, remove=self.remove, force=self.force)]
        self._check_password_arguments()
        task = replace(self, home_mode=self._checked_home_mode())
        steps: list[Resource] = [task]
        shared: dict[str, Any] = {"name": self.name, "account_read": self._user_read, "account_values": task.returned}
        password = self.password if self.update_password == "always" else None
        if password is not None or self.password_lock is not None:
            is_locked = True if (password or "").startswith("!") else self.password_lock
            steps.append(Password(origin=self.origin, password=password, is_locked=is_locked, **shared))
        if self.generate_ssh_key:
            steps.append(self._ssh_key(shared))
        return steps

    def _ssh_key(self, shared: dict[str, Any]) -> SshKey:
        file = self.origin.expanded(self.ssh_key_file or f".ssh/id_{self.ssh_key_type}")
        options = ["-t", self.ssh_key_type]
        if self.ssh_key_bits:
            options += ["-b", str(self.ssh_key_bits)]
        return SshKey(
            origin=replace(self.origin, account=self.name),
            path=file if file.startswith("~") else posixpath.join("~", file),
            options=tuple(options),
            comment=self.ssh_key_comment,
            passphrase=self.ssh_key_passphrase,
            **shared,
        )

    def _check_password_arguments(self) -> None:
        remember(self.ssh_key_passphrase)
        if self.password and self.password.strip("!*"):
            remember(self.password)
        if self.password is not None and not _PASSWORD_ENTRY.fullmatch(self.password):
            raise self.origin.error("`password` is not a hash", "add `| password_hash('sha512')`")
        for name in (*_PASSWORD_AGES, "expires"):
            value = getattr(self, name)
            pattern = r"-?\d{1,11}(\.\d+)?" if name == "expires" else r"-1|\d+"
            if value is not None and not re.fullmatch(pattern, value):
                raise self.origin.error(f"`{name}` must be a number", "write -1 for never")

    def _checked_home_mode(self) -> str | None:
        if self.home_mode is None:
            return None
        if not re.fullmatch(HOME_MODE, self.home_mode):
            hint = 'write one such as "0700" or "0750", with which only the owner can write there'
            raise self.origin.error(f"`{self.home_mode}` is not a mode for a home", hint)
        return self.home_mode.zfill(4)

    @property
    def _makes_home(self) -> bool:
        return self.create_home is not False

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
        if found["uid_holder"] and not self.non_unique:
            hint = "give one of them another `uid`"
            raise HostError(f"{self.name} cannot have the id {self.uid}, which {found['uid_holder']} has", hint=hint)
        owner = found["home_owner"]
        if owner is None or owner == self.uid or self.system:
            return self.uid
        if owner == 0 and not self._makes_home:  # a home such as /dev/null or /var/empty
            return self.uid
        if self.uid is None and found["home_holder"] is None:
            return int(owner)
        message = f"{self.new_home} exists, and belongs to {found['home_holder'] or f'the id {owner}'}"
        raise HostError(message, hint=f"give {self.name} that `uid` if it is free, or another `home`; or run chown")

    def _creation(self, state: State, found: dict[str, Any]) -> Edit:
        uid = self._uid_for_new_account(found)
        has_own_group = found["has_own_group"] or self.name in state.new_groups
        group = self.group or (self.name if has_own_group else None)
        makes_home = self._makes_home and found["home_owner"] is None
        argv = ["useradd", "--home-dir", self.new_home, *(["--gid", group] if group else ["--user-group"])]
        argv.append("--create-home" if makes_home else "--no-create-home")
        options = {
            "--uid": uid,
            "--groups": ",".join(self.groups or ()),
            "--comment": self.comment,
            "--shell": self.shell or self.new_shell,
            "--expiredate": self._wanted_expiry(""),
            "--skel": self.skeleton if makes_home else None,
        }
        for option, value in options.items():
            if value:
                argv += [option, str(value)]
        if self.system:
            argv.append("--system")
        if self.non_unique and uid is not None:
            argv.append("--non-unique")
        for key, setting in (("UMASK", self.umask), ("UID_MIN", self.uid_min), ("UID_MAX", self.uid_max)):
            if setting is not None:
                argv += ["--key", f"{key}={setting}"]

        text = f"account {self.name}" if uid is None else f"account {self.name}, with the id {uid}"
        if self.groups:
            text += f", in {', '.join(self.groups)}"
        return Edit(text, [*argv, self.name], _restore_expiry(self.name, _LOCKED_BY_ROLLBACK))

    def _refuse_moves(self, account: dict[str, Any]) -> None:
        """The account's files and running programs depend on these, so changing them is left to a person."""
        for key, wanted, option in (("uid", self.uid, "-u"), ("group", self.group, "-g"), ("home", self.home, "-m -d")):
            is_as_wanted = wanted is None or str(wanted).rstrip("/") == str(account[key]).rstrip("/")
            is_group_by_number = key == "group" and wanted == str(account["gid"])
            if not is_as_wanted and not is_group_by_number and not (key == "home" and self.move_home):
                hint = f"take out its `{key}`, or run `usermod {option} {wanted} {self.name}` while it is logged out"
                raise HostError(f"{self.name}'s {key} is {account[key]}, not {wanted}", hint=hint)

    def _group_names(self, state: State) -> list[str]:
        """Return the names of `groups`, some of which may be given by number."""
        return [state.value(self._group_reads[group])["name"] for group in self.groups or ()]

    def _leaving_groups(self, state: State, account: dict[str, Any]) -> list[str]:
        if self.groups is None or self.append:
            return []
        return [group for group in account["groups"] if group not in self._group_names(state)]

    def _moves_home(self, account: dict[str, Any]) -> bool:
        return self.move_home and self.home is not None and self.new_home != account["home"].rstrip("/")

    def _refuse_shutting_out(self, state: State, account: dict[str, Any]) -> None:
        loses_sudo = any(group in GROUPS_FOR_SUDO for group in self._leaving_groups(state, account))
        loses_shell = (self.shell or "").endswith(("nologin", "false"))
        has_expired = self.expires is not None and 0 <= float(self.expires) < time.time() + _SECONDS_IN_A_DAY
        if self.locked or loses_sudo or loses_shell or has_expired or self._moves_home(account):
            raise shutting_out(self.name)

    def _home_edits(self, found: dict[str, Any]) -> list[Edit]:
        name, account = self.name, found["account"]
        old = account["home"]
        if self._moves_home(account):
            back = ["usermod", "--move-home", "--home", old, name]
            reversal = Reversal(f"move {name}'s home back to {old}", back, has_field("passwd", name, 6, old))
            argv = ["usermod", "--move-home", "--home", self.new_home, name]
            return [Edit(f"home moves from {old} to {self.new_home}", argv, reversal)]
        # Otherwise a home on a disk that has failed to mount would be made again, empty.
        is_asked_for = self.create_home or (self.generate_ssh_key and self._makes_home)
        if found["lacks_home"] and is_asked_for:
            argv = ["mkhomedir_helper", name, self.umask or "027", self.skeleton or "/etc/skel"]
            return [Edit(f"home {old} is made", argv)]
        return []

    def _password_age_edits(self, account: dict[str, Any]) -> list[Edit]:
        edits = []
        for argument, (key, field, option) in _PASSWORD_AGES.items():
            wanted, old = getattr(self, argument), account.get(key, "")
            if wanted is not None and wanted != (old or "-1"):
                back = ["chage", option, old or "-1", self.name]
                is_back = has_field("shadow", self.name, field, old)
                reversal = Reversal(f"set {self.name}'s {argument} back", back, is_back) if account else None
                edits.append(Edit(f"{argument} {wanted}", ["chage", option, wanted, self.name], reversal))
        return edits

    def _edits(self, state: State, found: dict[str, Any]) -> list[Edit]:
        name, account = self.name, found["account"]
        edits = [*self._home_edits(found), *self._password_age_edits(account)]
        for key, wanted in (("comment", self.comment), ("shell", self.shell)):
            old = account[key]
            if wanted is not None and wanted.rstrip(",") != old:
                is_back = has_field("passwd", name, _PASSWD_FIELDS[key], old)
                reversal = Reversal(f"set {name}'s {key} back to {old}", ["usermod", f"--{key}", old, name], is_back)
                edits.append(Edit(f"{key} {old} -> {wanted}", ["usermod", f"--{key}", wanted, name], reversal))

        joining = [group for group in self._group_names(state) if group not in (*account["groups"], account["group"])]
        for group in (*joining, *self._leaving_groups(state, account)):
            wanted_state = _membership(name, group, is_member=group in joining)
            text = f"joins {group}" if group in joining else f"leaves {group}"
            edits.append(Edit(text, list(wanted_state.argv), _membership(name, group, group not in joining)))

        old_mode = account["home_mode"]
        if self.home_mode and old_mode not in (None, self.home_mode):
            home = self.new_home if self._moves_home(account) else account["home"]
            text = f"home's mode {old_mode} -> {self.home_mode}"
            edits.append(Edit(text, _mode_command(home, self.home_mode), _restore_mode(home, old_mode)))

        day = self._wanted_expiry(account["expires"])
        if day != account["expires"]:
            text = {LOCKED: "is locked", "": "is unlocked"}.get(day) or f"expires on {_date_of(day)}"
            edits.append(Edit(text, _expiry_command(name, day), _restore_expiry(name, account["expires"])))
        return edits

    def _wanted_expiry(self, day: str) -> str:
        """Return the day on which the account is to expire, or "" for never."""
        if self.locked:
            return LOCKED
        if self.expires is not None:
            seconds = float(self.expires)
            # Day 0 would mean never.
            return "" if seconds < 0 else str(max(int(seconds // _SECONDS_IN_A_DAY), 1))
        if day == _LOCKED_BY_ROLLBACK or (day == LOCKED and self.locked is False):
            return ""
        return day

    def change(self, state: State) -> Change | None:
        found = state.value(self._user_read)
        account = found["account"]
        if account is None and self.name in state.new_accounts:  # what an earlier task leaves to do cannot be read yet
            return Change("~", f"account {self.name}", actions=("unknown", self.name), provisional=True)
        if account is None:
            edits = [self._creation(state, found)]
            summary = edits[0].text
            if self.password is not None:
                edits.append(setting_password(self.name, self.password, bool(self.password_lock)))
            edits += self._password_age_edits({})
            will_have_home = self._makes_home or found["home_owner"] is not None
            if self.home_mode and will_have_home:
                edits.append(Edit(f"home's mode {self.home_mode}", _mode_command(self.new_home, self.home_mode)))
        else:
            if self.local and not found["is_local"]:
                raise HostError(f"{self.name} comes from a directory, and is not local", hint="choose another name")
            self._refuse_moves(account)
            if self.name == "root" and self.locked:
                raise HostError("root cannot be locked, since its cron jobs and `su` would stop", hint="take that out")
            if self.name == state.agent.login:
                self._refuse_shutting_out(state, account)
            edits = self._edits(state, found)
            summary = f"account {self.name}: {'; '.join(edit.text for edit in edits)}"
        if not edits:
            return None
        self._require_shell_and_groups(state)
        return change_of("~" if account else "+", summary, edits)

    def predict(self, state: State, change: Change) -> None:
        if change.kind == "+":
            state.new_accounts.add(self.name)
            state.new_groups.add(self.group or self.name)
        if change.kind == "+" or {"--move-home", "mkhomedir_helper"}.intersection(change.actions):
            state.unseen_folders.add(self.new_home)

    def returned(self, state: State) -> Mapping[str, Any]:
        account = state.value(self._user_read)["account"] or {}
        values = {key: account.get(key) for key in ("uid", "comment", "home", "shell")}
        values.update(name=self.name, state="present", group=account.get("gid"))
        values.update(append=self.append, move_home=self.move_home, system=self.system, create_home=self._makes_home)
        if self.groups is not None:
            values["groups"] = ",".join(self.groups)
        return values


TASK = User
