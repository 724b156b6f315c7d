import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from provision.model.change import Finding
from provision.model.diagnosis import SHELL_IS_REPLACED
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.check_packages import package_findings
from provision.transport.agent import Call, call
from provision.transport.session import Session

_RESULT = re.compile(r"(?m)^(ok|failed|skipped|unproven): (.*?)\r?$")
_SHELL_NOISE = re.compile(r"cannot set terminal process group|no job control|^logout$|^exit$")
# The script travels in the environment, so nothing is written on the host, and start-up files keep their stdin.
_LOADER = 'import os; exec(compile(os.environ.pop("PROVISION_CHECK"), "check", "exec"))'
_SHELL_IS_UP = "provision: the shell is up"
_SHELLS = {
    "interactive": ["bash", "-l", "-i", "-c"],
    "ssh": ["bash", "-c"],
}


class Unproven(Finding):
    """A skipped check without which the host does not count as verified."""


def _finding(status: Any, text: str, title: str) -> Finding:
    if status == "unproven":
        return Unproven("skipped", text, title)
    return Finding(status, text, title)


@dataclass(frozen=True, kw_only=True)
class Check(Resource):
    """A test that changes nothing. Checks run last, after the reboot, and are all that `provision verify` runs."""

    argv: tuple[str, ...] = arg("command", "The command, which must exit with 0; or the arguments of `script`", ())
    script: str | None = arg(
        "text",
        "A Python file in the role's files/ that prints `ok: `, `failed: ` or `skipped: ` lines. "
        "`unproven: ` is a skip that leaves the host not verified",
        None,
    )
    expect: str | None = arg("regex", "What the command's output must contain", None)
    shell: str | None = arg(
        "name",
        "Run it after the account's bash start-up files, as a login or `ssh host CMD` does",
        None,
        choices=tuple(_SHELLS),
    )
    conda_env: str | None = arg("name", "Activate this env in that shell first", None)
    timeout: int = arg("number", "Seconds that it may take", 120)
    packages: Mapping[str, Any] | None = arg(
        "mapping", "Ours: an env's `wanted_packages`, to compare with what it has, in place of a command", None
    )
    source: str = ""
    python: str = ""  # for the script, in place of the agent's
    first: str = ""  # shell commands

    def expand(self) -> Iterable[Resource]:
        self.exclusive("script", "expect")
        if not (self.script or self.argv or self.packages):
            raise self.origin.error("the task needs `argv` or `script`", "add one")
        if self.conda_env and not self.shell:
            raise self.origin.error("`conda_env` needs `shell`", "add `shell: interactive`")
        source = self.origin.read(self.origin.find(self.script, "files").path) if self.script else ""
        return [replace(self, source=source)]

    def _command(self, python: str) -> list[str]:
        words = list(self.argv)
        if self.script:
            words = ["python" if self.conda_env else self.python or python, "-B", "-c", _LOADER, *words]
        if not self.shell:
            return words
        steps = [shlex.join(["conda", "activate", self.conda_env])] if self.conda_env else []
        start = "[ ! -r ~/.bashrc ] || . ~/.bashrc; " if self.shell == "ssh" else ""
        return [
            *_SHELLS[self.shell],
            f"{start}echo {_SHELL_IS_UP}; {self.first}" + " && ".join([*steps, shlex.join(words)]),
        ]

    def concerns(self, folder: str) -> bool:
        return self.packages["prefix"] == folder if self.packages else super().concerns(folder)

    def question(self, session: Session) -> Call:
        if self.packages:
            return call("env_with_needs", session.account, prefix=self.packages["prefix"])
        env = {"PROVISION_CHECK": self.source, "HISTFILE": "", "TERM": "dumb"}
        return session.looking(self._command(session.agent.python), env, self.timeout)

    def examine(self, session: Session, title: str) -> list[Finding]:
        question = self.question(session)
        return self.judge(session, question, session.agent.ask(question), title)

    def judge(self, session: Session, question: Call, answer: Any, title: str) -> list[Finding]:
        if self.packages:
            return package_findings(self.packages, answer, title)
        return self.findings(session.logged(question, answer), title)

    def findings(self, result: dict[str, Any], title: str) -> list[Finding]:
        if self.shell and not result["status"] and _SHELL_IS_UP not in result["stdout"]:
            return [Finding("failed", f"{title}: {SHELL_IS_REPLACED}", title)]
        output = result["stdout"].replace(f"{_SHELL_IS_UP}\n", "") + "\n" + result["stderr"]
        said = " | ".join(
            [line.strip() for line in output.splitlines() if line.strip() and not _SHELL_NOISE.search(line)][-4:]
        )
        findings = []
        if self.script:
            findings = [_finding(status, text, title) for status, text in _RESULT.findall(result["stdout"])]
        if result["status"]:
            return [*findings, Finding("failed", f"{title}: exit status {result['status']}: {said}", title)]
        if self.script:
            return findings or [Finding("failed", f"{title}: the script reported nothing: {said}", title)]
        if self.expect and not re.search(self.expect, output):
            return [Finding("failed", f"{title}: the output is: {said}", title)]
        return [Finding("ok", title, title)]
