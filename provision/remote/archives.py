"""Tar and zip archives. No member may land outside the folder that it is unpacked into."""

import contextlib
import grp
import os
import pwd
import shutil
import stat
import tarfile
import time
import zipfile
from typing import Any, Dict, Iterator, List, Tuple

from provision.remote.wire import Failure

Member = Tuple[Dict[str, Any], Any]


def tar_members(path: str) -> Iterator[Member]:
    with tarfile.open(path) as archive:
        for member in archive:
            kinds = {"directory": member.isdir(), "link": member.issym(), "hard": member.islnk()}
            kind = next((kind for kind in kinds if kinds[kind]), "file" if member.isfile() else "special")
            entry = {"name": member.name, "kind": kind, "mode": member.mode & 0o7777, "size": member.size}
            entry.update(target=member.linkname, modified=member.mtime)
            entry.update(owner=member.uname, group=member.gname, uid=member.uid, gid=member.gid)
            yield entry, archive.extractfile(member) if kind == "file" else None


def zip_members(path: str) -> Iterator[Member]:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            mode = member.external_attr >> 16
            kind = "directory" if member.filename.endswith("/") else "link" if stat.S_ISLNK(mode) else "file"
            entry = {"name": member.filename, "kind": kind, "size": member.file_size}  # type: dict[str, Any]
            entry["mode"] = mode & 0o777 or (0o755 if kind == "directory" else 0o644)
            entry["target"] = archive.read(member).decode() if kind == "link" else ""
            entry["modified"] = time.mktime(member.date_time + (0, 0, -1))
            with archive.open(member) as content:
                yield entry, content


def members(path: str) -> Iterator[Member]:
    if not os.path.isfile(path):
        raise Failure("{} does not exist".format(path))
    is_tar = tarfile.is_tarfile(path)
    if not is_tar and not zipfile.is_zipfile(path):
        raise Failure("{} is not a tar or zip archive".format(os.path.basename(path)))
    for entry, content in tar_members(path) if is_tar else zip_members(path):
        entry["written"] = entry["name"].lstrip("/")
        entry["name"] = os.path.normpath(entry["name"].lstrip("/") or ".")
        if entry["name"].split("/")[0] == "..":
            raise Failure("the archive's member {} points outside the archive".format(entry["name"]))
        yield entry, content


def list_archive(path: str) -> List[Dict[str, Any]]:
    return [entry for entry, _ in members(os.path.expanduser(path))]


def inside(folder: str, name: str) -> str:
    path = os.path.join(folder, name)
    if not (os.path.realpath(os.path.dirname(path)) + "/").startswith(os.path.realpath(folder).rstrip("/") + "/"):
        raise Failure("the archive's member {} would be written through a link, outside {}".format(name, folder))
    return path


def restore_owner(path: str, entry: Dict[str, Any]) -> None:
    """By name where the host knows it, and otherwise by number, as tar does."""
    uid, gid = entry["uid"], entry["gid"]
    with contextlib.suppress(KeyError):
        uid = pwd.getpwnam(entry["owner"]).pw_uid
    with contextlib.suppress(KeyError):
        gid = grp.getgrnam(entry["group"]).gr_gid
    os.lchown(path, uid, gid)


def unpack(path: str, folder: str, names: Any = None, keep_owners: bool = False) -> List[Dict[str, Any]]:
    """`names` maps the members that are wanted to their new names; None takes all as they are."""
    unpacked = []
    for entry, content in members(os.path.expanduser(path)):
        name = entry["name"] if names is None else names.get(entry["name"])
        if name is None or entry["kind"] == "special":
            continue
        target = inside(folder, name)
        os.makedirs(target if entry["kind"] == "directory" else os.path.dirname(target), exist_ok=True)
        if entry["kind"] != "directory" and os.path.lexists(target):
            os.remove(target)
        if entry["kind"] == "link":
            os.symlink(entry["target"], target)
        elif entry["kind"] == "hard":
            original = os.path.normpath(entry["target"])
            os.link(inside(folder, (names or {}).get(original, original)), target, follow_symlinks=False)
        elif entry["kind"] == "file":
            with open(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                shutil.copyfileobj(content, file, 1 << 20)
            os.utime(target, (entry["modified"], entry["modified"]))
            os.chmod(target, entry["mode"] & 0o777)
        if keep_owners and "uid" in entry and not os.getuid():
            restore_owner(target, entry)
        unpacked.append(entry)
    return unpacked


OPERATIONS = [list_archive, unpack]  # type: list[Any]
