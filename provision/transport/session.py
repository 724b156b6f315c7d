"""What the rest of the product does on a host: calls, commands, and their output as events."""

import shlex
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, ParamSpec, Self, TypedDict, TypeVar

from provision import remote
from provision.model.change import CommandOutput
from provision.model.errors import HostError
from provision.model.events import Emit, Event
from provision.model.secrets import mask
from provision.transport.calls import Call
from provision.transport.client import Agent

KEPT_LINES = 200

P = ParamSpec("P")
T = TypeVar("T")

# Turns a tool's progress line into bytes received and expected, and the text to show.
ProgressReader = Callable[[str], tuple[int, int, str] | None]


class CommandResult(TypedDict):
    """What the agent answers for a command that changes nothing. Status 127 means that there is no such program."""

    status: int
    stdout: str
    stderr: str


class CommandFailed(HostError):
    def __init__(self, program: str, status: int, lines: Sequence[str]) -> None:
        super().__init__(f"{program} exited with status {status}", lines[-12:])
        self.lines = list(lines)  # more than the message shows, for finding a remedy


@dataclass(frozen=True)
class AgentSession:
    """One host, as one account."""

    host: str
    agent: Agent
    emit: Emit
    account: str
    environment: Mapping[str, str] = field(default_factory=dict)
    secret: bool = False

    def as_account(self, account: str) -> Self:
        return replace(self, account=account)

    def say(self, kind: Literal["output", "log"], text: str) -> None:
        if not self.secret:
            self.emit(Event(self.host, kind, text))

    def relay(self, event: dict[str, Any]) -> None:
        """Pass on an event of the agent's, which is a line of output or the progress of a download."""
        if "line" in event:
            self.say("output", event["line"])
        else:
            self.emit(Event(self.host, "progress", received=event["received"], total=event["total"]))

    def call(self, function: Callable[P, T], /, *by_position: P.args, **args: P.kwargs) -> T:
        """Run one of the agent's functions as this account, and return its result."""
        return self.ask(Call(function, *by_position, **args))

    def ask(self, call: Call[T]) -> T:
        return self.agent.ask(call.as_account(self.account), self.relay)

    def ask_all(self, calls: Sequence[Call[Any]]) -> list[Any]:
        """Make the calls as this account in one round trip, and return their values."""
        return self.agent.ask_all([call.as_account(self.account) for call in calls])

    def readonly_call(self, argv: Sequence[str], env: Mapping[str, str] | None, timeout: float) -> Call[Any]:
        """Return the call that `run_readonly` would make, so that it can go in a batch."""
        environment = {**(env or {}), **self.environment}
        return Call(remote.commands.run, argv=list(argv), env=environment, timeout=timeout).as_account(self.account)

    def logged(self, call: Call[Any], result: CommandResult) -> CommandResult:
        """Write a command that was run in a batch to the log, and return its result."""
        self.say("log", f"{self.account}$ {mask(shlex.join(call.args['argv']))[:2000]}")
        self.say("log", (result["stdout"] + result["stderr"]).rstrip())
        return result

    def run_readonly(
        self, argv: Sequence[str], env: Mapping[str, str] | None = None, timeout: float = 120
    ) -> CommandResult:
        """Run a command that changes nothing, whatever status it ends with."""
        call = self.readonly_call(argv, env, timeout)
        return self.logged(call, self.agent.ask(call))

    def output(self, argv: Sequence[str], env: Mapping[str, str] | None = None, timeout: float = 120) -> str:
        """Return the standard output of a command that changes nothing, and that must succeed."""
        result = self.run_readonly(argv, env, timeout)
        if result["status"]:
            raise CommandFailed(argv[0], result["status"], (result["stdout"] + result["stderr"]).splitlines())
        return result["stdout"]

    def run_job(
        self,
        argv: Sequence[str],
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        stdin: str = "",
        progress: ProgressReader | None = None,
        expand: bool = False,
        script: str | None = None,
    ) -> list[str]:
        """Run a command that changes the host and must succeed. Return its last lines."""
        output = self.try_job(argv, env, cwd, stdin, progress, expand, script)
        if output.status:
            raise CommandFailed(argv[0].rpartition("/")[2], output.status, output.last_lines)
        return list(output.last_lines)

    def try_job(
        self,
        argv: Sequence[str],
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        stdin: str = "",
        progress: ProgressReader | None = None,
        expand: bool = False,
        script: str | None = None,
        returns_output: bool = False,
        like_login: bool = False,
    ) -> CommandOutput:
        """Run a command as a detached job, with its output live, whatever status it ends with.

        `expand` fills in `~` and `$NAME` in the words. A `script` is handed to the command as a file, so that it is
        on no command line. With no `cwd` it runs in the account's home, or with `like_login` where the login starts.
        """
        last_lines: deque[str] = deque(maxlen=KEPT_LINES)

        def on_lines(event: dict[str, Any]) -> None:
            if progress is None:
                last_lines.extend(event["lines"])
                self.say("output", "\n".join(event["lines"]))
                return
            for line in event["lines"]:
                reading = progress(line)
                if reading is None:
                    last_lines.append(line)
                    self.say("output", line)
                else:
                    received, total, text = reading
                    self.emit(Event(self.host, "progress", "" if self.secret else text, received, total))

        self.say("log", f"{self.account}$ {shlex.join(argv)} {script or ''}".rstrip())
        job = Call.with_events(
            remote.jobs.run_job,
            argv=list(argv),
            user=self.account,
            env={**(env or {}), **self.environment},
            cwd=cwd,
            stdin=stdin,
            keep_log=not self.secret,
            expand=expand,
            script=script,
            returns_output=returns_output,
            usual_cwd=self.agent.working_folder if like_login else None,
        )
        result = self.agent.ask(job, on_lines)
        command = list(argv) if script is None else script
        return CommandOutput(command, result["status"], result["stdout"], result["stderr"], tuple(last_lines))
