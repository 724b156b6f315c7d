"""What is people's own on a host: the programs that they run, and the files that they keep to themselves."""

import glob
import os
import pwd
import re
import stat
from typing import Any, Dict, List, NamedTuple

from provision.remote.probes import read
from provision.remote.wire import BOOTSTRAP_READY

_FIRST_PERSONS_UID = 1000
_HIGH_SYSTEM_UIDS = range(61184, 65536)  # systemd's dynamic users, and `nobody`
# Whatever its account, a process in one of these control groups was started by somebody.
_SOMEBODYS_CGROUP = re.compile(
    r"/user-(0|\d{4,})\.slice/"  # a login, which is also where sudo leaves a job
    r"|/run-[^/]*\.(service|scope)"  # systemd-run
    r"|docker[-/][0-9a-f]{12}|libpod|kubepods|lxc\.pay|machine\.slice"  # a container or a guest
    r"|job_\d"  # a batch job
)
# The names of the programs that run just because somebody is logged in.
_PART_OF_A_LOGIN = re.compile(
    r"sshd.*|sftp-server|systemd|\(sd-.*|dbus-.*|(ssh|gpg)-agent|dirmngr|keyboxd|login|sudo|su"
    r"|pipewire.*|wireplumber|pulseaudio|xdg-.*|gvfs.*|tracker-.*|goa-.*"
)
_SHELL = re.compile(r"-?(ba|z|da|fi|t?c|k)?sh")
# The three lines of /proc/PID/status that are needed, each with its first value.
_STATUS_FIELD = re.compile(r"(?m)^(Name|PPid|Uid):\t([^\t\n]*)")

_Process = NamedTuple("_Process", [("name", str), ("parent", int), ("uid", int), ("argv", List[str]), ("cgroup", str)])


def _processes() -> Dict[int, _Process]:
    """Return the running processes by id, without the kernel's own threads, which have no command line."""
    processes = {}
    for folder in glob.glob("/proc/[0-9]*"):
        fields = dict(_STATUS_FIELD.findall(read(folder + "/status")))
        argv = read(folder + "/cmdline").split("\0")[:-1]
        if not argv or len(fields) != 3:
            continue
        processes[int(os.path.basename(folder))] = _Process(
            name=fields["Name"],
            parent=int(fields["PPid"]),
            uid=int(fields["Uid"]),
            argv=argv,
            cgroup=read(folder + "/cgroup"),
        )
    return processes


def _is_work(process: _Process) -> bool:
    """Return whether somebody started this process to get something done."""
    is_persons = process.uid >= _FIRST_PERSONS_UID and process.uid not in _HIGH_SYSTEM_UIDS
    if not is_persons and not _SOMEBODYS_CGROUP.search(process.cgroup):
        return False
    has_only_options = all(word.startswith("-") for word in process.argv[1:])
    if _SHELL.fullmatch(process.name) and has_only_options:  # an idle shell
        return False
    if any(BOOTSTRAP_READY.decode() in word for word in process.argv):  # one of our agents
        return False
    return not _PART_OF_A_LOGIN.fullmatch(process.name)


def _descends_from_agent(process: _Process, processes: Dict[int, _Process]) -> bool:
    ancestor = process.parent
    while ancestor in processes and ancestor != os.getpid():
        ancestor = processes[ancestor].parent
    return ancestor == os.getpid()


def peoples_processes() -> List[Dict[str, Any]]:
    """Return the `pid` and `command` of each process that is somebody's work. An idle login does not count."""
    processes = _processes()
    work = []
    for pid, process in sorted(processes.items()):
        if not _descends_from_agent(process, processes) and _is_work(process):
            work.append({"pid": pid, "command": process.name})
    return work


def _is_closed_to_others(path: str) -> bool:
    path = os.path.realpath(path)
    needed_permission = stat.S_IROTH
    while path != "/":
        if os.path.exists(path) and not os.stat(path).st_mode & needed_permission:
            return True
        path = os.path.dirname(path)
        needed_permission = stat.S_IXOTH  # the folders above only have to be entered
    return False


def closed_to_others(paths: List[str]) -> List[str]:
    """Return the paths that an ordinary account could not read, because of their own mode or that of a folder above."""
    return [path for path in paths if _is_closed_to_others(path)]


def accounts_reading(script: str) -> List[str]:
    """Return the accounts whose start-up files name a script. Only the accounts that the host can list are found."""
    names = []
    for entry in pwd.getpwall():
        if entry.pw_shell.endswith(("nologin", "false")):
            continue
        if any(script in read(os.path.join(entry.pw_dir, name)) for name in (".bashrc", ".zshenv")):
            names.append(entry.pw_name)
    return names
