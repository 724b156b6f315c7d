"""Finds the start-up lines that run only in a terminal, and that would change what `doctor` finds.

`doctor` logs in without a terminal. People keep such lines from programs on purpose, since they attach to tmux, ask for
a passphrase or go on to another host. So they are read here, and never run.
"""

import glob
import re
from collections.abc import Iterator

from provision.doctor.reading.dialects import BASH, PROFILES, ZSH_FILES
from provision.doctor.reading.shell import Login, ShellState
from provision.doctor.reading.trials import find_files
from provision.doctor.readings import TerminalLine
from provision.transport.session import AgentSession

# Such as `[ -t 1 ]` or `tty -s`, or a look at a variable that differs between a person's login and ours.
_TEST_FOR_A_TERMINAL = re.compile(
    r"(\[|\btest)\s.*-t\s+[012]\b|\btty\s+(-s|&?>)|\$\(tty\)\W*\s[=!]"
    r"|\$\{?(SSH_TTY|BASH_EXECUTION_STRING|ZSH_EXECUTION_STRING)\b|\$\{?TERM\b.*\bdumb\b"
)
# Where a command begins, with any variables that are set for it.
_COMMAND_START = r"(?:^|;|&&|\|\||\{\s|\bthen\b|\belse\b)\s*(?:\w+=\S*\s+)*"
# `zsh`, `/bin/zsh` or `$(which zsh)`, but not the `zsh)` of a `case`.
_SHELL = (
    r"""["']?(?:(?P<lookup>\$\(\s*(?:which|command -v)\s+)|[^\s;&|=]*/)?"""
    r"""(?P<name>zsh|bash|fish|tcsh|nu|xonsh)(?(lookup)\))["']?"""
)
# Only options follow the name of the shell, so it is given no script and waits for a person.
_NO_SCRIPT = r"(?:\s+(?:-[il]+|--login))*\s*(?:$|;|&&|\|\|)"
_STARTS_A_SHELL = re.compile(rf"{_COMMAND_START}(?:exec\s+(?:-l\s+)?)?{_SHELL}{_NO_SCRIPT}")
# PATH counts only if it gets a toolkit or a conda, since people add many harmless folders to it.
_SETS_A_VARIABLE = re.compile(
    r"\b(?P<name>CUDA_\w+|LD_LIBRARY_PATH|LD_PRELOAD|PYTHONPATH|PYTHONHOME|PATH(?==\S*(?:cuda|conda|forge)))="
)
_IF_OR_FI = re.compile(rf"{_COMMAND_START}(?P<word>if|fi)\b")
_FUNCTION_START = re.compile(r"function\s|[\w:-]+\s*\(\)")
_FUNCTION_END = re.compile(r"\}|\S.*;\s*\}\s*$")  # a brace that starts a line, or ends a function of one line
_COMMENT = re.compile(r"(^|\s)#.*")


def shell_started_by(command: str) -> str:
    """Return the name of the interactive shell that a command starts, or an empty text."""
    found = _STARTS_A_SHELL.search(command)
    return found["name"] if found else ""


def _lines_that_depend_on_a_terminal(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line that may do something else in a terminal.

    That is a line that tests for a terminal, one inside an `if` that does, and every line after a `return` that
    depends on such a test. It is also any line outside a function that starts a shell.
    """
    blocks: list[bool] = []  # for each `if` that is open, whether it tests for a terminal
    has_returned = False
    is_in_a_function = False  # there, `return` does not end the file
    for number, whole_line in enumerate(text.splitlines(), 1):
        line = _COMMENT.sub("", whole_line)
        if _FUNCTION_START.match(line):
            is_in_a_function = True
        has_test = bool(_TEST_FOR_A_TERMINAL.search(line))
        if has_test or any(blocks) or has_returned:
            yield number, line
            if re.search(r"\breturn\b", line) and not is_in_a_function:
                has_returned = True
        elif shell_started_by(line) and not is_in_a_function:
            yield number, line  # our login got past it, perhaps by a test that is not known here
        if _FUNCTION_END.match(line):
            is_in_a_function = False
        if has_test and blocks and re.match(r"\s*elif\b", line):
            blocks[-1] = True
        for keyword in _IF_OR_FI.finditer(line):
            if keyword["word"] == "if":
                blocks.append(has_test)
            elif blocks:
                blocks.pop()


def terminal_lines(path: str, text: str, tried_shell: str) -> list[TerminalLine]:
    """Return the lines of a start-up file that start another shell, or set a variable that matters, in a terminal."""
    found = []
    for number, line in _lines_that_depend_on_a_terminal(text):
        shell = shell_started_by(line)
        assignment = _SETS_A_VARIABLE.search(line)
        if shell and shell != tried_shell:
            found.append(TerminalLine(f"{path}:{number}", shell=shell))
        elif assignment:
            found.append(TerminalLine(f"{path}:{number}", variable=assignment["name"]))
    return found


def untried_lines(login: Login, session: AgentSession, shell: ShellState) -> tuple[TerminalLine, ...]:
    """Return the lines of an account's own start-up files whose effect this login has not had."""
    if login.dialect == BASH:
        paths = [*PROFILES, "~/.bashrc"]
    else:
        folder = glob.escape(shell.variables.get("ZDOTDIR", "~"))
        paths = [f"{folder}/{name}" for name in ZSH_FILES]
    program_folders = [*shell.variables.get("PATH", "").split(":"), "~/bin", "~/.local/bin"]

    untried = []
    for file in login.files(paths):
        for line in terminal_lines(file.path, file.printable_text, login.dialect.name):
            if line.variable and login.starts_in_terminal:
                continue  # the login has had that terminal's variables
            if line.shell and not find_files(session, program_folders, [line.shell]):
                continue  # people copy their files from host to host, and this host lacks that shell
            untried.append(line)
    return tuple(untried)
