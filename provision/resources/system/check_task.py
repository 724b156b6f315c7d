"""The `check` task."""

import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from provision import remote
from provision.downloads.session import Session
from provision.model.change import Finding
from provision.model.diagnosis import SHELL_IS_REPLACED
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.transport.calls import Call
from provision.transport.session import CommandResult
from provision.transport.shell_secrets import PRINT_VARIABLES, take_out_variables

_SCRIPT_RESULT = re.compile(r"(?m)^(ok|failed|skipped|unproven): (.*?)\r?$")
# What an interactive bash prints when it has no terminal.
_SHELL_NOISE = re.compile(r"cannot set terminal process group|no job control|^logout$|^exit$")
_LINES_QUOTED = 4  # from the end of the output of a check that fails

# The script travels in the environment, so nothing is written on the host, and start-up files keep their stdin.
SCRIPT_VARIABLE = "PROVISION_CHECK"
_SCRIPT_LOADER = f'import os; exec(compile(os.environ.pop("{SCRIPT_VARIABLE}"), "check", "exec"))'
QUIET_SHELL = {"HISTFILE": "", "TERM": "dumb"}
# The shell prints this before the check. If it does not, a start-up file has replaced or ended the shell.
_SHELL_IS_UP = "provision: the shell is up"
_OWN_LOGIN = 'case $SHELL in */zsh) exec "$SHELL" -l -i -c "$1";; esac; exec bash -l -i -c "$1"'
_SHELLS = {
    "login": ["sh", "-c", _OWN_LOGIN, "sh"],
    "interactive": ["bash", "-l", "-i", "-c"],
    "ssh": ["bash", "-c"],
}
_READ_BASHRC = "[ ! -r ~/.bashrc ] || . ~/.bashrc; "  # as bash does by itself when sshd starts it


class Unproven(Finding):
    """A skipped check without which the host does not count as verified."""


def activation(conda_env: str | None, venv: str | None) -> str:
    """Return what a user types to activate a conda env, or else a virtualenv."""
    if conda_env:
        return shlex.join(["conda", "activate", conda_env])
    return shlex.join([".", f"{venv}/bin/activate"])


def _findings_of_script(stdout: str, title: str) -> list[Finding]:
    findings: list[Finding] = []
    for status, text in _SCRIPT_RESULT.findall(stdout):
        if status == "unproven":
            findings.append(Unproven("skipped", text, title))
        else:
            findings.append(Finding(status, text, title))
    return findings


def last_lines(output: str) -> str:
    """Return the end of a command's output on one line, for a message."""
    lines = [line for line in output.splitlines() if line.strip() and not _SHELL_NOISE.search(line)]
    return " | ".join(line.strip() for line in lines[-_LINES_QUOTED:])


def _failure(title: str, reason: str) -> Finding:
    return Finding("failed", f"{title}: {reason}", title)


@dataclass(frozen=True, kw_only=True)
class Check(Resource):
    """Runs a test that changes nothing. Checks run last, after any reboot, and are all that `provision verify` runs."""

    argv: tuple[str, ...] = arg("command", "The command, which must exit with 0; or the arguments of `script`", ())
    script: str | None = arg(
        "text",
        "A Python file in the role's files/ that prints `ok: `, `failed: ` or `skipped: ` lines. "
        "`unproven: ` is a skip that leaves the host not verified",
        None,
    )
    expect: str | None = arg("regex", "A regular expression that the command's output must contain", None)
    shell: str | None = arg(
        "name",
        "Run it after the account's start-up files: those of its own `login`, in zsh or else in bash; "
        "or bash's, as an `interactive` login or `ssh host CMD` reads them",
        None,
        choices=tuple(_SHELLS),
    )
    conda_env: str | None = arg("name", "Activate this env in that shell first", None)
    venv: str | None = arg("path", "Activate the virtualenv in this folder, in place of `conda_env`", None)
    python: str = arg("text", "The Python that runs `script`, in place of the host's own", "")
    timeout: int = arg("number", "The seconds that it may take", 120)
    packages: Mapping[str, Any] | None = arg(
        "mapping", "For the bundled roles: compare an env with its `wanted_packages`, in place of a command", None
    )
    source: str = ""  # the text of `script`, filled in by `expand`

    def expand(self) -> Iterable[Resource]:
        self.exclusive("script", "expect")
        if not (self.script or self.argv or self.packages):
            raise self.origin.error("the task needs `argv` or `script`", "add one")
        self.exclusive("conda_env", "venv")
        if (self.conda_env or self.venv) and not self.shell:
            raise self.origin.error(f"`{'venv' if self.venv else 'conda_env'}` needs `shell`", "add `shell: login`")
        if not self.script:
            return [self]
        script = self.origin.find(self.script, "files")
        return [replace(self, source=self.origin.read(script.path))]

    def concerns(self, folder: str) -> bool:
        if self.packages:
            return bool(self.packages["prefix"] == folder)
        return super().concerns(folder)

    def script_command(self, python: str) -> list[str]:
        """Return the command that runs `script` in this Python. It needs `source` in the variable SCRIPT_VARIABLE."""
        return [python, "-B", "-c", _SCRIPT_LOADER, *self.argv]

    def _bare_command(self, agents_python: str) -> list[str]:
        """Return the command that runs the check, without any shell around it."""
        if not self.script:
            return list(self.argv)
        if self.conda_env or self.venv:
            return self.script_command("python")  # the activated env's
        return self.script_command(self.python or agents_python)

    def shell_text(self, agents_python: str) -> str:
        """Return what the shell is to run after its start-up files."""
        text = f"echo {_SHELL_IS_UP}; {PRINT_VARIABLES}; "
        if self.conda_env or self.venv:  # an env may set secrets of its own
            text += f"{activation(self.conda_env, self.venv)} && {PRINT_VARIABLES} && "
        return text + shlex.join(self._bare_command(agents_python))

    def _command(self, agents_python: str) -> list[str]:
        if not self.shell:
            return self._bare_command(agents_python)
        start_up = _READ_BASHRC if self.shell == "ssh" else ""
        return [*_SHELLS[self.shell], start_up + self.shell_text(agents_python)]

    def call(self, session: Session) -> Call[Any]:
        """Return the call that runs the check on the host, so that many checks can go in one batch."""
        if self.packages:
            return Call(remote.env_needs.env_with_needs, prefix=self.packages["prefix"]).as_account(session.account)
        variables = {SCRIPT_VARIABLE: self.source, **QUIET_SHELL, **session.environment}
        command = self._command(session.agent.python)
        call = Call(remote.commands.run, argv=command, env=variables, timeout=self.timeout, like_login=bool(self.shell))
        return call.as_account(session.account)

    def findings(self, session: Session, call: Call[Any], answer: Any, title: str) -> list[Finding]:
        """Return what the host's answer to `call` shows."""
        if self.packages:
            from provision.resources.system.check_packages import package_findings  # slow to import

            return package_findings(self.packages, answer, title)
        return self.findings_of_command(session.logged(call, take_out_variables(answer)), title)

    def findings_of_command(self, result: CommandResult, title: str) -> list[Finding]:
        status = result["status"]
        stdout = result["stdout"]
        if self.shell and status == 0 and _SHELL_IS_UP not in stdout:
            return [_failure(title, SHELL_IS_REPLACED)]

        output = stdout.replace(f"{_SHELL_IS_UP}\n", "") + "\n" + result["stderr"]
        findings = _findings_of_script(stdout, title) if self.script else []
        if status != 0:
            return [*findings, _failure(title, f"exit status {status}: {last_lines(output)}")]
        if findings:
            return findings
        if self.script:
            return [_failure(title, f"the script reported nothing: {last_lines(output)}")]
        if self.expect and not re.search(self.expect, output):
            return [_failure(title, f"the output is: {last_lines(output)}")]
        return [Finding("ok", title, title)]


TASK = Check
