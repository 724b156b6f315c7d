"""The steps of the `user` task besides the account itself: its password, its SSH key, and its removal."""

import hashlib
import posixpath
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from provision import remote
from provision.downloads.session import Session
from provision.model.change import Change
from provision.model.errors import HostError
from provision.resources.accounts.edits import Edit, EditsAccounts, change_of, shutting_out
from provision.resources.base import Footprint, Resource, Reversal
from provision.resources.state import State
from provision.transport.calls import Call


def setting_password(name: str, password: str, is_locked: bool) -> Edit:
    entry = f"!{password.lstrip('!')}" if is_locked else password
    return Edit("a new password", ["chpasswd", "--encrypted"], stdin=f"{name}:{entry}\n")


# useradd gives a new account the id that a removed one had. Its files must then not go back under that id.
_MOVE_BACK = """
name=$0 uid=$1 place=$2 home=$3
holder=$(getent passwd "$uid" | cut -d: -f1)
if [ -n "$holder" ] && [ "$holder" != "$name" ]; then chown -h 0:0 "$place" || exit; fi
exec mv -T "$place" "$home"
"""
_MAKE_AGAIN = """
set -e
name=$0 uid=$1 gid=$2 group=$3 home=$4
shift 4
# userdel takes the account's own group with it.
getent group "$group" >/dev/null || groupadd --gid "$gid" "$group" || groupadd "$group"
if getent passwd "$uid" >/dev/null; then useradd "$@"; else useradd --uid "$uid" "$@"; fi
if [ -d "$home" ] && [ "$(id -u "$name"):$(id -g "$name")" != "$uid:$gid" ]; then
    chown -R -h --from="$uid" "$name" "$home"
    chown -R -h --from=":$gid" ":$group" "$home"
    chown "$name:$group" "$home"
fi
"""


@dataclass(frozen=True, kw_only=True)
class _PartOfUser(Resource):
    """A task's result is that of its last step, so each step returns the account's details too."""

    name: str
    account_read: Call[Any]
    account_values: Callable[[State], Mapping[str, Any]] = field(compare=False, repr=False)

    @property
    def subject(self) -> str:
        return self.name

    def returned(self, state: State) -> Mapping[str, Any]:
        return self.account_values(state)

    def predict(self, state: State, change: Change) -> None:
        """No later step depends on it."""


@dataclass(frozen=True, kw_only=True)
class Password(_PartOfUser, EditsAccounts):
    """The password of an account that is there already. The old hash is never read, so it cannot be put back."""

    password: str | None = field(repr=False)
    is_locked: bool | None

    @property
    def _status_read(self) -> Call[Any]:
        digest = hashlib.sha256((self.password or "").lstrip("!").encode()).hexdigest()
        return Call(remote.accounts.password_status, name=self.name, digest=digest)

    def reads(self) -> list[Call[Any]]:
        return [self.account_read, self._status_read]

    def _edit(self, status: dict[str, bool]) -> Edit | None:
        if self.password is not None and not status["is_same"]:
            return setting_password(self.name, self.password, bool(self.is_locked))
        if self.is_locked is None or self.is_locked == status["is_locked"]:
            return None
        if status["is_empty"] and not self.is_locked:
            return None  # unlocking it would let anybody in
        is_locked = ["sh", "-c", 'getent shadow "$0" | grep -q "^[^:]*:!"', self.name]
        lock, unlock = ["usermod", "--lock", self.name], ["usermod", "--unlock", self.name]
        if not self.is_locked:
            return Edit("its password is unlocked", unlock, Reversal(f"lock {self.name}'s password", lock, is_locked))
        if status["is_empty"]:
            return Edit("its password is locked", lock)
        is_unlocked = ["sh", "-c", '! "$@"', "sh", *is_locked]
        return Edit("its password is locked", lock, Reversal(f"unlock {self.name}'s password", unlock, is_unlocked))

    def change(self, state: State) -> Change | None:
        account = state.value(self.account_read)["account"]
        if account is None:
            return None  # the step that makes the account gives it its password
        edit = self._edit(state.value(self._status_read))
        if edit is None:
            return None
        ends_password = self.is_locked or (self.password or "").startswith(("!", "*"))
        if self.name == state.agent.login and ends_password and account["has_password"]:
            raise shutting_out(self.name)  # it may be what ssh or sudo asks for
        return change_of("~", f"account {self.name}: {edit.text}", [edit])

    def footprint(self, change: Change) -> Footprint | None:
        footprint = super().footprint(change)
        return footprint if footprint and footprint.reversals else None


@dataclass(frozen=True, kw_only=True)
class SshKey(_PartOfUser):
    """An account's own key pair, which is made as that account. One that is there is never replaced."""

    path: str
    options: tuple[str, ...]  # for ssh-keygen
    comment: str | None
    passphrase: str | None = field(repr=False)

    @property
    def _private_read(self) -> Call[Any]:
        return Call(remote.files.describe, path=self.path).as_account(self.account)

    @property
    def _public_read(self) -> Call[Any]:
        return Call(remote.files.describe, path=f"{self.path}.pub", content=1 << 16).as_account(self.account)

    def reads(self) -> list[Call[Any]]:
        return [self.account_read, self._private_read, self._public_read]

    def change(self, state: State) -> Change | None:
        private = state.file(self._private_read)
        if private.exists or state.file(self._public_read).exists:
            return None
        return Change("+", f"{private.path}: a new SSH key", private.path, actions=("ssh-keygen", *self.options))

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint(paths=(str(change.path), f"{change.path}.pub"))

    def predict(self, state: State, change: Change) -> None:
        state.packages_will_change = True  # it makes files whose contents are not known, as a package does

    def apply(self, session: Session, state: State, change: Change) -> None:
        path = str(change.path)
        comment = self.comment
        if comment is None:
            comment = f"ansible-generated on {session.call(remote.probes.machine)['name']}"
        session.call(remote.files.make_directory, path=posixpath.dirname(path), mode=0o700)
        argv = ["ssh-keygen", "-q", *self.options, "-C", comment, "-f", path]
        if self.passphrase:  # with no terminal it asks on its input, twice
            session.run_job(argv, {"SSH_ASKPASS_REQUIRE": "never"}, stdin=f"{self.passphrase}\n" * 2)
        else:
            session.run_job([*argv, "-N", ""])

    def returned(self, state: State) -> Mapping[str, Any]:
        public = state.file(self._public_read)
        fingerprint = Call(remote.commands.run, argv=["ssh-keygen", "-l", "-f", public.path]).as_account(self.account)
        return {
            **super().returned(state),
            "ssh_key_file": state.file(self._private_read).path,
            "ssh_public_key": public.text.strip(),
            "ssh_fingerprint": state.agent.ask(fingerprint)["stdout"].strip(),
        }


@dataclass(frozen=True, kw_only=True)
class NoUser(EditsAccounts):
    """Removes an account. Its home is people's work, so `remove` only moves it to where root alone can read it."""

    name: str
    remove: bool
    force: bool

    @property
    def subject(self) -> str:
        return self.name

    @property
    def _removal_read(self) -> Call[Any]:
        return Call(remote.accounts.removal, name=self.name)

    def reads(self) -> list[Call[Any]]:
        return [self._removal_read]

    def _making_again(self, account: dict[str, Any], owns_home: bool) -> Reversal:
        ids = [str(account["uid"]), str(account["gid"])]
        argv = ["sh", "-c", _MAKE_AGAIN, self.name, *ids, account["group"], account["home"] if owns_home else ""]
        argv += ["--no-create-home", "--gid", account["group"], "--groups", ",".join(account["groups"])]
        argv += ["--home-dir", account["home"], "--shell", account["shell"], "--comment", account["comment"]]
        argv += ["--expiredate", account["expires"], self.name]
        summary = (
            f"make {self.name}'s account again, without a password, and with a new id if another has taken its own"
        )
        return Reversal(summary, argv, ["getent", "passwd", self.name])

    def _moving_home(self, account: dict[str, Any], place: str) -> Edit:
        home = account["home"]
        script = 'mkdir -p -m 700 "$(dirname "$1")" && mv -T "$0" "$1"'
        # It goes back first, so that nothing else can make a folder in its place.
        moving_back = ["sh", "-c", _MOVE_BACK, self.name, str(account["uid"]), place, home]
        back = Reversal(f"move {home} back", moving_back, ["test", "!", "-e", place], comes_first=True)
        return Edit(f"{home} is moved to {place}", ["sh", "-c", script, home, place], back)

    def change(self, state: State) -> Change | None:
        found = state.value(self._removal_read)
        if found is None:
            return None
        account = found["account"]
        if self.name == state.agent.login:
            raise shutting_out(self.name)
        if account["uid"] == 0:
            raise HostError(f"{self.name} has root's id, and is never removed", hint="take that task out")

        if self.remove and found["why_home_stays"]:
            message = f"{account['home']} cannot be removed with {self.name}, since {found['why_home_stays']}"
            raise HostError(message, hint="take out `remove`, and deal with the folder yourself")
        userdel = ["userdel", *(["--force"] if self.force else []), self.name]
        edits = [Edit("is removed", userdel, self._making_again(account, owns_home=not found["why_home_stays"]))]
        if self.remove and found["place_for_home"]:
            edits.append(self._moving_home(account, found["place_for_home"]))
        summary = "; ".join(edit.text for edit in edits)
        return change_of("-", f"account {self.name} {summary}", edits)

    def returned(self, state: State) -> Mapping[str, Any]:
        return {"name": self.name, "state": "absent", "force": self.force, "remove": self.remove}
