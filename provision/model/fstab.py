"""Reads and writes the lines of /etc/fstab."""

import posixpath
import re
from typing import NamedTuple

from provision.model.paths import is_within

PATH = "/etc/fstab"
# One that runs under FUSE has two names, such as `glusterfs` in fstab and `fuse.glusterfs` once it is mounted.
_NETWORK_TYPE = re.compile(r"(fuse\.)?(nfs4?|cifs|smb3|lustre|gpfs|beegfs|ceph\S*|afs|wekafs|sshfs|glusterfs)")
_SYSTEM_FOLDERS = ("/bin", "/boot", "/dev", "/etc", "/lib", "/proc", "/root", "/run", "/sbin", "/sys", "/var/lib/dpkg")
_NEVER_HIDDEN = ("/", "/usr", "/usr/bin", "/usr/lib", "/usr/sbin", "/var", "/var/lib", "/var/lib/provision")
_OCTAL_ESCAPE = re.compile(r"\\([0-7]{3})")  # a space is written \040


def is_network_type(fstype: str) -> bool:
    return bool(_NETWORK_TYPE.fullmatch(fstype))


class Entry(NamedTuple):
    source: str
    path: str
    fstype: str
    options: tuple[str, ...]

    @property
    def is_on_network(self) -> bool:
        return is_network_type(self.fstype)

    def line(self, dump: int | None = None, passno: int | None = None) -> str:
        fields = [self.source, self.path, self.fstype, ",".join(self.options) or "defaults"]
        escaped = [re.sub(r"[\s\\]", lambda found: f"\\{ord(found[0]):03o}", field) for field in fields]
        if passno is None:
            # These are the file systems that need fsck to look at them before they are mounted.
            passno = 2 if self.fstype.startswith("ext") else 0
        return f"{' '.join(escaped)} {dump or 0} {passno}\n"


def parse_line(line: str) -> Entry | None:
    """Return a line's entry, or None for a comment or a line that has none."""
    fields = [_OCTAL_ESCAPE.sub(lambda found: chr(int(found[1], 8)), field) for field in line.split()]
    if len(fields) < 3 or fields[0].startswith("#"):
        return None
    options = fields[3].split(",") if len(fields) > 3 else []
    return Entry(fields[0], fields[1].rstrip("/") or "/", fields[2], without_defaults(options))


def without_defaults(options: list[str]) -> tuple[str, ...]:
    return tuple(option for option in options if option not in ("", "defaults"))


def is_the_systems(path: str) -> bool:
    """Return whether the host could not boot, or provision not work, with something else mounted here."""
    path = "/" + posixpath.normpath(path).lstrip("/")
    if path == "/dev/shm":  # frameworks' data loaders need a large one
        return False
    return path in _NEVER_HIDDEN or any(is_within(path, folder) for folder in _SYSTEM_FOLDERS)
