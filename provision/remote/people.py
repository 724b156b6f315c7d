"""What is people's own on a host: the programs that they run, and the files that they keep to themselves."""

import glob
import os
import re
import stat
from typing import Any, Dict, List

from provision.remote.probes import read
from provision.remote.wire import BOOTSTRAP_READY

FIRST_PERSON = 1000
_SYSTEMS_OWN_IDS = range(61184, 65536)  # systemd's dynamic users, and `nobody`
# Whatever its account, a process in one of these control groups was started by somebody.
_SOMEBODYS_GROUP = re.compile(
    r"/user-(0|\d{4,})\.slice/"  # a login, which is also where sudo leaves a job
    r"|/run-[^/]*\.(service|scope)"  # systemd-run
    r"|docker[-/][0-9a-f]{12}|libpod|kubepods|lxc\.pay|machine\.slice"  # a container or a guest
    r"|job_\d"  # a batch job
)
_PART_OF_A_LOGIN = re.compile(
    r"sshd.*|sftp-server|systemd|\(sd-.*|dbus-.*|(ssh|gpg)-agent|dirmngr|keyboxd|login|sudo|su"
    r"|pipewire.*|wireplumber|pulseaudio|xdg-.*|gvfs.*|tracker-.*|goa-.*"
)
_SHELL = re.compile(r"-?(ba|z|da|fi|t?c|k)?sh")


def _processes() -> Dict[int, Dict[str, Any]]:
    found = {}
    for folder in glob.glob("/proc/[0-9]*"):
        fields = dict(re.findall(r"(?m)^(Name|PPid|Uid):\t([^\t\n]*)", read(folder + "/status")))
        words = read(folder + "/cmdline").split("\0")[:-1]
        if words and len(fields) == 3:  # the kernel's own threads have no command line
            process = {"name": fields["Name"], "parent": int(fields["PPid"]), "uid": int(fields["Uid"])}
            found[int(os.path.basename(folder))] = dict(process, words=words, group=read(folder + "/cgroup"))
    return found


def _is_work(process: Dict[str, Any]) -> bool:
    is_person = process["uid"] >= FIRST_PERSON and process["uid"] not in _SYSTEMS_OWN_IDS
    if not is_person and not _SOMEBODYS_GROUP.search(process["group"]):
        return False
    is_idle_shell = _SHELL.fullmatch(process["name"]) and all(word.startswith("-") for word in process["words"][1:])
    is_an_agent = any(BOOTSTRAP_READY.decode() in word for word in process["words"])
    return not (is_idle_shell or is_an_agent or _PART_OF_A_LOGIN.fullmatch(process["name"]))


def peoples_processes() -> List[Dict[str, Any]]:
    """Return what a reboot would end that is somebody's work. An idle login is none."""
    processes = _processes()
    found = []
    for pid, process in sorted(processes.items()):
        ancestor = process["parent"]
        while ancestor in processes and ancestor != os.getpid():
            ancestor = processes[ancestor]["parent"]
        if ancestor != os.getpid() and _is_work(process):
            found.append({"pid": pid, "command": process["name"]})
    return found


def closed_to_others(paths: List[str]) -> List[str]:
    """Return the paths that an ordinary account could not read, for their own mode or that of a folder above."""
    closed = []
    for path in paths:
        here, needed = os.path.realpath(path), stat.S_IROTH
        while here != "/":
            if os.path.exists(here) and not os.stat(here).st_mode & needed:
                closed.append(path)
                break
            here, needed = os.path.dirname(here), stat.S_IXOTH
    return closed


OPERATIONS = [peoples_processes, closed_to_others]  # type: list[Any]
