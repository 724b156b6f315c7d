"""What the `command` and `shell` tasks share."""

import glob
import posixpath
import shlex
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any, ClassVar

from provision import remote
from provision.downloads.session import Session
from provision.model.change import Change, CommandOutput
from provision.remote.commands import STATUS_TIMED_OUT
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.state import State
from provision.transport.calls import Call
from provision.transport.session import CommandFailed


@dataclass(frozen=True, kw_only=True)
class Runs(Resource):
    """A task that runs a command. These are the only tasks whose result has a status and output."""

    free_form: ClassVar[bool] = True
    chdir: str | None = arg("any_path", "The folder to run in. By default, the one that the login starts in", None)
    creates: str | None = arg("text", "Do nothing if this path or pattern exists", None)
    removes: str | None = arg("text", "Do nothing unless this path or pattern exists", None)
    time_limit: int = 0  # in seconds, from the task's `timeout` or `async`

    @property
    def _limited_words(self) -> list[str]:
        if not self.time_limit:
            return self.words
        return ["timeout", "--kill-after=10", str(self.time_limit), *self.words]

    @property
    def words(self) -> list[str]:
        """The program and its arguments."""
        raise NotImplementedError

    @property
    def script(self) -> str | None:
        """A script that the program gets as a file."""
        return None

    @property
    def expands(self) -> bool:
        """Whether `~` and `$NAME` in the words are filled in."""
        return False

    @property
    def _command(self) -> str | list[str]:
        return self.words if self.script is None else self.script

    @property
    def input(self) -> str:
        return ""

    @property
    def shown_text(self) -> str:
        return shlex.join(self.words) if self.script is None else self.script

    def _find(self, pattern: str) -> Call[Any]:
        pattern = self.origin.expanded(pattern)
        if not pattern.startswith(("/", "~")):
            pattern = posixpath.join(glob.escape(self.chdir or self.origin.expanded("$PWD")), pattern)
        return Call(remote.files.find, patterns=[pattern]).as_account(self.account)

    def _exists(self, state: State, pattern: str) -> bool:
        read = self._find(pattern)
        for path, predicted in state.files.items():
            if predicted.exists and fnmatchcase(path, read.args["patterns"][0]):
                return True
        return bool(state.matches(read))

    def _why_not_to_run(self, state: State) -> str | None:
        if self.creates and self._exists(state, self.creates):
            return f"{self.creates} exists"
        if self.removes and not self._exists(state, self.removes):
            return f"{self.removes} does not exist"
        return None

    def _running(self, verb: str) -> Change:
        lines = self.shown_text.strip().splitlines() or [""]
        summary = f"{verb} {lines[0]}"
        if len(lines) > 1:
            summary += " ..."
        actions = ("run", *self.words, self.script or "", self.chdir or "", self.input)
        return Change("~", summary, details=tuple(lines[1:]), actions=actions)

    def reads(self) -> list[Call[Any]]:
        return [self._find(pattern) for pattern in (self.creates, self.removes) if pattern]

    def change(self, state: State) -> Change | None:
        if self._why_not_to_run(state):
            return None
        return replace(self._running("run"), provisional=state.uncertain)

    def possible_change(self) -> Change | None:
        return replace(self._running("may run"), may_run=True, provisional=True)

    def apply(self, session: Session, state: State, change: Change) -> None:
        output = self.run(session, returns_output=False)
        if output.status:
            raise self.failure(output)

    def remaining(self, session: Session, state: State) -> Change | None:
        return None  # its exit status is all that a command promises

    def run(self, session: Session, returns_output: bool) -> CommandOutput:
        """Run the command as a change. Whether its status means failure is for the task's keywords to say."""
        folder = None
        if self.chdir:
            folder = session.call(remote.files.describe, path=self.chdir)["path"]
        return session.try_job(
            self._limited_words,
            cwd=folder,
            stdin=self.input,
            expand=self.expands,
            script=self.script,
            returns_output=returns_output,
            like_login=True,
        )

    def failure(self, output: CommandOutput) -> CommandFailed:
        lines = output.last_lines
        if self.time_limit and output.status == STATUS_TIMED_OUT:
            lines = (*lines, f"it was stopped after its limit of {self.time_limit} s")
        return CommandFailed(posixpath.basename(self.words[0]), output.status, lines)

    def output_if_not_run(self, state: State) -> CommandOutput:
        """Return what Ansible gives for a command that `creates` or `removes` has stopped."""
        return CommandOutput(self._command, 0, f"skipped, since {self._why_not_to_run(state)}")

    def probe_call(self, session: Session) -> Call[Any]:
        """Return the call that runs the command as a probe, which can share a round trip with other reads."""
        call = Call(
            remote.task_commands.run_probe,
            argv=self._limited_words,
            env=dict(session.environment),
            cwd=self.chdir,
            stdin=self.input,
            expand=self.expands,
            script=self.script,
            usual_cwd=session.agent.working_folder,
        )
        return call.as_account(self.account)

    def probe_output(self, session: Session, state: State) -> CommandOutput:
        """Run the command as a probe, unless the state has its answer already."""
        call = self.probe_call(session)
        state.load([call])
        answer = session.logged(call, state.value(call))
        last_lines = tuple((answer["stdout"] + answer["stderr"]).splitlines()[-200:])
        return CommandOutput(self._command, answer["status"], answer["stdout"], answer["stderr"], last_lines)


@dataclass(frozen=True, kw_only=True)
class RunsWithInput(Runs):
    stdin: str | None = arg("text", "The command's input", None)
    stdin_add_newline: bool = arg("bool", "End `stdin` with a newline", True)
    strip_empty_ends: bool = arg("bool", "Drop the newlines at the end of the result's `stdout` and `stderr`", True)
    warn: bool = arg("bool", "It has no effect. Old roles use it to silence Ansible's advice", False)

    @property
    def input(self) -> str:
        if self.stdin is None:
            return ""
        return self.stdin + "\n" if self.stdin_add_newline else self.stdin

    def run(self, session: Session, returns_output: bool) -> CommandOutput:
        return replace(super().run(session, returns_output), keeps_line_ends=not self.strip_empty_ends)

    def probe_output(self, session: Session, state: State) -> CommandOutput:
        return replace(super().probe_output(session, state), keeps_line_ends=not self.strip_empty_ends)
