"""Who is using a host: GPU jobs, logins, and programs that forbid a shutdown. Each has a command and a parser."""

import re
import shlex
from collections.abc import Mapping

COMPUTE_PROCESSES = ["nvidia-smi", "--query-compute-apps=pid,process_name", "--format=csv,noheader"]
SESSIONS = [
    "sh",
    "-c",
    """loginctl list-sessions --no-legend | while read -r id rest; do
    loginctl show-session -p Name -p Class -p State "$id"; echo; done""",
]
INHIBITORS = [
    "busctl",
    "call",
    "org.freedesktop.login1",
    "/org/freedesktop/login1",
    "org.freedesktop.login1.Manager",
    "ListInhibitors",
]

# As in "860, python3".
_PROCESS_LINE = re.compile(r"(?m)^(\d+), (.*)$")
_DAEMONS = re.compile(r"(.*/)?(Xorg|Xwayland|nvidia-[\w-]+|nv-hostengine)")
# Programs that draw with Vulkan or encode video are listed as compute processes, though they compute nothing.
_DESKTOP_PROGRAMS = re.compile(
    r"(/usr/.*/|/snap/.*/)?"
    r"(gnome-[\w-]+|gsd-[\w-]+|gjs(-console)?|mutter[\w-]*|nautilus|ptyxis|kgx|loupe|papers|showtime|baobab|resources"
    r"|xdg-desktop-portal[\w-]*|snapd-desktop-integration|snap-store|update-manager|kwin_\w+|plasmashell)"
)
# As in "Class=user".
_SESSION_PROPERTY = re.compile(r"(?m)^(\w+)=(.*)$")
# The accounts that show the login screen.
_GREETERS = {"gdm", "lightdm", "sddm"}
_FIELDS_PER_INHIBITOR = 6


def compute_processes(text: str) -> list[str]:
    """Describe the jobs that nvidia-smi lists. The desktop's own programs and NVIDIA's daemons are not jobs."""
    jobs = []
    for pid, command in _PROCESS_LINE.findall(text):
        program, _, _options = command.partition(" --")
        if _DAEMONS.fullmatch(program) or _DESKTOP_PROGRAMS.fullmatch(program):
            continue
        job = f"pid {pid} ({command})"
        if job not in jobs:  # a process is listed once for each GPU that it uses
            jobs.append(job)
    return jobs


def logged_in(sessions: str, who: str) -> set[str]:
    """Return the accounts that are logged in, from the output of SESSIONS and of `who`.

    Both are needed, since either may miss some. Newer systems keep no utmp, which `who` reads.
    """
    accounts = {line.split()[0] for line in who.splitlines() if line.strip()}
    for paragraph in sessions.split("\n\n"):
        session = dict(_SESSION_PROPERTY.findall(paragraph))
        is_a_person = session.get("Class", "").startswith("user")
        if is_a_person and session.get("State") != "closing":
            accounts.add(session["Name"])
    return accounts - _GREETERS


def shutdown_inhibitors(reply: str) -> list[str]:
    """Describe the inhibitors that block a reboot, leaving out those that only delay it, like unattended-upgrades."""
    fields = shlex.split(reply)[2:]  # after the signature and the count
    blocking = []
    for start in range(0, len(fields), _FIELDS_PER_INHIBITOR):
        what, who, why, mode, _uid, pid = fields[start : start + _FIELDS_PER_INHIBITOR]
        if "shutdown" in what.split(":") and mode.startswith("block"):
            blocking.append(f"{who} (pid {pid}: {why})")
    return blocking


def describe_process(process: Mapping[str, object]) -> str:
    """Return a process that the agent has listed, as messages name it."""
    return f"pid {process['pid']} ({process['command']})"
