"""The `authorized_key` task."""

import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from provision import remote
from provision.downloads.session import Session
from provision.downloads.staging import read_page
from provision.facts.files import FileInfo
from provision.model.change import Change
from provision.model.errors import HostError
from provision.model.ssh_keys import has_whole_key, key_in, key_lines, options_in, with_options_and_comment
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.file_edits import read_file
from provision.resources.files.copy_task import NewFolder
from provision.resources.files.edited_file import EditedFile, split_lines, with_lines_inserted
from provision.resources.state import NotYet, State
from provision.transport.calls import Call

_USUAL_PATH = "~/.ssh/authorized_keys"


def _ways_in(text: str) -> set[tuple[str | None, str]]:
    return {(key_in(line), options_in(line)) for line in key_lines(text) if key_in(line)}


def _main_group(state: State, user: str, read: Call[Any]) -> str:
    account = state.value(read)
    if account is None and user not in state.new_accounts:
        raise NotYet(f"there is no account `{user}`", hint="make it with a `user` task first")
    return str(account["group"]) if account else user


@dataclass(frozen=True, kw_only=True)
class _KeysFile(EditedFile):
    task: "AuthorizedKey"
    lines: tuple[str, ...] | None  # None until they have been fetched

    def if_missing(self) -> str:
        return "skip" if self.task.state == "absent" or self.lines == () else "create"

    def source_urls(self) -> list[str]:
        return [self.task.key] if self.task.key.startswith("https://") else []

    @property
    def _account_read(self) -> Call[Any]:
        return Call(remote.probes.account, name=self.task.user)

    def reads(self) -> list[Call[Any]]:
        return [*super().reads(), self._account_read] if self.task.path else super().reads()

    def _edited_line(self, line: str, wanted: str | None) -> str:
        """Return what becomes of a line of the file. `wanted` is the task's line for the same key, if any."""
        if self.task.state == "absent":
            return "" if wanted else line
        if wanted is None:
            return "" if self.task.exclusive and key_in(line) else line
        has_wanted_comment = self.task.comment is None or line.strip() == wanted
        return line if options_in(wanted) == options_in(line) and has_wanted_comment else f"{wanted}\n"

    def edit(self, text: str) -> str:
        listed = {key_in(line): line for line in self.lines or ()}
        edited = [self._edited_line(line, listed.get(key_in(line))) for line in split_lines(text)]
        edited = [line for line in edited if line]
        if self.task.state == "absent":
            return "".join(edited)
        present = {key_in(line) for line in edited}
        new = [f"{line}\n" for key, line in listed.items() if key not in present]
        return "".join(with_lines_inserted(edited, len(edited), new))

    def _with_attributes(self, state: State) -> "_KeysFile":
        """A new file is private to its account. One that is there keeps its owner and mode."""
        if state.file(self.file_read).exists or self.if_missing() == "skip":
            return self
        if not self.task.path:
            return replace(self, mode="0600")
        group = _main_group(state, self.task.user, self._account_read)
        return replace(self, mode="0600", owner=self.task.user, group=group)

    def change(self, state: State) -> Change | None:
        if self.lines is None:
            return Change("~", f"the keys at {self.task.key}", actions=("keys", self.task.key))
        old = state.file(self.file_read)
        user = self.task.user
        if user == state.agent.login and not _ways_in(old.text) <= _ways_in(self.edit(old.text)):
            # Which of them this run has logged in with cannot be told from here.
            message = f"this would take away or restrict a key of {user}, the account that provision logs in as"
            raise HostError(message, hint="log in as another account that may use sudo, with `ansible_user`")
        return EditedFile.change(self._with_attributes(state), state)

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        if self.lines is not None:
            return change
        source = self.task.key
        as_task = session.as_account(self.task.account)
        if source.startswith("file://"):
            found = FileInfo.of(as_task.ask(read_file(source.removeprefix("file://"))))
            if found.content is None:
                raise NotYet(f"{found.path} does not exist on the host")
            text = found.printable_text
        else:
            text = read_page(as_task, source)
        lines = self.task.wanted_lines(text)
        if lines is None:
            raise HostError(f"{source} is not a list of public keys", hint="a proxy or a login page may be in the way")
        return replace(self, lines=lines).change(state)

    def apply(self, session: Session, state: State, change: Change) -> None:
        EditedFile.apply(self._with_attributes(state), session, state, change)

    def remaining(self, session: Session, state: State) -> Change | None:
        return None if self.lines is None else self.change(state)

    def returned(self, state: State) -> Mapping[str, Any]:
        names = ("user", "key", "state", "path", "exclusive", "manage_dir", "key_options", "comment")
        return {"keyfile": state.file(self.file_read).path, **{name: getattr(self.task, name) for name in names}}


@dataclass(frozen=True, kw_only=True)
class _KeysFolder(NewFolder):
    """The folder of a file that `path` names. If it is new, it becomes the account's."""

    @property
    def _account_read(self) -> Call[Any]:
        return Call(remote.probes.account, name=str(self.owner))

    def reads(self) -> list[Call[Any]]:
        return [*super().reads(), self._account_read]

    def apply(self, session: Session, state: State, change: Change) -> None:
        # Folders above it may serve other accounts too.
        session.call(remote.files.make_directory, path=posixpath.dirname(self.path))
        group = _main_group(state, str(self.owner), self._account_read)
        NewFolder.apply(replace(self, group=group), session, state, change)


@dataclass(frozen=True, kw_only=True)
class AuthorizedKey(Resource):
    """Adds public keys to an account's ~/.ssh/authorized_keys, or removes them. It never takes away the login's."""

    ansible_names = ("ansible.posix.authorized_key",)
    user: str = arg("name", "The account")
    key: str = arg("text", "The keys, one on each line as in a .pub file; or an https:// or file:// address of them")
    state: str = arg("name", "Whether they should be there", "present", choices=("present", "absent"))
    # Ansible's name for this hides a method of the base class, which this task does not use.
    exclusive: bool = arg("bool", "Remove all other keys", False)  # type: ignore[assignment]
    key_options: str | None = arg("text", 'What to write before each key, such as `from="10.0.0.1"`', None)
    comment: str | None = arg("text", "What to write after each key, in place of its own comment", None)
    path: str | None = arg("path", "Another file to keep them in", None)
    manage_dir: bool = arg("bool", "If the file's folder is missing, make it the account's and private", True)
    follow: bool = arg("bool", "Has no effect: a link is always followed, and stays a link", False)
    validate_certs: bool = arg("bool", "Has no effect: certificates are always checked", True)

    def wanted_lines(self, text: str) -> tuple[str, ...] | None:
        """Return the lines for the file, or None if the text has one that is not a whole key."""
        lines = key_lines(text)
        if not all(map(has_whole_key, lines)):
            return None
        return tuple(with_options_and_comment(line, self.key_options, self.comment) for line in lines)

    def expand(self) -> Iterable[Resource]:
        if "\n" in (self.key_options or "").strip() or "\n" in (self.comment or "").strip():
            raise self.origin.error("`key_options` and `comment` must each be one line", "remove the line break")
        task = replace(self, key=self.key.strip())
        if task.key.startswith("http://"):
            raise self.origin.error("anyone on the way could add a key of their own", "use an https:// address")
        lines = None
        if not task.key.startswith(("https://", "file://")):
            lines = self.wanted_lines(task.key)
            if lines is None:
                raise self.origin.error("`key` is not a whole public key", "give the line in its .pub file")
            if not lines and not self.exclusive:
                return []

        # The account itself writes the usual file, since a network home may be closed to root.
        origin = self.origin if self.path else replace(self.origin, account=self.user)
        path = self.path or _USUAL_PATH
        file = _KeysFile(origin=origin, path=path, task=task, lines=lines)
        if file.if_missing() == "skip" or not self.manage_dir:
            return [file]
        folder: dict[str, Any] = {"path": posixpath.dirname(path), "state": "directory", "mode": "0700"}
        if self.path:
            return [_KeysFolder(origin=origin, owner=self.user, **folder), file]
        return [NewFolder(origin=origin, **folder), file]


TASK = AuthorizedKey
