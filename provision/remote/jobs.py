"""Commands that change the host. They outlive the connection, and hold the host's lock until they end."""

import contextlib
import fcntl
import json
import os
import pwd
import re
import signal
import subprocess
import sys
import tempfile
import time
from typing import Any, Callable, Dict, List, Optional

from provision.remote.commands import account_entry, identity, unnamed_file, waiter_for
from provision.remote.probes import started_at
from provision.remote.wire import Failure

KEPT_JOBS = 200
SILENT_HOLDER_SECONDS = 30
# Stays root and keeps the lock; the command gets neither, so a daemon that it starts blocks nobody.
SUPERVISOR = """
import json, os, subprocess, sys
job = json.loads(sys.stdin.buffer.read().decode())
def enter():
    if job["uid"] != os.getuid():
        os.initgroups(job["account"], job["gid"])
        os.setgid(job["gid"])
        os.setuid(job["uid"])
    try:
        os.chdir(job["cwd"] or job["env"]["HOME"])
    except OSError as error:
        if job["cwd"]:
            os.write(2, "{}: {}\\n".format(job["cwd"], error.strerror).encode())
            os._exit(127)
try:
    argv = [word.encode() for word in job["argv"]]
    env = {name.encode(): value.encode() for name, value in job["env"].items()}
    process = subprocess.Popen(argv, env=env, stdin=subprocess.PIPE, preexec_fn=enter, pass_fds=job["pass_fds"])
    process.communicate(job["stdin"].encode())
    status = process.returncode
except OSError as error:
    os.write(2, "{}: {}\\n".format(job["argv"][0], error.strerror).encode())
    status = 127
with open(job["status"], "w") as file:
    file.write(str(status))
"""
_held = []  # type: list[int]
turns = []  # type: list[int]  # each stays taken while its descriptor is open anywhere


def state_folder() -> str:
    folder = os.path.expanduser("~/.local/state/provision") if os.getuid() else "/var/lib/provision"
    os.makedirs(os.path.join(folder, "jobs"), 0o700, exist_ok=True)
    os.chmod(folder, 0o700)
    return folder


def lock(emit: Callable[[Any], None], holder: str, folder: str) -> None:
    """Take the host's lock, which is in its folder of records, until this agent ends."""
    jobs = os.path.join(state_folder(), "jobs")
    folder = os.path.expanduser(folder)
    os.makedirs(folder, 0o700, exist_ok=True)
    descriptor = os.open(os.path.join(folder, "lock"), os.O_RDWR | os.O_CREAT, 0o600)
    waiting, heard, since = False, os.fstat(descriptor).st_mtime, time.monotonic()
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        except BlockingIOError:
            words = os.pread(descriptor, 4096, 0).decode().split(" ", 2)
            if len(words) == 3 and started_at(int(words[0])) == words[1]:
                if os.fstat(descriptor).st_mtime != heard:
                    os.close(descriptor)
                    raise Failure("another apply is running here, started by " + words[2]) from None
                if time.monotonic() - since > SILENT_HOLDER_SECONDS:  # an agent of ours, whose link was cut
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(int(words[0]), signal.SIGKILL)
            if not waiting:
                emit({"line": "waiting for a command that an interrupted run left working"})
            waiting = True
            time.sleep(0.5)
    os.ftruncate(descriptor, 0)
    os.write(descriptor, "{} {} {}".format(os.getpid(), started_at(os.getpid()), holder).encode())
    _held.append(descriptor)
    for name in sorted(os.listdir(jobs))[: -2 * KEPT_JOBS]:
        with contextlib.suppress(FileNotFoundError):  # another host may share the folder
            os.remove(os.path.join(jobs, name))


def still_here() -> None:
    """The controller has been heard from."""
    for descriptor in _held:
        os.utime(descriptor)


def follow(log_path: str, process: Any, emit: Callable[[Any], None]) -> None:
    waiter, unfinished = waiter_for(process), b""
    with open(log_path, "rb") as log:
        while True:
            waiter.join(0.1)
            ended = not waiter.is_alive()
            pieces = re.split(b"[\r\n]", unfinished + log.read())
            unfinished = b"" if ended else pieces.pop()
            lines = [piece.decode(errors="replace") for piece in pieces if piece.strip()]
            if lines:
                emit({"lines": lines})
            if ended:
                return


def expanded(word: str, env: Dict[str, str]) -> str:
    word = re.sub(r"\$(\w+)|\$\{(\w+)\}", lambda name: env.get(name.group(1) or name.group(2), name.group()), word)
    return env["HOME"] + word[1:] if word.split("/")[0] == "~" else os.path.expanduser(word)


def _script_for(entry: pwd.struct_passwd, script: str) -> Any:
    file = unnamed_file()
    os.fchmod(file.fileno(), 0o600)
    os.fchown(file.fileno(), entry.pw_uid, -1)
    file.write(script.encode() + b"\n")
    file.flush()
    file.seek(0)
    return file


def run(
    emit: Callable[[Any], None],
    argv: List[str],
    user: str,
    env: Dict[str, str],
    cwd: Optional[str],
    stdin: str,
    keep_log: bool,
    expand: bool,
    script: Optional[str],
) -> int:
    """A `script` becomes the last argument, as a file with no name: every account can read a command line."""
    entry = account_entry(user) if user else pwd.getpwuid(os.getuid())
    folder = os.path.join(state_folder(), "jobs")
    log, log_path = tempfile.mkstemp(".log", time.strftime("%Y%m%d-%H%M%S-"), folder)
    status_path = log_path[: -len("log")] + "status"
    job = {"cwd": cwd, "stdin": stdin, "status": status_path}  # type: dict[str, Any]
    job.update(account=entry.pw_name, uid=entry.pw_uid, gid=entry.pw_gid)
    job["env"] = dict(dict(os.environ, **identity(entry)), **env)
    job["argv"] = [expanded(word, job["env"]) for word in argv] if expand else argv
    job["pass_fds"] = []
    if script is not None:
        script_file = _script_for(entry, script)
        job["pass_fds"] = [script_file.fileno()]
        job["argv"] = job["argv"] + ["/dev/fd/{}".format(script_file.fileno())]
    supervisor = subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", SUPERVISOR],
        stdin=subprocess.PIPE,
        stdout=log,
        stderr=log,
        pass_fds=_held + turns + job["pass_fds"],
        start_new_session=True,
    )  # type: Any
    os.close(log)
    if script is not None:
        script_file.close()
    with supervisor.stdin:
        supervisor.stdin.write(json.dumps(job).encode())
    follow(log_path, supervisor, emit)
    if not keep_log:
        os.remove(log_path)
    try:
        with open(status_path) as status:
            return int(status.read())
    except (OSError, ValueError):
        raise Failure("{} was killed before it ended".format(argv[0])) from None
