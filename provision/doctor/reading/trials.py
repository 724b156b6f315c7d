"""Runs a check's script in given surroundings, and records what it loads."""

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from provision import remote
from provision.doctor.reading import watch
from provision.doctor.reading.shell import ShellState
from provision.doctor.readings import Outcome, Result
from provision.model.change import Finding
from provision.model.secrets import mask
from provision.resources.system.check_task import SCRIPT_VARIABLE, Check, Unproven
from provision.transport.calls import Call
from provision.transport.session import AgentSession, CommandResult

_WATCHED = re.compile(rf"(?m)^{watch.MARK} (module|library) (\S+) (.*)\n")
_RESULT = re.compile(r"(ok|failed|skipped|unproven): ")
_STRAY_LINES_KEPT = 20
_LOG_LINES_KEPT = 120
# By Linux's numbers, which the controller's own need not be.
_SIGNALS = {4: "an illegal instruction", 6: "an abort", 7: "a bus error", 9: "a kill", 11: "a segmentation fault"}
_LONGEST_LOG_LINE = 500


@dataclass(frozen=True)
class Place:
    """An env that has been activated in a login shell, or that shell by itself."""

    shell: ShellState
    users_python: str  # the one that the shell starts
    own_python: str  # the one that it should
    prefix: str = ""  # empty where there is no env
    activation: str = ""  # what the user types
    plain_activation: str = ""  # does the same in a shell that has read no start-up file
    sites: Sequence[str] = ()  # the folders of its Python packages

    @property
    def library_folders(self) -> list[str]:
        return [f"{self.prefix}/lib"] if self.prefix else []

    def holds(self, path: str) -> bool:
        return any(path.startswith(folder + "/") for folder in (*self.library_folders, *self.sites))


@dataclass(frozen=True)
class Surroundings:
    """Everything about a run of a check that does not lie in the env or on the host."""

    python: str
    variables: dict[str, str]
    folder: str = "/"
    limits: dict[str, str] = field(default_factory=dict)  # by ulimit's option
    has_user_site: bool = True
    home_entries: tuple[str, ...] | None = None  # all that the home is to hold, or None for the real home

    @classmethod
    def of(cls, shell: ShellState, python: str) -> "Surroundings":
        return cls(python, shell.variables, shell.folder, shell.limits)

    def with_variable(self, name: str, value: str | None) -> "Surroundings":
        variables = {other: text for other, text in self.variables.items() if other != name}
        if value is not None:
            variables[name] = value
        return replace(self, variables=variables)


def find_files(session: AgentSession, folders: Sequence[str], names: Sequence[str]) -> list[str]:
    """Return the files with one of these names in these folders. Both are glob patterns."""
    return session.call(remote.env_inspection.files_named, folders=list(dict.fromkeys(folders)), names=list(names))


@cache
def _watch_source() -> str:
    return Path(watch.__file__).read_text("utf-8")


def outcome_of(findings: Iterable[Finding]) -> Outcome:
    results = []
    for finding in findings:
        results.append(Result("unproven" if isinstance(finding, Unproven) else finding.status, mask(finding.text)))
    return Outcome(tuple(results))


def _name_of_signal(number: int) -> str:
    return f"signal {number}" + (f", {_SIGNALS[number]}" if number in _SIGNALS else "")


def _command(check: Check, surroundings: Surroundings) -> list[str]:
    command = check.script_command(surroundings.python)
    if not surroundings.limits:
        return command
    limits = "; ".join(shlex.join(["ulimit", "-S", *limit]) for limit in surroundings.limits.items())
    return ["/bin/bash", "--norc", "-p", "-c", f'{{ {limits}; }} 2>/dev/null; exec "$@"', "bash", *command]


def run_trial(session: AgentSession, check: Check, surroundings: Surroundings, traces_loader: bool = False) -> Outcome:
    """Run a check as the session's account. With `traces_loader`, the outcome has each library that was looked up."""
    variables = dict(surroundings.variables, PYTHONFAULTHANDLER="1")  # so that a crash shows where it happened
    variables[SCRIPT_VARIABLE] = f"{_watch_source()}\nwatch({check.source!a})"
    if not surroundings.has_user_site:
        variables["PYTHONNOUSERSITE"] = "1"
    home_entries = None if surroundings.home_entries is None else list(surroundings.home_entries)
    call = Call(
        remote.trials.run,
        argv=_command(check, surroundings),
        variables=variables,
        folder=surroundings.folder,
        timeout=check.timeout,
        home_entries=home_entries,
        traces_loader=traces_loader,
    )
    answer = session.ask(call)
    result = CommandResult(status=answer["status"], stdout=_WATCHED.sub("", answer["stdout"]), stderr=answer["stderr"])
    session.say("log", f"{session.account}$ {surroundings.python} {check.script}\n{result['stdout']}{result['stderr']}")

    watched = _WATCHED.findall(answer["stdout"])
    # NCCL and cuDNN write their complaints to standard output.
    stray_lines = [line for line in result["stdout"].splitlines() if not _RESULT.match(line)]
    log_lines = stray_lines[-_STRAY_LINES_KEPT:] + result["stderr"].splitlines()[-_LOG_LINES_KEPT:]
    findings = replace(check, shell=None).findings_of_command(result, "the check")
    if result["status"] < 0:  # its last lines are only Python's account of the crash
        findings[-1] = Finding("failed", f"it was ended by {_name_of_signal(-result['status'])}")
    return replace(
        outcome_of(findings),
        exit_status=result["status"],
        log=mask("\n".join(line[:_LONGEST_LOG_LINE] for line in log_lines)),
        modules={name: path for kind, name, path in watched if kind == "module"},
        libraries=tuple(path for kind, _, path in watched if kind == "library"),
        looked_up=answer["looked_up"],
    )
