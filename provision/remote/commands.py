"""Commands that only look, and the accounts that they run as."""

import contextlib
import os
import pwd
import signal
import subprocess
import threading
from typing import Any, Dict, List, Optional

from provision.remote.wire import Failure

OUTPUT_LIMIT = 16 << 20


def account_entry(name: str) -> pwd.struct_passwd:
    try:
        return pwd.getpwnam(name)
    except KeyError:
        raise Failure("there is no account `{}`".format(name)) from None


def identity(entry: pwd.struct_passwd) -> Dict[str, str]:
    return {"HOME": entry.pw_dir, "USER": entry.pw_name, "LOGNAME": entry.pw_name, "SHELL": entry.pw_shell}


def become(name: str) -> None:
    entry = account_entry(name)
    os.initgroups(name, entry.pw_gid)
    os.setgid(entry.pw_gid)
    os.setuid(entry.pw_uid)


def unnamed_file() -> Any:
    """In memory where Python can, which also works on a full disk."""
    with contextlib.suppress(AttributeError, OSError):
        return open(os.memfd_create("output"), "w+b")
    import tempfile

    return tempfile.TemporaryFile()


def waiter_for(process: Any) -> threading.Thread:
    """It ends with the process. Popen's own time limit polls, which adds up to 50 ms."""
    waiter = threading.Thread(target=process.wait, daemon=True)
    waiter.start()
    return waiter


def run(argv: List[str], env: Optional[Dict[str, str]] = None, timeout: float = 120) -> Dict[str, Any]:
    """Status 127 means that there is no such program, and 124 that it ran out of time."""
    # Files, not pipes: a daemon that a start-up file leaves behind would hold a pipe open.
    with unnamed_file() as out, unnamed_file() as err:
        try:
            process = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                env=dict(os.environ, **(env or {})),
                start_new_session=True,
            )
        except (FileNotFoundError, NotADirectoryError, PermissionError) as error:
            return {"status": 127, "stdout": "", "stderr": "{}: {}".format(argv[0], error.strerror)}
        waiter_for(process).join(timeout)
        status = process.returncode
        if status is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            err.write("\nno answer in {:.0f} s\n".format(timeout).encode())
            status = 124
        out.seek(0)
        err.seek(0)
        stdout, stderr = [stream.read(OUTPUT_LIMIT).decode(errors="replace") for stream in (out, err)]
    return {"status": status, "stdout": stdout, "stderr": stderr}


OPERATIONS = [run]  # type: list[Any]
