"""Who a disruptive step or a reboot would interrupt."""

from provision.engine.host import Host
from provision.facts.parsers import compute_processes
from provision.model.change import abridged

IF_STILL_IN_USE = "; apply leaves it as it is while that runs"


class HeldBack(Exception):
    """The work stops here for now, and the host is sound."""


def stop_if_in_use(host: Host, what: str, rebooting: bool) -> None:
    session = host.session()
    jobs = compute_processes(
        session.look(["nvidia-smi", "--query-compute-apps=pid,process_name", "--format=csv,noheader"], timeout=30)[
            "stdout"
        ]
    )
    reasons = [f"the GPU is in use by {', '.join(jobs[:5])}"] if jobs else []
    present = (
        {line.split()[0] for line in session.look(["who"])["stdout"].splitlines() if line.strip()}
        if rebooting
        else set()
    )
    if others := sorted(present - {host.agent.login, "gdm", "lightdm"}):
        reasons.append(f"{', '.join(others)} {'are' if others[1:] else 'is'} logged in")
    if reasons:
        raise HeldBack(f"{what} is held back: {' and '.join(reasons)}; apply again later, or with --force")


def env_users(host: Host, folder: str) -> str | None:
    """The programs that are running from an env, in words."""
    processes = [f"pid {each['pid']} ({each['command']})" for each in host.session().do("processes_in", prefix=folder)]
    return f"the env {folder.rpartition('/')[2]} is in use by {abridged(processes)}" if processes else None
