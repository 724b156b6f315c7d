"""The `cron` task."""

import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from provision import remote
from provision.downloads.session import Session
from provision.facts.files import FileInfo
from provision.model.change import Change
from provision.model.errors import HostError
from provision.remote.commands import STATUS_NOT_FOUND
from provision.remote.wire import encode
from provision.resources.arguments import arg
from provision.resources.base import Footprint, Resource
from provision.resources.files.edited_file import EditedFile, split_lines
from provision.resources.files.file_task import File
from provision.resources.files.registered import backup_values
from provision.resources.files.tempfile_task import random_name
from provision.resources.state import NotYet, State
from provision.transport.calls import Call

# The comment above a job. It is Ansible's, so that each tool finds the jobs that the other has written.
_LABEL = "#Ansible: "
_SPOOL = "/var/spool/cron/crontabs"
_SPECIAL_TIMES = ("annually", "daily", "hourly", "monthly", "reboot", "weekly", "yearly")


def _lines_of(text: str) -> list[str]:
    return [line.removesuffix("\n") for line in split_lines(text)]


def _names_in(text: str) -> dict[str, list[str]]:
    jobs = []
    variables = []
    for line in _lines_of(text):
        name, equals_sign, _ = line.partition("=")
        if line.startswith(_LABEL):
            jobs.append(line.removeprefix(_LABEL))
        elif equals_sign and name.split() == [name]:
            variables.append(name)
    return {"jobs": jobs, "envs": variables}


@dataclass(frozen=True, kw_only=True)
class Cron(Resource):
    """Sets or removes a job or a variable in a crontab. Without root, a crontab cannot be rolled back."""

    is_in_ansible: ClassVar[bool] = True
    name: str = arg("text", "The job's name, by which it is found again, or the variable's")
    job: str | None = arg("text", "The command, or the variable's value", None, aliases=("value",))
    state: str = arg("name", "Whether it should be there", "present", choices=("present", "absent"))
    user: str | None = arg("name", "Whose job it is. By default, the task's account's", None)
    cron_file: str | None = arg("name", "A file in /etc/cron.d, or a path, to use in place of the crontab", None)
    minute: str = arg("text", "The minutes at which it runs", "*")
    hour: str = arg("text", "The hours", "*")
    day: str = arg("text", "The days of the month", "*", aliases=("dom",))
    month: str = arg("text", "The months", "*")
    weekday: str = arg("text", "The days of the week", "*", aliases=("dow",))
    special_time: str | None = arg("name", "When it runs, in place of those five", None, choices=_SPECIAL_TIMES)
    disabled: bool = arg("bool", "Write the job as a comment", False)
    env: bool = arg("bool", "This is a variable, and not a job", False)
    insertafter: str | None = arg("name", "The variable that a new one goes after. By default it goes first", None)
    insertbefore: str | None = arg("name", "The variable that a new one goes before", None)
    backup: bool = arg("bool", "Keep a copy of the old file, or of the old crontab in /tmp", False)

    @property
    def _times(self) -> list[str]:
        return [self.minute, self.hour, self.day, self.month, self.weekday]

    def _check_entry(self) -> None:
        if self.job is None:
            raise self.origin.error("the task needs `job`", "add it")
        if self.cron_file and not self.user:
            raise self.origin.error("`cron_file` needs `user`", "add it")
        if self.special_time and set(self._times) != {"*"}:
            raise self.origin.error("`special_time` does not go with `minute`, `hour` and the like", "remove one")
        if (self.insertafter or self.insertbefore) and not self.env:
            raise self.origin.error("`insertafter` and `insertbefore` are for variables", "set `env: true`")
        if "\n" in self._entry:
            raise self.origin.error("a crontab's entry must be one line", "write `job` with `>-`, or call a script")

    def expand(self) -> Iterable[Resource]:
        self.exclusive("insertafter", "insertbefore")
        if "\n" in self.name or not self.name or (self.env and " " in self.name):
            raise self.origin.error(f"`name` cannot be `{self.name}`", "use one line, and one word for a variable")
        if self.state == "present":
            self._check_entry()
        if not self.cron_file:
            return [_AccountsCrontab(origin=self.origin, task=self, user=self.user or self.account)]

        path = self.origin.expanded(self.cron_file)
        if not path.startswith("~"):
            path = posixpath.join("/etc/cron.d", path)
        if posixpath.normpath(path) == "/etc/crontab":
            raise self.origin.error("/etc/crontab belongs to the system", "name a file in /etc/cron.d")
        return [_CronFile(origin=self.origin, task=self, path=path, backup=self.backup)]

    @property
    def _entry(self) -> str:
        if self.env:
            return f'{self.name}="{self.job}"'
        words = [f"@{self.special_time}"] if self.special_time else self._times
        if self.cron_file:
            words.append(str(self.user))
        entry = " ".join([*words, str(self.job).strip("\r\n")])
        return f"#{entry}" if self.disabled else entry

    def _place_of_new_variable(self, lines: list[str]) -> int:
        neighbour = self.insertafter or self.insertbefore
        if not neighbour:
            return 0
        for index, line in enumerate(lines):
            if line.startswith(f"{neighbour}="):
                return index + 1 if self.insertafter else index
        raise NotYet(f"the crontab has no variable `{neighbour}`", hint="set that one first")

    def _with_variable_set(self, lines: list[str]) -> list[str]:
        prefix = f"{self.name}="
        if self.state == "absent":
            return [line for line in lines if not line.startswith(prefix)]
        if any(line.startswith(prefix) for line in lines):
            return [self._entry if line.startswith(prefix) else line for line in lines]
        position = self._place_of_new_variable(lines)
        return [*lines[:position], self._entry, *lines[position:]]

    def _with_job_set(self, lines: list[str]) -> list[str]:
        label = _LABEL + self.name
        wanted = [label, self._entry] if self.state == "present" else []
        if label in lines:
            edited = []
            remaining = iter(lines)
            for line in remaining:
                if line == label:
                    next(remaining, None)  # the job as it was
                    edited += wanted
                else:
                    edited.append(line)
            return edited

        # The same job with no name is given this one, so that it does not run twice.
        for index, line in enumerate(lines):
            has_name = index > 0 and lines[index - 1].startswith(_LABEL)
            if wanted and line == self._entry and not has_name:
                return [*lines[:index], label, *lines[index:]]
        return lines + wanted

    def edited(self, text: str) -> str:
        """Return the text that the crontab should have, given the text that it has."""
        lines = _lines_of(text)
        edited = self._with_variable_set(lines) if self.env else self._with_job_set(lines)
        if edited == lines and (text.endswith("\n") or not text):  # cron ignores a last line that has no end
            return text
        joined = "\n".join(edited).rstrip("\r\n")
        return joined + "\n" if joined else ""


@dataclass(frozen=True, kw_only=True)
class _CronFile(EditedFile):
    """A file such as those in /etc/cron.d. It is removed with its last job."""

    task: Cron

    def if_missing(self) -> str:
        return "create" if self.task.state == "present" else "skip"

    def edit(self, text: str) -> str:
        return self.task.edited(text)

    @property
    def _removal(self) -> File:
        return File(origin=self.origin, path=self.path, state="absent")

    def reads(self) -> list[Call[Any]]:
        return [self.file_read, *self._removal.reads()]

    def change(self, state: State) -> Change | None:
        change = super().change(state)
        if change and change.after is not None and not change.after.strip() and not self.task.env:
            return self._removal.change(state)
        return change

    def predict(self, state: State, change: Change) -> None:
        if change.kind == "-":
            self._removal.predict(state, change)
        else:
            super().predict(state, change)

    def apply(self, session: Session, state: State, change: Change) -> None:
        if change.kind == "-":
            self._removal.apply(session, state, change)
        else:
            super().apply(session, state, change)

    def returned(self, state: State) -> Mapping[str, Any]:
        info = state.file(self.file_read)
        return {**_names_in(info.printable_text), **backup_values(state, info), "cron_file": self.task.cron_file}


@dataclass(frozen=True, kw_only=True)
class _AccountsCrontab(Resource):
    """An account's crontab. It is read and written through `crontab`, which checks it and tells cron."""

    predicts_exactly: ClassVar[bool] = True
    task: Cron
    user: str

    @property
    def subject(self) -> str:
        return f"{self.user}'s crontab"

    @property
    def _path(self) -> str:
        return f"{_SPOOL}/{self.user}"

    @property
    def _command(self) -> list[str]:
        return ["crontab"] if self.user == self.account else ["crontab", "-u", self.user]

    @property
    def _listing_read(self) -> Call[Any]:
        return Call(remote.commands.run, argv=[*self._command, "-l"]).as_account(self.account)

    def reads(self) -> list[Call[Any]]:
        return [self._listing_read]

    def _text(self, state: State) -> str:
        if predicted := state.files.get(self._path):
            return predicted.text
        answer = state.value(self._listing_read)
        if answer["status"] == STATUS_NOT_FOUND:
            raise NotYet("the host has no `crontab`", hint="install the package cron with an earlier task")
        if answer["status"] and (self.user in state.new_accounts or "no crontab for" in answer["stderr"]):
            return ""
        if answer["status"]:
            raise NotYet(f"cannot read {self.subject}", answer["stderr"].splitlines())
        if "\ufffd" in answer["stdout"]:  # writing it back would spoil those bytes
            raise HostError(f"{self.subject} is not UTF-8", hint="correct it with `crontab -e`, or use `cron_file`")
        return str(answer["stdout"])

    def change(self, state: State) -> Change | None:
        before = self._text(state)
        after = self.task.edited(before)
        if after == before:
            return None
        # A crontab is private, so the plan shows only the lines that change.
        old, new = _lines_of(before), _lines_of(after)
        details = [f"- {line}" for line in old if line not in new and not line.startswith(_LABEL)]
        details += [f"+ {line}" for line in new if line not in old and not line.startswith(_LABEL)]
        summary = f"{self.subject}: {self.task.name}"
        return Change("~", summary, details=tuple(details), actions=("crontab", self.user, *details), work=after)

    def predict(self, state: State, change: Change) -> None:
        state.will_exist(FileInfo(self._path).holding(change.work_as(str).encode()))

    def footprint(self, change: Change) -> Footprint | None:
        # cron notices a file that is put back there, but only root may do that.
        return Footprint(paths=(self._path,)) if self.account == "root" else None

    def apply(self, session: Session, state: State, change: Change) -> None:
        if self.task.backup:
            backup = random_name("/tmp/crontab")
            content = encode(self._text(state).encode())
            session.call(remote.files.write, path=backup, content=content, expect="absent", attributes={"mode": 0o600})
            state.backups[self._path] = backup
        session.run_job([*self._command, "-"], stdin=change.work_as(str))

    def returned(self, state: State) -> Mapping[str, Any]:
        return {**_names_in(self._text(state)), **backup_values(state, FileInfo(self._path))}


TASK = Cron
