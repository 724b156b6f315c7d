"""Commands that change the host. They outlive the connection, and hold the host's lock until they end."""

import contextlib
import fcntl
import glob
import json
import os
import pwd
import signal
import subprocess
import sys
import tempfile
import time
from typing import Any, Callable, Dict, Iterator, List, Optional

from provision.remote.commands import account_entry, waiter_for
from provision.remote.probes import started_at
from provision.remote.task_commands import environment_of, expanded, script_as_file, whole_output
from provision.remote.wire import Failure

KEPT_JOBS = 200
SILENT_HOLDER_SECONDS = 30
_BLOCK_BYTES = 1 << 17
_LONGEST_LINE_BYTES = 500000
_KEPT_LOG_BYTES = 1 << 20  # of the start of a long log, and of its end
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
    if not job["cwd"] and job["usual_cwd"] and os.access(job["usual_cwd"], os.X_OK):
        os.chdir(job["usual_cwd"])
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


def _wait_for_lock(descriptor: int, emit: Callable[[Any], None]) -> None:
    """Wait for what an interrupted run has left working. A run that is still alive is an error."""
    has_said_so = False
    last_heard = os.fstat(descriptor).st_mtime
    began = time.monotonic()
    while True:
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        words = os.pread(descriptor, 4096, 0).decode().split(" ", 2)
        if len(words) == 3:
            pid, start_time, holder = words
            is_agent_alive = started_at(int(pid)) == start_time
            if is_agent_alive and os.fstat(descriptor).st_mtime != last_heard:
                os.close(descriptor)
                raise Failure("another apply is running here, started by " + holder)
            if is_agent_alive and time.monotonic() - began > SILENT_HOLDER_SECONDS:  # its link was cut
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGKILL)
        if not has_said_so:
            emit({"line": "waiting for a command that an interrupted run left working"})
            has_said_so = True
        time.sleep(0.5)


def lock(emit: Callable[[Any], None], holder: str, folder: str) -> None:
    """Take the host's lock, which is in its folder of records, until this agent ends."""
    jobs = os.path.join(state_folder(), "jobs")
    folder = os.path.expanduser(folder)
    os.makedirs(folder, 0o700, exist_ok=True)
    descriptor = os.open(os.path.join(folder, "lock"), os.O_RDWR | os.O_CREAT, 0o600)
    _wait_for_lock(descriptor, emit)
    os.ftruncate(descriptor, 0)
    os.write(descriptor, "{} {} {}".format(os.getpid(), started_at(os.getpid()), holder).encode())
    _held.append(descriptor)

    # Each job has a log and a status file.
    for name in sorted(os.listdir(jobs))[: -2 * KEPT_JOBS]:
        with contextlib.suppress(FileNotFoundError):  # another host may share the folder
            os.remove(os.path.join(jobs, name))
    # A log is shortened when its command ends, but not if the connection was lost before that. So shorten the logs
    # of all commands that have ended, which are those with a status file.
    for status_path in glob.glob(glob.escape(jobs) + "/*.status"):
        _shorten_log(status_path[: -len("status")] + "log")


def still_here() -> None:
    """Show a run that waits for the lock that this one's controller has just been heard from."""
    for descriptor in _held:
        os.utime(descriptor)


class _GrowingFile:
    """Reads the lines of a file that a command is still writing."""

    def __init__(self, file: Any) -> None:
        self.descriptor = file.fileno()
        self.position = 0  # the command shares the descriptor's own
        self.unfinished_line = b""
        self.is_leaving_out = False  # the rest of a line that is too long

    def new_lines(self, has_ended: bool) -> Iterator[List[str]]:
        """Yield the lines that have been written so far, a block at a time."""
        size = os.fstat(self.descriptor).st_size
        while self.position < size:
            data = os.pread(self.descriptor, min(size - self.position, _BLOCK_BYTES), self.position)
            if not data:  # the command has cut the file short
                break
            self.position += len(data)
            data = data.replace(b"\r", b"\n")
            if self.is_leaving_out:
                _, line_end, data = data.partition(b"\n")
                self.is_leaving_out = not line_end
            whole_lines, _, self.unfinished_line = (self.unfinished_line + data).rpartition(b"\n")
            yield _lines_in(whole_lines)
            # Such a line may never end. It is not sent in pieces, since half of a secret would not be masked.
            if len(self.unfinished_line) > _LONGEST_LINE_BYTES:
                self.unfinished_line = b""
                self.is_leaving_out = True
                yield ["[a line of over {} kB is left out here]".format(_LONGEST_LINE_BYTES // 1000)]
        if has_ended:
            yield _lines_in(self.unfinished_line)


def _lines_in(data: bytes) -> List[str]:
    return [line for line in data.decode(errors="replace").split("\n") if line.strip()]


def _follow(files: List[Any], process: Any, emit: Callable[[Any], None]) -> None:
    """Send the lines that appear in the files as events, until the process ends."""
    waiter = waiter_for(process)
    growing = [_GrowingFile(file) for file in files]
    has_ended = False
    while not has_ended:
        waiter.join(0.1)
        has_ended = not waiter.is_alive()
        for file in growing:
            for lines in file.new_lines(has_ended):
                if lines:
                    emit({"lines": lines})


def _shorten_log(path: str) -> None:
    """Leave only the start and the end of a long log."""
    with contextlib.suppress(OSError), open(path, "r+b") as log:
        size = os.fstat(log.fileno()).st_size
        if size <= 3 * _KEPT_LOG_BYTES:
            return
        end = os.pread(log.fileno(), _KEPT_LOG_BYTES, size - _KEPT_LOG_BYTES)
        log.seek(_KEPT_LOG_BYTES)
        log.write("\n[{} bytes are left out here]\n".format(size - 2 * _KEPT_LOG_BYTES).encode() + end)
        log.truncate()


def _start_supervisor(job: Dict[str, Any], stdout: Any, stderr: Any) -> Any:
    supervisor = subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", SUPERVISOR],
        stdin=subprocess.PIPE,
        stdout=stdout,
        stderr=stderr,
        pass_fds=_held + turns + job["pass_fds"],
        start_new_session=True,
    )  # type: Any
    with supervisor.stdin:
        supervisor.stdin.write(json.dumps(job).encode())
    return supervisor


def _exit_status(path: str, program: str) -> int:
    try:
        with open(path) as file:
            return int(file.read())
    except (OSError, ValueError):
        raise Failure("{} was killed before it ended".format(program)) from None


def run_job(
    emit: Callable[[Any], None],
    argv: List[str],
    user: str,
    env: Dict[str, str],
    cwd: Optional[str],
    stdin: str,
    keep_log: bool,
    expand: bool,
    script: Optional[str],
    returns_output: bool,
    usual_cwd: Optional[str] = None,
) -> Dict[str, Any]:
    """Run a command to its end, with its lines as events. The result has its `status`, `stdout` and `stderr`.

    Unless it `returns_output`, the two streams go to one log, which keeps their order, and are empty in the result.
    With no `cwd`, it runs in `usual_cwd` if the account may enter that, and otherwise in its home.
    """
    entry = account_entry(user) if user else pwd.getpwuid(os.getuid())
    folder = os.path.join(state_folder(), "jobs")
    descriptor, log_path = tempfile.mkstemp(".log", time.strftime("%Y%m%d-%H%M%S-"), folder)
    status_path = log_path[: -len("log")] + "status"
    environment = environment_of(entry, env)
    job = {
        "argv": [expanded(word, environment) for word in argv] if expand else list(argv),
        "env": environment,
        "cwd": cwd,
        "usual_cwd": usual_cwd,
        "stdin": stdin,
        "account": entry.pw_name,
        "uid": entry.pw_uid,
        "gid": entry.pw_gid,
        "status": status_path,
        "pass_fds": [],
    }  # type: dict[str, Any]

    with contextlib.ExitStack() as open_files:
        log = open_files.enter_context(open(descriptor, "r+b"))
        if keep_log:
            open_files.callback(_shorten_log, log_path)
        else:
            os.remove(log_path)  # now, so that an interruption leaves no secret behind
        files = [log]
        if returns_output:
            files.append(open_files.enter_context(tempfile.TemporaryFile(dir=folder)))
        if script is not None:
            script_file = open_files.enter_context(script_as_file(entry, script))
            job["pass_fds"].append(script_file.fileno())
            job["argv"].append("/dev/fd/{}".format(script_file.fileno()))

        _follow(files, _start_supervisor(job, stdout=files[0], stderr=files[-1]), emit)

        result = {"status": _exit_status(status_path, argv[0]), "stdout": "", "stderr": ""}
        if returns_output:
            result.update(stdout=whole_output(files[0]), stderr=whole_output(files[1]))
    return result
