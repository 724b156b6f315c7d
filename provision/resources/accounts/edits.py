"""The commands that change an account, each with the one that undoes it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from provision.downloads.session import Session
from provision.model.change import Change
from provision.model.errors import HostError
from provision.resources.base import Footprint, Resource, Reversal
from provision.resources.state import State

GROUPS_FOR_SUDO = ("sudo", "admin", "wheel")


class Edit(NamedTuple):
    text: str
    argv: list[str]
    reversal: Reversal | None = None
    stdin: str = ""  # for a password, which must be on no command line


@dataclass(frozen=True)
class _Edits:
    edits: tuple[Edit, ...]


def change_of(kind: Literal["+", "~", "-"], summary: str, edits: Sequence[Edit]) -> Change:
    actions = tuple(word for edit in edits for word in edit.argv)
    return Change(kind, summary, actions=actions, work=_Edits(tuple(edits)))


def has_field(database: str, name: str, number: int, value: str) -> list[str]:
    """Return a command that succeeds if an account's entry in `passwd` or `shadow` has this value.

    It also succeeds if the account is gone, as when a rollback has purged the package that made it.
    """
    test = 'entry=$(getent "$0" "$1") || exit 0; test "$(printf %s "$entry" | cut -d: -f"$2")" = "$3"'
    return ["sh", "-c", test, database, name, str(number), value]


def shutting_out(login: str) -> HostError:
    message = f"this would shut out {login}, the account that provision logs in as"
    return HostError(message, hint="log in as another account that may use sudo, with `ansible_user`")


@dataclass(frozen=True, kw_only=True)
class EditsAccounts(Resource):
    """A task whose change comes from `change_of`."""

    def footprint(self, change: Change) -> Footprint | None:
        edits = change.work_as(_Edits).edits if change.work else ()
        return Footprint(reversals=tuple(edit.reversal for edit in edits if edit.reversal))

    def apply(self, session: Session, state: State, change: Change) -> None:
        for edit in change.work_as(_Edits).edits:
            session.run_job(edit.argv, stdin=edit.stdin)
