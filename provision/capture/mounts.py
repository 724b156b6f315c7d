"""Describes the disks and network folders in /etc/fstab for the `mounts` role."""

import re

from provision import remote
from provision.capture.findings import Findings, Variables
from provision.engine.host import Host
from provision.facts.files import joined_text
from provision.model import fstab
from provision.model.paths import is_within
from provision.model.secrets import mask
from provision.model.summary import Loss
from provision.transport.calls import Call

_LOGIN_IN_SOURCE = re.compile(r":[^/].*@")  # as in `me:word@host`


def _lasting_source(host: Host, source: str) -> str:
    """Return a disk's UUID in place of a name such as /dev/sdb1, which may be another disk's after a reinstall."""
    if not source.startswith(("/dev/sd", "/dev/nvme", "/dev/vd")):
        return source
    uuid = host.session().run_readonly(["lsblk", "-ndo", "UUID", source])["stdout"].strip()
    return f"UUID={uuid}" if uuid else source


def _describe_mount(host: Host, entry: fstab.Entry) -> Variables:
    mount: Variables = {"path": entry.path, "src": _lasting_source(host, entry.source)}
    if entry.fstype not in ("auto", "none"):
        mount["fstype"] = entry.fstype
    if entry.options:
        mount["opts"] = ",".join(entry.options)
    if is_within(host.facts.accounts[host.facts.login].home, entry.path):
        mount["over_files"] = True  # Ubuntu's installer will have made the login a home there
    return mount


def _why_left_out(host: Host, entry: fstab.Entry) -> str | None:
    options = ",".join(entry.options)
    if mask(options) != options or mask(entry.source) != entry.source or _LOGIN_IN_SOURCE.search(entry.source):
        return "its line holds a password"
    if fstab.is_the_systems(entry.path):
        return "it is the system's own, which Ubuntu's installer sets up"
    if entry.is_on_network or entry.fstype == "tmpfs":
        return None

    is_from_a_file = entry.source.startswith("/") and not entry.source.startswith("/dev/")
    status = host.agent.ask(Call(remote.disks.mount_status, path=entry.path, source=entry.source))
    where_its_files_are = []
    if is_from_a_file:
        where_its_files_are.append(entry.source)
    elif status["mounted"]:
        where_its_files_are.append(entry.path)
    if host.agent.ask(Call(remote.disks_to_wipe.wiped_among, paths=where_its_files_are)):
        return "it is on the disk that would be wiped"
    if status["is_missing"] and "noauto" not in entry.options:
        return f"{entry.source} is not there"
    return None


def describe_mounts(host: Host, findings: Findings) -> Variables:
    found = host.agent.ask(Call(remote.files.find, patterns=[fstab.PATH], content=1 << 20, follow=True))
    text = joined_text(found)
    mounts: dict[str, Variables] = {}
    left_out = []
    for line in text.splitlines():
        entry = fstab.parse_line(line)
        if entry is None or entry.fstype == "swap" or entry.path in ("/", "/boot", "/boot/efi", "none"):
            continue
        if reason := _why_left_out(host, entry):
            findings.notes.append(f"the mount of {entry.path} is left out, since {reason}")
            left_out.append(entry.path)
        else:
            mounts[entry.path] = _describe_mount(host, entry)
    if left_out:
        detail = f"what it mounts on {', '.join(left_out)}"
        findings.losses.append(Loss("edited", fstab.PATH, "root", len(text.encode()), detail))
    if not mounts:
        return {}
    findings.roles.append("mounts")
    return {"mounts_list": list(mounts.values())}
