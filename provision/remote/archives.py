"""Listing and unpacking tar and zip archives. No member may land outside the folder that it is unpacked into.

A member is described by a dict with these keys:

name: its path, normalised and relative. `written` is the path as the archive spells it, less any leading slashes.
kind: "file", "directory", "link", "hard" (a hard link) or "special".
mode, size, modified: as the archive records them.
target: where a link points.
owner, group, uid, gid: in tar archives only.
"""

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

Member = Dict[str, Any]
MembersWithContent = Iterator[Tuple[Member, Any]]
_BLOCK_BYTES = 1 << 20


def _tar_kind(info: tarfile.TarInfo) -> str:
    if info.isdir():
        return "directory"
    if info.issym():
        return "link"
    if info.islnk():
        return "hard"
    if info.isfile():
        return "file"
    return "special"


def _tar_members(path: str) -> MembersWithContent:
    with tarfile.open(path) as archive:
        for info in archive:
            kind = _tar_kind(info)
            member = {
                "name": info.name,
                "kind": kind,
                "mode": info.mode & 0o7777,
                "size": info.size,
                "target": info.linkname,
                "modified": info.mtime,
                "owner": info.uname,
                "group": info.gname,
                "uid": info.uid,
                "gid": info.gid,
            }
            content = archive.extractfile(info) if kind == "file" else None
            yield member, content


def _zip_kind(name: str, unix_mode: int) -> str:
    if name.endswith("/"):
        return "directory"
    if stat.S_ISLNK(unix_mode):
        return "link"
    return "file"


def _zip_members(path: str) -> MembersWithContent:
    with zipfile.ZipFile(path) as archive:
        for info in archive.infolist():
            unix_mode = info.external_attr >> 16
            kind = _zip_kind(info.filename, unix_mode)
            mode = unix_mode & 0o777
            if not mode:  # an archive that was made on Windows has no modes
                mode = 0o755 if kind == "directory" else 0o644
            member = {
                "name": info.filename,
                "kind": kind,
                "size": info.file_size,
                "mode": mode,
                "target": archive.read(info).decode() if kind == "link" else "",
                "modified": time.mktime(info.date_time + (0, 0, -1)),  # zip records local time
            }
            with archive.open(info) as content:
                yield member, content


def _members(path: str, known_as: str) -> MembersWithContent:
    """Yield each member of an archive with a stream of its content. `known_as` is the archive's name in messages."""
    if not os.path.isfile(path):
        raise Failure("{} does not exist".format(known_as))
    if tarfile.is_tarfile(path):
        members = _tar_members(path)
    elif zipfile.is_zipfile(path):
        members = _zip_members(path)
    else:
        raise Failure("{} is not a tar or zip archive".format(os.path.basename(known_as)))
    for member, content in members:
        member["written"] = member["name"].lstrip("/")
        member["name"] = os.path.normpath(member["written"] or ".")
        if member["name"].split("/")[0] == "..":
            raise Failure("the archive's member {} points outside the archive".format(member["name"]))
        yield member, content


def list_on_controller(path: str) -> List[Dict[str, Any]]:
    """Return the members of an archive on the controller, which may have no /proc for `locate` to use."""
    return [member for member, _ in _members(path, path)]


def list_archive(path: str) -> List[Dict[str, Any]]:
    """Return the members of an archive on the host."""
    with locate(os.path.expanduser(path), follow=True) as archive:
        return [member for member, _ in _members(archive.itself, path)]


def _without_links(folder: str) -> str:
    with locate(folder, follow=True) as place:
        return place.path


@contextlib.contextmanager
def _locate_inside(folder: str, name: str) -> Iterator[Located]:
    """Locate a member's place, and fail if a link leads it out of `folder`. That must have no link in it."""
    with locate(os.path.join(folder, name)) as place:
        if not (place.path + "/").startswith(folder.rstrip("/") + "/"):
            raise Failure("the archive's member {} would be written through a link, outside {}".format(name, folder))
        yield place


def _restore_owner(path: str, member: Member) -> None:
    """Set the owner and group by name where the host knows the name, and otherwise by number, as tar does."""
    uid = member["uid"]
    gid = member["gid"]
    with contextlib.suppress(KeyError):
        uid = pwd.getpwnam(member["owner"]).pw_uid
    with contextlib.suppress(KeyError):
        gid = grp.getgrnam(member["group"]).gr_gid
    os.lchown(path, uid, gid)


def _write_file(path: str, member: Member, content: Any) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        shutil.copyfileobj(content, file, _BLOCK_BYTES)
        file.flush()
        os.utime(file.fileno(), (member["modified"], member["modified"]))
        os.fchmod(file.fileno(), member["mode"] & 0o777)


def _create_member(place: Located, member: Member, content: Any, folder: str, new_names: Dict[str, str]) -> None:
    if member["kind"] == "directory":
        if not os.path.isdir(place.entry):
            os.mkdir(place.entry)
        return
    if place.status is not None:
        os.remove(place.entry)
    if member["kind"] == "link":
        os.symlink(member["target"], place.entry)
    elif member["kind"] == "hard":
        target = os.path.normpath(member["target"])
        with _locate_inside(folder, new_names.get(target, target)) as original:
            os.link(original.entry, place.entry, follow_symlinks=False)
    else:
        _write_file(place.entry, member, content)


def save_overwritten(path: str, folder: str, names: Dict[str, str]) -> List[str]:
    """Save the files that `unpack` would replace with something else, given the same arguments.

    Return a list with the saved folder in it, or an empty list if nothing had to be saved.
    """
    folder = _without_links(folder)
    member_digests = {}  # type: dict[str, str | None]
    overwritten = []
    with locate(os.path.expanduser(path), follow=True) as archive:
        for member, content in _members(archive.itself, path):
            name = names.get(member["name"])
            if name is None or member["kind"] in ("special", "directory"):
                continue
            with _locate_inside(folder, name) as place:
                if not place.is_file:
                    continue
                if member["kind"] == "file":
                    member_digests[member["name"]] = digest_of_stream(content)
                elif member["kind"] == "hard":
                    member_digests[member["name"]] = member_digests.get(os.path.normpath(member["target"]))
                if digest(place.itself) != member_digests.get(member["name"]):
                    overwritten.append(name)
    if not overwritten:
        return []
    return [save_copies(folder, overwritten, os.path.basename(folder))]


def unpack(path: str, folder: str, names: Any = None, keep_owners: bool = False) -> List[Dict[str, Any]]:
    """Unpack an archive into a folder, and return the members that were unpacked. Special files are left out.

    `names` maps the members that are wanted to their new names. With None, all are unpacked under their own names.
    With `keep_owners`, root gives each member the owner that a tar archive records.
    """
    folder = _without_links(folder)
    unpacked = []
    with locate(os.path.expanduser(path), follow=True) as archive:
        for member, content in _members(archive.itself, path):
            name = member["name"] if names is None else names.get(member["name"])
            if name is None or member["kind"] == "special":
                continue
            with _locate_inside(folder, name) as place:
                make_directory(os.path.dirname(place.path))
            # It is located again, now that the folders above it exist.
            with _locate_inside(folder, name) as place:
                _create_member(place, member, content, folder, names or {})
                if keep_owners and "uid" in member and os.getuid() == 0:
                    _restore_owner(place.entry, member)
            unpacked.append(member)
    return unpacked
