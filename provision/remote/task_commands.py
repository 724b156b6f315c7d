"""The commands of `command` and `shell` tasks: what jobs and probes share, and running a probe."""

import contextlib
import os
import pwd
import re
import signal
import subprocess
from typing import Any, Dict, List, Optional

from provision.remote.commands import OUTPUT_LIMIT, identity, unnamed_file, waiter_for
from provision.remote.wire import Failure

PROBE_SECONDS = 120
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)\}")


def environment_of(entry: pwd.struct_passwd, own: Dict[str, str]) -> Dict[str, str]:
    environment = dict(os.environ)
    environment.update(identity(entry))
    environment.update(own)
    return environment


def expanded(word: str, environment: Dict[str, str]) -> str:
    """Fill in `~` and `$NAME`. A name that is not set stays as it is written."""

    def value_of(variable: Any) -> str:
        name = variable.group(1) or variable.group(2)
        return str(environment.get(name, variable.group()))

    word = _VARIABLE.sub(value_of, word)
    if word.split("/")[0] == "~":
        return environment["HOME"] + word[1:]
    return os.path.expanduser(word)


def _file_holding(text: str) -> Any:
    file = unnamed_file()
    file.write(text.encode())
    file.flush()
    file.seek(0)
    return file


def script_as_file(entry: pwd.struct_passwd, script: str) -> Any:
    """Return an open file with no name for a shell to read, since every account can read a command line."""
    file = _file_holding(script + "\n")
    os.fchmod(file.fileno(), 0o600)
    os.fchown(file.fileno(), entry.pw_uid, -1)
    return file


def whole_output(file: Any) -> str:
    """Return what a command has written. Later tasks decide by it, so it is never cut short."""
    data = os.pread(file.fileno(), OUTPUT_LIMIT + 1, 0)
    if len(data) > OUTPUT_LIMIT:
        raise Failure("the command's output is over {} MiB, which is too much for a result".format(OUTPUT_LIMIT >> 20))
    return data.decode(errors="replace")


def run_probe(
    argv: List[str],
    env: Dict[str, str],
    cwd: Optional[str],
    stdin: str,
    expand: bool,
    script: Optional[str],
    usual_cwd: str = "",
) -> Dict[str, Any]:
    """Run a task's command that only reads, leaving no log. The result has its `status`, `stdout` and `stderr`."""
    entry = pwd.getpwuid(os.getuid())
    environment = environment_of(entry, env)
    words = [expanded(word, environment) for word in argv] if expand else list(argv)
    if cwd is None and os.access(usual_cwd, os.X_OK):
        cwd = usual_cwd
    if cwd is None:
        cwd = environment["HOME"] if os.path.isdir(environment["HOME"]) else "/"

    with contextlib.ExitStack() as open_files:
        # Files, not pipes: a daemon that the command leaves behind would hold a pipe open.
        stdout = open_files.enter_context(unnamed_file())
        stderr = open_files.enter_context(unnamed_file())
        descriptors = []
        if script is not None:
            descriptors.append(open_files.enter_context(script_as_file(entry, script)).fileno())
            words.append("/dev/fd/{}".format(descriptors[0]))
        try:
            process = subprocess.Popen(
                words,
                stdin=open_files.enter_context(_file_holding(stdin)),
                stdout=stdout,
                stderr=stderr,
                cwd=os.path.expanduser(cwd),
                env=environment,
                pass_fds=descriptors,
                start_new_session=True,
            )
        except OSError as error:
            return {"status": 127, "stdout": "", "stderr": "{}: {}".format(error.filename or words[0], error.strerror)}

        waiter_for(process).join(PROBE_SECONDS)
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise Failure("the command did not end within {} s, the limit with `check_mode`".format(PROBE_SECONDS))
        return {"status": process.returncode, "stdout": whole_output(stdout), "stderr": whole_output(stderr)}
