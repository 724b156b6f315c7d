"""`run`: one command on each host. It is not planned, takes no lock, and leaves no rollback record."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from provision import remote
from provision.engine.fleet import Fleet
from provision.model.change import CommandOutput
from provision.model.errors import HostError
from provision.model.events import Event
from provision.transport.session import AgentSession
from provision.transport.shell_secrets import PRINT_VARIABLES, take_out_variables


@dataclass(frozen=True)
class CommandRequest:
    words: Sequence[str]
    as_root: bool
    timeout: int | None  # in seconds

    @property
    def script(self) -> str:
        """One word is a line for the shell. Several are a program and its arguments, and each stays as it is."""
        if len(self.words) == 1:
            return self.words[0]
        return shlex.join(self.words)


def _run_on_host(fleet: Fleet, request: CommandRequest, name: str) -> None:
    agent = fleet.connect(fleet.targets[name], wants_root=request.as_root).agent
    if request.as_root and not agent.is_root:
        hint = "pass -K or set ansible_become_password; the account must be allowed to use sudo"
        raise HostError(f"{agent.login} cannot use sudo", [agent.sudo_error], hint)

    fleet.emit(Event(name, "step", "running the command"))
    session = AgentSession(name, agent, fleet.emit, "root" if request.as_root else agent.login)
    session.say("log", f"{session.account}$ {request.script}")
    answer = session.call(
        remote.commands.run_in_shell, script=request.script, first_command=PRINT_VARIABLES, timeout=request.timeout
    )
    result = take_out_variables(answer)
    fleet.reports[name].output = CommandOutput(request.script, result["status"], result["stdout"], result["stderr"])


def run_on_all(fleet: Fleet, request: CommandRequest) -> None:
    """Put each host's output into its report. A host on which the command fails counts as failed."""
    fleet.each(fleet.targets, lambda name: _run_on_host(fleet, request, name))
    for report in fleet.reports.values():
        if report.output and report.output.status != 0:
            report.status = "failed"
