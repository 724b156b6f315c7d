"""Reading and changing files. Contents are replaced atomically, with owner and mode kept.

Every path goes through `locate`, so an account cannot redirect root by swapping a link in its own folder.
shutil and tempfile are imported where they are used: a run that only reads starts sooner without them.
"""

import base64
import contextlib
import glob
import grp
import hashlib
import os
import pwd
import stat
import time
from typing import Any, Dict, List, Optional

from provision.remote.atomic import file_that_replaces, name_that_replaces, remove_entry, temporary_name
from provision.remote.attributes import apply_attributes, gid_of, inherit_attributes, uid_of
from provision.remote.commands import run
from provision.remote.mounts import refuse_mounts_in
from provision.remote.paths import O_PATH, Located, locate, name_of, path_of
from provision.remote.wire import Failure, encode

_KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "link"}
_BLOCK_BYTES = 1 << 20


def digest_of_stream(stream: Any, algorithm: str = "sha256") -> str:
    hasher = hashlib.new(algorithm)
    while True:
        block = stream.read(_BLOCK_BYTES)
        if not block:
            return hasher.hexdigest()
        hasher.update(block)


def digest(path: str, algorithm: str = "sha256") -> str:
    """Return the digest of a file's content, in hexadecimal."""
    with open(path, "rb") as file:
        return digest_of_stream(file, algorithm)


def refuse_others_links(path: str) -> None:
    """Fail if the path leads, through an account's link, to something that the account does not own."""
    with locate(path, follow=True):
        pass


def read_up_to(file: Any, limit: int) -> bytes:
    """Read in small blocks, since a file under /proc/sys refuses one large read."""
    blocks = []
    while limit > 0:
        block = file.read(min(limit, 1 << 16))
        if not block:
            break
        blocks.append(block)
        limit -= len(block)
    return b"".join(blocks)


def describe(path: str, follow: bool = False, content: int = 0, checksum: Optional[str] = None) -> Dict[str, Any]:
    """Return what is at a path. With `follow`, a link at its end is followed, and the result is about its target.

    The result has the `path`, and a `kind`: "absent", "file", "directory", "link" or "special". If a folder on the way
    is a link, it has the `real_path` too. Whatever exists also has `mode`, `uid`, `gid`, `owner`, `group`, `size`,
    `inode`, and the times `modified` and `changed`. A link has its `target` as written, the `resolved` path, and
    whether it is `broken`. A file has its `content`, in base64, if it is no larger than `content` bytes, and its
    `checksum` if that argument names an algorithm.
    """
    path = os.path.normpath(os.path.expanduser(path))
    with locate(path, follow) as place:
        if follow:
            path = place.path
        status = place.status
        where = {"path": path} if path == place.path else {"path": path, "real_path": place.path}
        if status is None:
            return dict(where, kind="absent")
        kind = _KINDS.get(stat.S_IFMT(status.st_mode), "special")
        description = {
            **where,
            "kind": kind,
            "mode": stat.S_IMODE(status.st_mode),
            "uid": status.st_uid,
            "gid": status.st_gid,
            "size": status.st_size,
            "inode": status.st_ino,
            "owner": name_of(pwd.getpwuid, status.st_uid),
            "group": name_of(grp.getgrgid, status.st_gid),
            "modified": status.st_mtime,
            "changed": status.st_ctime,
        }
        if kind == "link":
            description["target"] = os.readlink(place.entry)
            description["resolved"] = os.path.realpath(path)
            description["broken"] = not os.path.exists(path)
        if kind == "file" and content and status.st_size <= content:
            with open(place.itself, "rb") as file:
                description["content"] = encode(read_up_to(file, content))
        if kind == "file" and checksum:
            description["checksum"] = digest(place.itself, checksum)
    return description


def describe_all(
    paths: List[str], follow: bool = False, content: int = 0, checksum: Optional[str] = None
) -> List[Dict[str, Any]]:
    """Return what `describe` says of each path."""
    return [describe(path, follow, content, checksum) for path in paths]


def find(patterns: List[str], content: int = 0, follow: bool = False) -> List[Dict[str, Any]]:
    """Return what `describe` says of each path that matches a glob pattern, except those this account may not read.

    The `path` in each is the one that matched, even where a link was followed.
    """
    descriptions = []
    for pattern in patterns:
        for path in sorted(glob.glob(os.path.expanduser(pattern))):
            with contextlib.suppress(OSError):
                description = describe(path, follow, content)
                description["path"] = path
                descriptions.append(description)
    return descriptions


def names_in_folder(path: str) -> List[str]:
    """Return the names in a folder, hidden ones included. There are none if it is missing."""
    path = os.path.expanduser(path)
    return sorted(os.listdir(path)) if os.path.isdir(path) else []


def tree(path: str) -> List[Dict[str, Any]]:
    """Return what `describe` says of everything below a folder."""
    descriptions = []
    for folder, subfolders, names in os.walk(os.path.expanduser(path)):
        for name in subfolders + names:
            descriptions.append(describe(os.path.join(folder, name)))
    return descriptions


def set_attributes(
    path: str, mode: Optional[int] = None, owner: Optional[str] = None, group: Optional[str] = None
) -> None:
    """Set those attributes that are not None. A link is not followed: it gets the owner and group, and has no mode."""
    with locate(path) as place:
        if not place.is_link:
            apply_attributes(place.itself, mode, owner, group)
        elif owner is not None or group is not None:
            os.lchown(place.entry, uid_of(owner), gid_of(group))


def make_directory(path: str, **attributes: Any) -> None:
    """Make a folder and its missing parents, each with this `mode`, `owner` and `group`, unless it exists."""
    with locate(path, follow=True) as place:
        if place.is_folder:
            return
    make_directory(os.path.dirname(path.rstrip("/")), **attributes)
    # A folder that is to be private is never open to others, even for an instant.
    first_mode = 0o777 if attributes.get("mode") is None else 0o700
    with locate(path) as place:
        os.mkdir(place.entry, first_mode)
        descriptor = os.open(place.entry, O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        apply_attributes(path_of(descriptor), **attributes)
    finally:
        os.close(descriptor)


def _copy_to(original: Located, path: str) -> None:
    import shutil

    if original.status is None or not original.is_file:
        raise Failure("{} is not a regular file".format(original.path))
    with locate(path) as place, file_that_replaces(place) as new_file:
        shutil.copyfile(original.itself, new_file)
        os.utime(new_file, ns=(original.status.st_atime_ns, original.status.st_mtime_ns))
        inherit_attributes(original, new_file)


def copy_file(source: str, path: str) -> None:
    """Replace `path` with a copy of a regular file, with its owner, mode, ACL and times. No last link is followed."""
    with locate(source) as original:
        _copy_to(original, path)


def _write_content(new_file: str, content: Optional[str], source: Optional[str]) -> None:
    import shutil

    with open(new_file, "wb") as file:
        if source is None:
            file.write(base64.b64decode(content or ""))
        else:
            with locate(source, follow=True) as place, open(place.itself, "rb") as original:
                shutil.copyfileobj(original, file)
        file.flush()
        os.fsync(file.fileno())


def _validate(command: List[str], place: Located, new_file: str) -> None:
    """Fail unless a command accepts the file that is about to replace `place`."""
    is_public = os.stat(new_file).st_mode & stat.S_IROTH
    # Some programs look for other files beside the one that they check, so they get its name where that is safe.
    if place.only_root_can_redirect:
        new_file = os.path.join(os.path.dirname(place.path), temporary_name(place.path))
    outcome = run([word.replace("%s", new_file) for word in command])
    if outcome["status"] == 0:
        return
    if is_public:
        reason = (outcome["stdout"] + outcome["stderr"]).strip()
    else:
        reason = "{} exited with status {}. ".format(command[0], outcome["status"])
        reason += "Its output may quote this private file, so it is not shown; run it by hand on a copy to see it"
    raise Failure("{} was left as it was, since it failed validation: {}".format(place.path, reason))


def write(
    path: str,
    content: Optional[str] = None,
    source: Optional[str] = None,
    expect: Optional[str] = None,
    validate: Optional[List[str]] = None,
    backup: Optional[str] = None,
    attributes: Optional[Dict[str, Any]] = None,
) -> None:
    """Create or replace a file in one step, with `content` (base64) or with the content of the file `source`.

    expect: the SHA-256 that the file had when it was read, or "absent". If it has changed since, nothing is written.
    validate: a command that must accept the new file first. `%s` stands for its path.
    backup: where to keep a copy of the old file.
    attributes: a `mode`, `owner` and `group`. What is not given is taken from the old file.
    """
    with locate(path) as place, file_that_replaces(place) as new_file:
        _write_content(new_file, content, source)
        prepare_to_replace(place, new_file, expect, validate, backup, attributes)


def prepare_to_replace(
    place: Located,
    new_file: str,
    expect: Optional[str],
    validate: Optional[List[str]],
    backup: Optional[str],
    attributes: Optional[Dict[str, Any]],
) -> None:
    """Do all that comes between writing a new file and renaming it. `write` describes the arguments."""
    inherit_attributes(place, new_file, **(attributes or {}))
    if validate:
        _validate(validate, place, new_file)
    with locate(place.path, follow=True) as current:
        if expect:
            found = digest(current.itself) if current.is_file else "absent"
            if found != expect:
                raise Failure("{} was changed by someone else just now; run again".format(place.path))
        if backup and current.is_file:
            _copy_to(current, backup)


def _drop_unfinished_line(file: Any) -> None:
    size = os.fstat(file.fileno()).st_size
    last_byte = os.pread(file.fileno(), 1, max(size - 1, 0))
    if last_byte not in (b"", b"\n"):
        file.truncate(file.read().rfind(b"\n") + 1)


def append(path: str, content: str, is_line: bool = False) -> None:
    """Add `content` (base64) to the end of a file, which is created private if it is missing.

    With `is_line`, a last line that a full disk or a crash cut short is removed first.
    """
    flags = os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW
    with locate(path) as place, open(os.open(place.entry, flags, 0o600), "r+b") as file:
        if is_line:
            _drop_unfinished_line(file)
        file.write(base64.b64decode(content))
        file.flush()
        os.fsync(file.fileno())


def link(path: str, target: str, hard: bool = False) -> None:
    """Make `path` a link to `target`. It replaces a file, a link or an empty folder that is there."""
    with locate(path) as place:
        if place.is_folder:
            os.rmdir(place.entry)
        with name_that_replaces(place) as temporary:
            if hard:
                with locate(target) as original:
                    os.link(original.entry, temporary, follow_symlinks=False)
            else:
                os.symlink(target, temporary)


def touch(path: str, keep: Optional[List[str]] = None) -> None:
    """Create an empty file, or set the times of what is there to now. `keep` may have "atime" or "mtime"."""
    with locate(path, follow=True) as place:
        if place.status is None:
            open(place.entry, "xb").close()
        elif not keep:
            os.utime(place.itself)
        else:
            atime = place.status.st_atime if "atime" in keep else time.time()
            mtime = place.status.st_mtime if "mtime" in keep else time.time()
            os.utime(place.itself, (atime, mtime))


def remove(path: str) -> None:
    """Remove a file, a link or a whole folder, if it is there. Refuse a folder in which something is mounted."""
    if not os.path.lexists(path):
        return
    with locate(path) as place:
        if place.is_folder:
            refuse_mounts_in(place.path)
        remove_entry(place.entry)


def move(source: str, path: str) -> None:
    """Rename `source` to `path`, which must be on the same disk."""
    with locate(source) as old, locate(path) as new:
        os.rename(old.entry, new.entry)


def temporary_folder(parent: Optional[str] = None) -> str:
    """Make a private folder in `parent`, or in the system's temporary folder, and return its path."""
    import tempfile

    with locate(parent or tempfile.gettempdir(), follow=True) as place:
        made = tempfile.mkdtemp(prefix="provision-", dir=place.itself)
        return os.path.join(place.path, os.path.basename(made))
