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

from provision.remote.files import digest, digest_of_stream, make_directory
from provision.remote.paths import Located, locate
from provision.remote.saved import save_copies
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


def members(path: str, known_as: str) -> Iterator[Member]:
    if not os.path.isfile(path):
        raise Failure("{} does not exist".format(known_as))
    is_tar = tarfile.is_tarfile(path)
    if not is_tar and not zipfile.is_zipfile(path):
        raise Failure("{} is not a tar or zip archive".format(os.path.basename(known_as)))
    for entry, content in tar_members(path) if is_tar else zip_members(path):
        entry["written"] = entry["name"].lstrip("/")
        entry["name"] = os.path.normpath(entry["name"].lstrip("/") or ".")
        if entry["name"].split("/")[0] == "..":
            raise Failure("the archive's member {} points outside the archive".format(entry["name"]))
        yield entry, content


def list_on_controller(path: str) -> List[Dict[str, Any]]:
    return [entry for entry, _ in members(path, path)]


def list_archive(path: str) -> List[Dict[str, Any]]:
    with locate(os.path.expanduser(path), follow=True) as archive:
        return [entry for entry, _ in members(archive.itself, path)]


@contextlib.contextmanager
def inside(folder: str, name: str) -> Iterator[Located]:
    """Locate a member's place. `folder` has no link in it."""
    with locate(os.path.join(folder, name)) as place:
        if not (place.path + "/").startswith(folder.rstrip("/") + "/"):
            raise Failure("the archive's member {} would be written through a link, outside {}".format(name, folder))
        yield place


def restore_owner(path: str, entry: Dict[str, Any]) -> None:
    """By name where the host knows it, and otherwise by number, as tar does."""
    uid, gid = entry["uid"], entry["gid"]
    with contextlib.suppress(KeyError):
        uid = pwd.getpwnam(entry["owner"]).pw_uid
    with contextlib.suppress(KeyError):
        gid = grp.getgrnam(entry["group"]).gr_gid
    os.lchown(path, uid, gid)


def write_member(path: str, entry: Dict[str, Any], content: Any) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        shutil.copyfileobj(content, file, 1 << 20)
        file.flush()
        os.utime(file.fileno(), (entry["modified"], entry["modified"]))
        os.fchmod(file.fileno(), entry["mode"] & 0o777)


def make_member(place: Located, entry: Dict[str, Any], content: Any, folder: str, names: Any) -> None:
    if entry["kind"] == "directory":
        if not os.path.isdir(place.entry):
            os.mkdir(place.entry)
        return
    if place.status is not None:
        os.remove(place.entry)
    if entry["kind"] == "link":
        os.symlink(entry["target"], place.entry)
    elif entry["kind"] == "hard":
        name = os.path.normpath(entry["target"])
        with inside(folder, (names or {}).get(name, name)) as original:
            os.link(original.entry, place.entry, follow_symlinks=False)
    else:
        write_member(place.entry, entry, content)


def save_overwritten(path: str, folder: str, names: Dict[str, str]) -> List[str]:
    """Save the files that unpacking would replace with something else. Returns the saved folder, if one was needed."""
    with locate(folder, follow=True) as destination:
        folder = destination.path
    incoming = {}  # type: dict[str, str | None]  # the members' digests
    overwritten = []
    with locate(os.path.expanduser(path), follow=True) as archive:
        for entry, content in members(archive.itself, path):
            name = names.get(entry["name"])
            if name is None or entry["kind"] in ("special", "directory"):
                continue
            with inside(folder, name) as place:
                if not place.is_file:
                    continue
                if entry["kind"] == "file":
                    incoming[entry["name"]] = digest_of_stream(content)
                elif entry["kind"] == "hard":
                    incoming[entry["name"]] = incoming.get(os.path.normpath(entry["target"]))
                if digest(place.itself) != incoming.get(entry["name"]):
                    overwritten.append(name)
    return [save_copies(folder, overwritten, os.path.basename(folder))] if overwritten else []


def unpack(path: str, folder: str, names: Any = None, keep_owners: bool = False) -> List[Dict[str, Any]]:
    """`names` maps the members that are wanted to their new names; None takes all as they are."""
    with locate(folder, follow=True) as destination:
        folder = destination.path
    unpacked = []
    with locate(os.path.expanduser(path), follow=True) as archive:
        for entry, content in members(archive.itself, path):
            name = entry["name"] if names is None else names.get(entry["name"])
            if name is None or entry["kind"] == "special":
                continue
            with inside(folder, name) as place:
                make_directory(os.path.dirname(place.path))
            with inside(folder, name) as place:
                make_member(place, entry, content, folder, names)
                if keep_owners and "uid" in entry and not os.getuid():
                    restore_owner(place.entry, entry)
            unpacked.append(entry)
    return unpacked


OPERATIONS = [list_archive, save_overwritten, unpack]  # type: list[Any]
