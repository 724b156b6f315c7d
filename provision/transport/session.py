"""What the rest of the product does on a host: calls, commands, and their output as events."""

import shlex
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from provision.model.errors import HostError
from provision.model.events import Emit, Event
from provision.model.secrets import mask
from provision.transport.agent import Agent, Call

KEPT_LINES = 200

# Turns a tool's progress line into bytes received and expected, and the text to show.
ProgressReader = Callable[[str], tuple[int, int, str] | None]


class CommandFailed(HostError):
    def __init__(self, program: str, status: int, lines: Sequence[str]) -> None:
        super().__init__(f"{program} exited with status {status}", lines[-12:])
        self.lines = list(lines)


@dataclass(frozen=True)
class Session:
    """One host, as one account."""

    host: str
    agent: Agent
    emit: Emit
    account: str
    network: object  # `artifacts` knows what it is
    environment: Mapping[str, str] = field(default_factory=dict)
    secret: bool = False

    def as_account(self, account: str) -> "Session":
        return replace(self, account=account)

    def say(self, kind: Literal["output", "log"], text: str) -> None:
        if not self.secret:
            self.emit(Event(self.host, kind, text))

    def relay(self, event: dict[str, Any]) -> None:
        if "line" in event:
            self.say("output", event["line"])
        else:
            self.emit(Event(self.host, "progress", received=event["received"], total=event["total"]))

    def do(self, op: str, **args: Any) -> Any:
        return self.agent.ask(Call(op, args, self.account), self.relay)

    def looking(self, argv: Sequence[str], env: Mapping[str, str] | None, timeout: float) -> Call:
        return Call(
            "run", {"argv": list(argv), "env": {**(env or {}), **self.environment}, "timeout": timeout}, self.account
        )

    def logged(self, question: Call, result: Any) -> Any:
        self.say("log", f"{self.account}$ {mask(shlex.join(question.args['argv']))[:2000]}")
        self.say("log", (result["stdout"] + result["stderr"]).rstrip())
        return result

    def look(self, argv: Sequence[str], env: Mapping[str, str] | None = None, timeout: float = 120) -> Any:
        """Run a command that changes nothing. The result has `status`, `stdout` and `stderr`."""
        question = self.looking(argv, env, timeout)
        return self.logged(question, self.agent.ask(question))

    def output(self, argv: Sequence[str], env: Mapping[str, str] | None = None, timeout: float = 120) -> str:
        result = self.look(argv, env, timeout)
        if result["status"]:
            raise CommandFailed(argv[0], result["status"], (result["stdout"] + result["stderr"]).splitlines())
        return str(result["stdout"])

    def change(
        self,
        argv: Sequence[str],
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        stdin: str = "",
        progress: ProgressReader | None = None,
        expand: bool = False,
        script: str | None = None,
    ) -> list[str]:
        """Run a command as a detached job, with its output live. Returns its last lines.

        A `script` is handed to the command as a file, so that it is on no command line.
        """
        lines: deque[str] = deque(maxlen=KEPT_LINES)

        def on_lines(event: dict[str, Any]) -> None:
            for line in event["lines"]:
                if progress and (reading := progress(line)):
                    self.emit(Event(self.host, "progress", "" if self.secret else reading[2], *reading[:2]))
                else:
                    lines.append(line)
                    self.say("output", line)

        self.say("log", f"{self.account}$ {shlex.join(argv)} {script or ''}".rstrip())
        job: dict[str, Any] = {
            "argv": list(argv),
            "user": self.account,
            "cwd": cwd,
            "stdin": stdin,
            "keep_log": not self.secret,
        }
        job |= {"env": {**(env or {}), **self.environment}, "expand": expand, "script": script}
        status = self.agent.ask(Call("job", job), on_lines)
        if status:
            raise CommandFailed(argv[0].rpartition("/")[2], status, list(lines))
        return list(lines)
