"""Taking one host out of a known_hosts file."""

import os
import re
import shutil
from dataclasses import dataclass, field

from provision.transport.ssh_config import openssh


@dataclass(frozen=True)
class RunKeys:
    renewed: frozenset[str]  # the hosts whose key may have changed
    accepted: dict[str, str] = field(default_factory=dict)  # in this run, so that a reboot cannot bring another machine
    replaced: dict[str, list[str]] = field(default_factory=dict)


def _without(line: bytes, name: str) -> bytes:
    names, space, rest = line.lstrip().partition(b" ")
    if names.startswith((b"@", b"|")):
        return line * names.startswith(b"@")
    others = [each for each in names.split(b",") if each.lower() != name.lower().encode()]
    return b",".join(others) + space + rest if others else b""


def forget(name: str, file: str) -> None:
    """`ssh-keygen -R` would also drop the other hosts that share a line or a pattern with it."""
    found = set(
        map(int, re.findall(r"(?m)^# Host .* found: line (\d+)", openssh("ssh-keygen", "-F", name, "-f", file).stdout))
    )
    path = os.path.realpath(file)
    with open(path, "rb") as old, open(partial := f"{path}.{os.getpid()}.partial", "wb") as new:
        shutil.copymode(path, partial)
        new.writelines(_without(line, name) if number in found else line for number, line in enumerate(old, 1))
    os.replace(partial, path)
