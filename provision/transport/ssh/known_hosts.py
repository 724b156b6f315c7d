"""Reads and edits known_hosts files. `ssh-keygen` does the lookup, so hashed names and wildcards work."""

import os
import re
import shutil
import threading
from dataclasses import dataclass, field

from provision.transport.ssh.config import Hop, run_openssh

# As `ssh-keygen -F` prints it before each match: "# Host box found: line 3".
_FOUND_AT_LINE = re.compile(r"(?m)^# Host .* found: line (\d+)")


def _set_event() -> threading.Event:
    event = threading.Event()
    event.set()
    return event


@dataclass(frozen=True)
class RunKeys:
    """What has been decided about host keys in one run."""

    # The inventory's names of the hosts that `--new-host-key` names.
    replaceable: frozenset[str]
    # Keys in base64, by their name in known_hosts. "" stands for one that was refused, or that only ssh has seen.
    # They are kept so that a reboot cannot bring another machine.
    accepted: dict[str, str] = field(default_factory=dict)
    # What to tell the user, by the inventory's name of the host.
    replacement_notes: dict[str, list[str]] = field(default_factory=dict)
    # It is clear while the input is being checked. Nobody is asked about a key then, and none is recorded.
    may_decide: threading.Event = field(default_factory=_set_event)

    def may_replace(self, inventory_name: str | None, key_name: str) -> bool:
        """Return whether a host's known key may be replaced now. That is allowed only at its first login of the run."""
        return inventory_name in self.replaceable and key_name not in self.accepted


@dataclass(frozen=True)
class KnownKey:
    """One line of a known_hosts file."""

    marker: str  # @revoked, @cert-authority, or "" for an ordinary key
    kind: str  # such as ssh-ed25519
    key: str  # in base64
    file: str

    @property
    def is_ordinary(self) -> bool:
        return not self.marker

    @property
    def is_revoked(self) -> bool:
        return self.marker == "@revoked"


def _look_up(name: str, file: str) -> str:
    return run_openssh("ssh-keygen", "-F", name, "-f", file).stdout


def known_keys(hop: Hop, name: str) -> list[KnownKey]:
    """Return the entries for a name in all the known_hosts files of a hop."""
    entries = []
    for file in hop.existing_known_hosts():
        for line in _look_up(name, file).splitlines():
            if line.startswith("#"):
                continue
            words = line.split()
            marker = words.pop(0) if line.startswith("@") else ""
            if len(words) >= 3:
                _names, kind, key, *_comment = words
                entries.append(KnownKey(marker, kind, key, file))
    return entries


def has_certificate_authority(hop: Hop) -> bool:
    """Return whether a `@cert-authority` line applies to the hop."""
    for file in hop.existing_known_hosts():
        # Most files have no such line, and reading one is much quicker than running ssh-keygen.
        with open(file, "rb") as known_hosts:
            has_any = b"@cert-authority" in known_hosts.read()
        if has_any and "@cert-authority" in _look_up(hop.key_name, file):
            return True
    return False


def add_line(line: str, file: str) -> None:
    """Append a line to a known_hosts file, which need not exist yet or end with a newline."""
    os.makedirs(os.path.dirname(os.path.abspath(file)), 0o700, exist_ok=True)
    with open(file, "a+b") as known_hosts:
        known_hosts.seek(0)
        content = known_hosts.read()
        if content and not content.endswith(b"\n"):
            line = f"\n{line}"
        known_hosts.write(f"{line}\n".encode())


def remove_host(name: str, file: str) -> None:
    """Take one host out of a known_hosts file.

    `ssh-keygen -R` is not used, since it would also drop the other hosts that share a line or a pattern with it.
    """
    matching_lines = {int(number) for number in _FOUND_AT_LINE.findall(_look_up(name, file))}
    path = os.path.realpath(file)
    partial_path = f"{path}.{os.getpid()}.partial"
    with open(path, "rb") as old, open(partial_path, "wb") as new:
        shutil.copymode(path, partial_path)
        for number, line in enumerate(old, 1):
            new.write(_without_host(line, name) if number in matching_lines else line)
    os.replace(partial_path, path)


def _without_host(line: bytes, name: str) -> bytes:
    """Return what is to remain of a line that matches a host, which may be nothing."""
    names, space, rest = line.lstrip().partition(b" ")
    if names.startswith(b"@"):  # a revocation or an authority stays in force
        return line
    if names.startswith(b"|"):  # a hashed line is for one host alone
        return b""
    other_names = [other for other in names.split(b",") if other.lower() != name.lower().encode()]
    if not other_names:
        return b""
    return b",".join(other_names) + space + rest
