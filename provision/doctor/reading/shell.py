"""Logs in as an account does, and finds out what its shell then has, and which start-up line gave it that."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from provision import remote
from provision.doctor.reading.dialects import BASH, Dialect, dialect_for
from provision.doctor.readings import BY_TERMINAL, Shell
from provision.engine.host import Host
from provision.facts.files import FileInfo
from provision.model.facts import Account
from provision.model.secrets import mask
from provision.resources.system.check_task import QUIET_SHELL, last_lines
from provision.transport.calls import Call
from provision.transport.shell_secrets import STOP_TRACING, remember_secrets_of_exports, remember_secrets_of_shell

NEW_TERMINAL = ("bash", "-i", "-c")  # a desktop's terminal reads .bashrc, and no profile
NO_START_UP_FILES = ("bash", "--noprofile", "--norc", "-c")

_LOGIN_SECONDS = 60
SECONDS_TO_FIND_A_WAIT = 10
_MOST_ACTIVATIONS_AT_ONCE = 16  # more might not finish in the time of one login, so the rest get their own
_STATUS_NOT_FOUND = 127
_STATUSES_OF_A_KILL = (-9, 137)
_SYNTAX_ERROR = re.compile(r"/\S+: line \d+: syntax error|/\S+:\d+: parse error")  # bash's, and zsh's
_LARGEST_FILE = 1 << 20
# These never make a check fail, and yet slow a program down, keep cards from it, or spoil what it builds.
TELLING_VARIABLES = (
    *("CUDA_VISIBLE_DEVICES", "CUDA_LAUNCH_BLOCKING", "CUDA_FORCE_PTX_JIT", "TORCH_CUDA_ARCH_LIST"),
    *("NCCL_SOCKET_IFNAME", "GLOO_SOCKET_IFNAME", "PYTHONPATH"),
)
_KEPT_VARIABLES = (
    *TELLING_VARIABLES,
    *("CC", "CXX"),
    *("CUDA_HOME", "CUDA_PATH", "CUDA_DEVICE_ORDER", "CONDA_EXE", "VIRTUAL_ENV", "LD_LIBRARY_PATH", "XLA_FLAGS"),
)
# Each record ends in a zero byte, and the mark tells them from what start-up files print.
_MARK = "provision-shell"
_NEXT_SHELL = "provision-next-shell"
_RECORD = re.compile(r"(?:(program|limit|is) )?([^=]+)=(.*)", re.DOTALL)
_TRACED_COMMAND = re.compile(r"(?m)^\++@(/.+?:\d+)@ (.*)$")
_ZSH_PATH = re.compile(r"path\+?=\((.*)\)")  # an array that is tied to PATH


@dataclass(frozen=True)
class ShellState:
    """All that a command gets from a shell. The variables may hold secrets, so only `for_readings` leaves this run."""

    is_up: bool = True
    waits: bool = False
    syntax_error: str = ""
    error: str = ""
    variables: dict[str, str] = field(default_factory=dict)
    programs: dict[str, str] = field(default_factory=dict)
    limits: dict[str, str] = field(default_factory=dict)
    folder: str = "/"
    python_alias: str = ""  # the Python that an alias or a function called `python` starts
    has_conda: bool = False
    cuda_home_exists: bool = False

    @property
    def compilers(self) -> list[str | None]:
        """All that decides which nvcc and which C++ compiler a build uses."""
        names = ("CUDA_HOME", "CC", "CXX", "CPATH", "CPLUS_INCLUDE_PATH", "NVCC_PREPEND_FLAGS", "NVCC_CCBIN")
        return [self.programs.get("nvcc"), self.programs.get("gcc"), *map(self.variables.get, names)]

    @property
    def _proxies_localhost(self) -> bool:
        variables = {name.lower(): value for name, value in self.variables.items() if value}
        is_exempt = re.search(r"localhost|127\.0\.0\.|^\*$", variables.get("no_proxy", ""))
        return bool(variables.keys() & {"http_proxy", "https_proxy"}) and not is_exempt

    def for_readings(self, origins: dict[str, tuple[str, ...]] | None = None) -> Shell:
        variables = {name: value for name, value in self.variables.items() if name in _KEPT_VARIABLES}
        return Shell(
            is_up=self.is_up,
            waits=self.waits,
            syntax_error=self.syntax_error,
            error=self.error,
            programs=self.programs,
            variables=variables,
            origins=origins or {},
            locked_memory=self.limits.get("-l", "unlimited"),
            proxies_localhost=self._proxies_localhost,
        )


def _look(dialect: Dialect, activation: str = "") -> str:
    """Return a script that prints all that the shell has, after a command that activates an env if there is one."""
    look = f"""printf '\\0{_MARK}\\0'
for name in python python3 pip nvcc conda gcc; do printf 'program %s=%s\\0' $name "$({dialect.print_path} $name)"; done
for option in v d l n s u; do printf 'limit -%s=%s\\0' $option "$(builtin ulimit -$option)"; done
printf 'is folder=%s\\0' "$PWD"
if {dialect.print_kind} conda >/dev/null; then printf 'is conda=there\\0'; fi
[ ! -d "${{CUDA_HOME-}}" ] || printf 'is cuda_home=there\\0'
case $({dialect.print_kind} python) in *alias | *function)
  printf 'is alias=%s\\0' "$(eval "python -c 'import sys; print(sys.executable)'")"
esac
/usr/bin/env -0"""
    if activation:
        return f"{STOP_TRACING}; {activation} && echo {_MARK} is active\n{STOP_TRACING}; {look}"
    return f"{STOP_TRACING}; {look}"


def _parse(result: dict[str, Any], activation: str) -> ShellState:
    before, _, records = result["stdout"].partition(f"\0{_MARK}\0")
    found: dict[str | None, dict[str, str]] = {None: {}, "program": {}, "limit": {}, "is": {}}
    for record in records.split("\0"):
        if parts := _RECORD.fullmatch(record):
            found[parts[1]][parts[2]] = parts[3]
    if not found[None] or "folder" not in found["is"]:  # the shell has ended or hung before it printed everything
        is_missing = result["status"] == _STATUS_NOT_FOUND and result["stderr"].startswith("timeout: ")
        error = last_lines(result["stderr"]) if is_missing else ""
        return ShellState(is_up=False, error=error, waits=result["status"] in _STATUSES_OF_A_KILL)

    remember_secrets_of_shell(found[None])
    syntax_error = _SYNTAX_ERROR.search(result["stderr"])
    error = ""
    if activation and f"{_MARK} is active" not in before:
        error = mask(last_lines(result["stderr"])) or "it leads to another env"
    return ShellState(
        syntax_error=syntax_error.group() if syntax_error else "",
        error=error,
        variables=found[None],
        programs={name: path for name, path in found["program"].items() if path},
        limits=found["limit"],
        folder=found["is"]["folder"],
        python_alias=found["is"].get("alias", ""),
        has_conda="conda" in found["is"],
        cuda_home_exists="cuda_home" in found["is"],
    )


class Login:
    """Starts shells as one account."""

    def __init__(self, host: Host, account: Account, starts_in_terminal: bool) -> None:
        """With `starts_in_terminal`, the shells get the variables and the folder of the one that started provision."""
        self.agent = host.agent
        self.account = account.name
        self.dialect = dialect_for(account.shell)
        self._login = (self.dialect.program, "-l", "-i", "-c")
        self.starts_in_terminal = starts_in_terminal
        self._activated: dict[str, ShellState] = {}
        self._terminals_variables = dict(os.environ) if starts_in_terminal else {}
        self._go_to_folder = f"cd {shlex.quote(host.agent.working_folder)}; " if starts_in_terminal else ""
        if self._terminals_variables.get("USER", account.name) != account.name:  # sudo has made them root's
            self._terminals_variables = {}

    def _run(self, shell: tuple[str, ...], script: str, seconds: int = _LOGIN_SECONDS) -> dict[str, Any]:
        is_clean = shell == NO_START_UP_FILES
        variables = QUIET_SHELL if is_clean else self._terminals_variables | QUIET_SHELL
        script = script if is_clean else self._go_to_folder + script
        # `timeout` ends a start-up file that waits for ever, even if this run is interrupted first.
        argv = ["timeout", "--signal=KILL", str(seconds), *shell, script]
        call = Call(remote.commands.run, argv=argv, env=variables, timeout=seconds + 5, like_login=not is_clean)
        result = self.agent.ask(call.as_account(self.account))  # not through a session, which would log the variables
        remember_secrets_of_exports(result.get("exports", ()))
        return result

    def read(self, activation: str = "") -> ShellState:
        """Return what a login shell has after its start-up files, and after a command that activates an env."""
        if activation in self._activated:
            return self._activated[activation]
        return _parse(self._run(self._login, _look(self.dialect, activation)), activation)

    def read_bash(self, command: tuple[str, ...], activation: str = "") -> ShellState:
        """Do the same for a bash that is no login shell: NEW_TERMINAL or NO_START_UP_FILES."""
        return _parse(self._run(command, _look(BASH, activation)), activation)

    def _run_with_copies(self, own_script: str, scripts: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
        """Log in once, and run each of `scripts` in a copy of that shell, side by side with `own_script`.

        Return the result of `own_script`, and the output of each copy. A shell that has ended early has fewer.
        """
        lines = [STOP_TRACING]
        for number, script in enumerate(scripts):
            lines.append(f"exec {{provision_{number}}}< <(exec 2>&1; {script}\n)")
        lines.append(own_script)
        for number in range(len(scripts)):
            lines.append(f"printf '\\0{_NEXT_SHELL}\\0'; /bin/cat <&$provision_{number}")
        result = self._run(self._login, "\n".join(lines))
        own_output, *outputs = result["stdout"].split(f"\0{_NEXT_SHELL}\0")
        return {**result, "stdout": own_output}, outputs

    def run_side_by_side(self, scripts: Sequence[str]) -> list[str]:
        """Return the output of each script, all of which share one login."""
        if not scripts:
            return []
        _, outputs = self._run_with_copies("", scripts)
        return outputs

    def read_with(self, activations: Sequence[str], scripts: Sequence[str]) -> tuple[ShellState, list[str]]:
        """Return what a login shell has, and the output of each script. `read` then knows each activation's result.

        They all share one login, since conda's start-up lines take a while at each.
        """
        activations = activations[:_MOST_ACTIVATIONS_AT_ONCE]
        looks = [_look(self.dialect, activation) for activation in activations]
        result, outputs = self._run_with_copies(_look(self.dialect), [*looks, *scripts])
        for activation, output in zip(activations, outputs, strict=False):
            messages = output.partition("\0")[0]
            self._activated[activation] = _parse({**result, "stdout": output, "stderr": messages}, activation)
        return _parse(result, ""), outputs[len(activations) :]

    def files(self, patterns: list[str]) -> list[FileInfo]:
        call = Call(remote.files.find, patterns=patterns, content=_LARGEST_FILE, follow=True)
        return FileInfo.all_of(self.agent.ask(call.as_account(self.account)))

    def trace(self, activation: str = "", seconds: int = _LOGIN_SECONDS) -> "Trace":
        """Log in with every command of the start-up files recorded."""
        without_files = (self.dialect.program, *self.dialect.skip_files, "-l", "-i", "-c")
        output = self._run(without_files, self.dialect.traced_login + activation, seconds)["stderr"]
        commands = []
        for file in self.files(["/etc/environment"]):
            for number, line in enumerate(file.printable_text.splitlines(), 1):
                commands.append((f"{file.path}:{number}", line.strip()))
        return Trace([*commands, *_TRACED_COMMAND.findall(output)], self._terminals_variables)


@dataclass(frozen=True)
class Trace:
    """The commands that a login has run, with their variables filled in, each after its file and line."""

    commands: list[tuple[str, str]]
    terminals_variables: dict[str, str]

    def places_of(self, command_pattern: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(place for place, command in self.commands if re.match(command_pattern, command)))

    def origins_of(self, name: str, part: str) -> tuple[str, ...]:
        """Return the places that have put a value into a variable, or an entry into its list of folders."""
        inherited = self.terminals_variables.get(name)
        count = 0 if inherited is None else _occurrences(part, inherited)
        places = []
        for place, command in self.commands:
            value = _value_given(command, name)
            if value is not None:
                new_count = _occurrences(part, value.replace("'", "").replace('"', ""))
                if new_count > count:
                    places.append(place)
                count = new_count
        if not places and inherited is not None:
            return (BY_TERMINAL,)
        return tuple(dict.fromkeys(places))

    def place_that_drops(self, name: str, entry_pattern: str) -> str:
        """Return the last place that took a matching folder out of a list such as PATH, or an empty text."""
        last_place = ""
        had_it = False
        for place, command in self.commands:
            value = _value_given(command, name)
            only_adds = f"{name}+=" in command.upper()  # zsh also adds to `path`
            is_cut_short = "+@/" in command  # zsh traces a `$(...)` in the middle of its assignment
            if value is None or only_adds or is_cut_short:
                continue
            has_it = bool(re.search(entry_pattern, value))
            if had_it and not has_it:
                last_place = place
            had_it = has_it
        return last_place


def _value_given(command: str, name: str) -> str | None:
    """Return what a traced command gives to a variable, or None if it does not set that."""
    if name == "PATH" and (array := _ZSH_PATH.match(command)):
        return ":".join(array[1].split())
    # zsh shows `export A=1 B=2` only as it is written, and ends an assignment with a space.
    declaration = r"(?:(?:export|declare|typeset) (?:\S+ )*?)?"
    assigned = re.fullmatch(rf"{declaration}'?{re.escape(name)}\+?=(.*?)(?: '?\w+=.*| ?)", command)
    return assigned[1] if assigned else None


def _occurrences(part: str, value: str) -> int:
    if value == part:
        return 1
    return value.split(":").count(part) or value.split().count(part)  # LD_PRELOAD may have spaces in place of colons
