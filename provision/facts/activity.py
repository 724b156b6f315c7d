"""Who is using a host: GPU jobs, logins, and programs that forbid a shutdown."""

import re
import shlex

COMPUTE_PROCESSES = ["nvidia-smi", "--query-compute-apps=pid,process_name", "--format=csv,noheader"]
SESSIONS = [
    "sh",
    "-c",
    """loginctl list-sessions --no-legend | while read -r id rest; do
    loginctl show-session -p Name -p Class -p State "$id"; echo; done""",
]
INHIBITORS = [
    *("busctl", "call", "org.freedesktop.login1", "/org/freedesktop/login1"),
    *("org.freedesktop.login1.Manager", "ListInhibitors"),
]
_DAEMONS = re.compile(r"(.*/)?(Xorg|Xwayland|nvidia-[\w-]+|nv-hostengine)")
# Programs that draw with Vulkan or encode video are listed as compute processes, though they compute nothing.
_DESKTOP_PROGRAMS = re.compile(
    r"(/usr/.*/|/snap/.*/)?"
    r"(gnome-[\w-]+|gsd-[\w-]+|gjs(-console)?|mutter[\w-]*|nautilus|ptyxis|kgx|loupe|papers|showtime|baobab|resources"
    r"|xdg-desktop-portal[\w-]*|snapd-desktop-integration|snap-store|update-manager|kwin_\w+|plasmashell)"
)
_GREETERS = {"gdm", "lightdm", "sddm"}


def compute_processes(text: str) -> list[str]:
    """Describe the jobs that nvidia-smi lists. The desktop's own programs and NVIDIA's daemons are no jobs."""
    jobs = []
    for pid, command in re.findall(r"(?m)^(\d+), (.*)$", text):
        program = command.partition(" --")[0]
        if not _DAEMONS.fullmatch(program) and not _DESKTOP_PROGRAMS.fullmatch(program):
            jobs.append(f"pid {pid} ({command})")
    return list(dict.fromkeys(jobs))


def logged_in(sessions: str, who: str) -> set[str]:
    """Return the accounts that logind or `who` knows of. Either may miss some: newer systems keep no utmp."""
    accounts = {line.split()[0] for line in who.splitlines() if line.strip()}
    for paragraph in sessions.split("\n\n"):
        session = dict(re.findall(r"(?m)^(\w+)=(.*)$", paragraph))
        if session.get("Class", "").startswith("user") and session.get("State") != "closing":
            accounts.add(session["Name"])
    return accounts - _GREETERS


def shutdown_inhibitors(reply: str) -> list[str]:
    """Describe the inhibitors that block a reboot. Those that only delay it, as unattended-upgrades' does, do not."""
    fields = shlex.split(reply)[2:]  # after the signature and the count
    blocking = []
    for start in range(0, len(fields), 6):
        what, who, why, mode, _, pid = fields[start : start + 6]
        if "shutdown" in what.split(":") and mode.startswith("block"):
            blocking.append(f"{who} (pid {pid}: {why})")
    return blocking
