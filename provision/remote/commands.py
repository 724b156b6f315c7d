"""Commands that only read, and the accounts that commands run as. Commands that change the host are in jobs.py."""

import contextlib
import os
import pwd
import re
import signal
import subprocess
import threading
from typing import Any, Dict, List, Optional

from provision.remote.wire import Failure

OUTPUT_LIMIT = 16 << 20  # bytes, for each of a command's two streams
# The statuses that a shell and `timeout` use.
STATUS_NOT_FOUND = 127
STATUS_TIMED_OUT = 124
START_UP_FILES = (".bashrc", ".bash_profile", ".bash_login", ".profile", ".zshenv", ".zprofile", ".zshrc", ".zlogin")


def account_entry(name: str) -> pwd.struct_passwd:
    try:
        return pwd.getpwnam(name)
    except KeyError:
        raise Failure("there is no account `{}`".format(name)) from None


def identity(entry: pwd.struct_passwd) -> Dict[str, str]:
    """Return the environment variables that tell a program which account it runs as."""
    return {"HOME": entry.pw_dir, "USER": entry.pw_name, "LOGNAME": entry.pw_name, "SHELL": entry.pw_shell}


def become(name: str) -> None:
    """Give up root for good, and go on as this account."""
    entry = account_entry(name)
    os.initgroups(name, entry.pw_gid)
    os.setgid(entry.pw_gid)
    os.setuid(entry.pw_uid)


def unnamed_file() -> Any:
    """Return an open temporary file. It is in memory where Python can do that, so it also works on a full disk."""
    with contextlib.suppress(AttributeError, OSError):
        return open(os.memfd_create("output"), "w+b")
    import tempfile  # here, for a faster start

    return tempfile.TemporaryFile()


def waiter_for(process: Any) -> threading.Thread:
    """Return a thread that ends when the process does. Popen's own time limit polls, which adds up to 50 ms."""
    waiter = threading.Thread(target=process.wait, daemon=True)
    waiter.start()
    return waiter


def _text_in(file: Any) -> str:
    file.seek(0)
    return str(file.read(OUTPUT_LIMIT).decode(errors="replace"))


def login_variables() -> Dict[str, str]:
    """Return the variables that PAM gives to every login, from /etc/environment. It expands nothing there."""
    variables = {}
    with contextlib.suppress(OSError), open("/etc/environment", encoding="utf-8", errors="replace") as file:
        for line in file:
            assignment = re.match(r"\s*(?:export +)?(\w+)=(.*)", line)
            if assignment:
                variables[assignment.group(1)] = assignment.group(2).partition("#")[0].strip().strip("\"'")
    return variables


def export_lines() -> List[str]:
    """Return the lines of the account's start-up files that export something."""
    lines = []  # type: List[str]
    for name in START_UP_FILES:
        path = os.path.expanduser("~/" + name)
        if os.path.isfile(path):  # a pipe would never end
            with contextlib.suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
                lines += [line.strip() for line in file if re.match(r"\s*export\s", line)]
    return lines


def run(
    argv: List[str], env: Optional[Dict[str, str]] = None, timeout: Optional[float] = 120, like_login: bool = False
) -> Dict[str, Any]:
    """Run a command with `env` added to its environment, and return its `status`, `stdout` and `stderr`.

    The status is 127 if there is no such program, and 124 if it was killed after `timeout` seconds.
    With `like_login`, it starts in the account's home and has the variables of /etc/environment. The result
    then has the account's `exports` too, from which the controller learns what to mask.
    """
    variables = dict(os.environ)
    folder = None
    if like_login:
        variables.update(login_variables())
        folder = os.environ["HOME"] if os.access(os.environ["HOME"], os.X_OK) else None
    variables.update(env or {})
    result = run_exactly(argv, variables, folder, timeout)
    if like_login:
        result["exports"] = export_lines()
    return result


def run_exactly(
    argv: List[str], variables: Dict[str, str], folder: Optional[str], timeout: Optional[float]
) -> Dict[str, Any]:
    """Run a command in a folder, with these variables and no others. Return what `run` does."""
    # The output goes to files, because a daemon that a start-up file leaves behind would hold a pipe open.
    with unnamed_file() as stdout, unnamed_file() as stderr:
        try:
            process = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                env=variables,
                cwd=folder,
                start_new_session=True,
            )
        except (FileNotFoundError, NotADirectoryError, PermissionError) as error:
            return {"status": STATUS_NOT_FOUND, "stdout": "", "stderr": "{}: {}".format(argv[0], error.strerror)}
        waiter_for(process).join(timeout)
        status = process.returncode
        if status is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            stderr.write("\nno answer in {:.0f} s\n".format(timeout or 0).encode())
            status = STATUS_TIMED_OUT
        return {"status": status, "stdout": _text_in(stdout), "stderr": _text_in(stderr)}


def run_in_shell(script: str, first_command: str, timeout: Optional[float]) -> Dict[str, Any]:
    """Run a line as `ssh HOST LINE` would: in the account's home, and after its .bashrc. Return what `run` does.

    `first_command` runs between the two. It is kept apart, so that the shell's errors quote only the line.
    The result has the account's `exports`, since the line may start a login shell of its own.
    """
    # The line travels in the environment, where other accounts cannot see it.
    loader = (
        "provision_line=$PROVISION_LINE; unset PROVISION_LINE; cd 2>/dev/null; "
        "[ ! -r ~/.bashrc ] || . ~/.bashrc; " + first_command + '; eval "$provision_line"'
    )
    result = run(["bash", "-c", loader], {"PROVISION_LINE": script}, timeout)
    result["exports"] = export_lines()
    return result
