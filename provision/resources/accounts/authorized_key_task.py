"""The `authorized_key` task."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from provision.downloads.session import Session
from provision.model.change import Change
from provision.model.errors import HostError
from provision.model.ssh_keys import has_whole_key, key_in, key_lines, options_in
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.files.copy_task import NewFolder
from provision.resources.files.edited_file import EditedFile, split_lines, with_lines_inserted
from provision.resources.state import State


@dataclass(frozen=True, kw_only=True)
class _KeysFile(EditedFile):
    lines: tuple[str, ...]
    state: str

    def if_missing(self) -> str:
        return "skip" if self.state == "absent" else "create"

    def edit(self, text: str) -> str:
        listed = {key_in(line): line for line in self.lines}
        edited = []
        for line in split_lines(text):
            wanted = listed.get(key_in(line))
            if wanted is None or (self.state == "present" and options_in(wanted) == options_in(line)):
                edited.append(line)
            elif self.state == "present":
                edited.append(f"{wanted}\n")
        if self.state == "absent":
            return "".join(edited)
        present = {key_in(line) for line in edited}
        new = [f"{line}\n" for key, line in listed.items() if key not in present]
        return "".join(with_lines_inserted(edited, len(edited), new))

    def change(self, state: State) -> Change | None:
        old = state.file(self.file_read)
        if self.account == state.agent.login and not self.edit(old.text).startswith(old.text):
            # Which of them this run has logged in with cannot be told from here.
            message = f"this would take away or restrict a key of {self.account}, the account that provision logs in as"
            raise HostError(message, hint="log in as another account that may use sudo, with `ansible_user`")
        return EditedFile.change(self if old.exists else replace(self, mode="0600"), state)

    def apply(self, session: Session, state: State, change: Change) -> None:
        EditedFile.apply(replace(self, mode="0600") if change.kind == "+" else self, session, state, change)


@dataclass(frozen=True, kw_only=True)
class AuthorizedKey(Resource):
    """Adds public keys to an account's ~/.ssh/authorized_keys, or removes them. Its other keys stay."""

    ansible_names = ("ansible.posix.authorized_key",)
    user: str = arg("name", "The account")
    key: str = arg("text", "The keys, one on each line, as ssh-keygen writes them in a .pub file")
    state: str = arg("name", "Whether they should be there", "present", choices=("present", "absent"))

    def expand(self) -> Iterable[Resource]:
        lines = tuple(key_lines(self.key))
        if not all(map(has_whole_key, lines)):
            raise self.origin.error("`key` is not a whole public key", "give the line in its .pub file")
        if not lines:
            return []
        # The account itself writes the file, since a network home may be closed to root.
        origin = replace(self.origin, account=self.user)
        file = _KeysFile(origin=origin, path="~/.ssh/authorized_keys", lines=lines, state=self.state)
        if self.state == "absent":
            return [file]
        return [NewFolder(origin=origin, path="~/.ssh", state="directory", mode="0700"), file]


TASK = AuthorizedKey
