"""The caller's side of SSH: keys, known_hosts and configs."""

from pathlib import Path
from typing import Any

from .errors import run_tool
from .sources import write

GENERATED = ("ssh_config", "maintenance_config", "known_hosts", "maintenance_known_hosts")
KEY_FILES = {"login": "id_ed25519", "maintenance": "maintenance_key"}


def generate_key(path: Path) -> str:
    """The public half of the key at `path`, which is made if it is missing."""
    if not path.exists():
        run_tool("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path)
    return path.with_suffix(".pub").read_text().strip()


def public_keys(directory: Path) -> dict[str, str]:
    return {use: generate_key(directory / name) for use, name in KEY_FILES.items()}


def write_configs(directory: Path, hosts: dict[str, dict[str, Any]]) -> None:
    known = "".join(f"[{host['address']}]:{host['port']} {host['host_key']}\n" for host in hosts.values())
    # Sandbox.run has files of its own, so that it still works after a test has spoiled the others.
    for config, key, known_hosts, extra in (
        ("ssh_config", KEY_FILES["login"], "known_hosts", ""),
        ("maintenance_config", KEY_FILES["maintenance"], "maintenance_known_hosts", "    BatchMode yes\n"),
    ):
        write(directory / known_hosts, known)
        entries = [_entry(host, directory / key, directory / known_hosts) + extra for host in hosts.values()]
        write(directory / config, "\n".join(entries))


def _entry(host: dict[str, Any], key: Path, known_hosts: Path) -> str:
    return (
        f"Host {host['name']}\n"
        f"    HostName {host['address']}\n"
        f"    Port {host['port']}\n"
        "    User lab\n"
        f"    IdentityFile {_quoted(key)}\n"
        "    IdentitiesOnly yes\n"
        f"    UserKnownHostsFile {_quoted(known_hosts)}\n"
        "    StrictHostKeyChecking yes\n"
    )


def _quoted(path: Path) -> str:
    return f'"{path}"' if " " in str(path) else str(path)
