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
from typing import Any, Dict, Iterator, List, Optional

from provision.remote.commands import run
from provision.remote.mounts import refuse_mounts_in
from provision.remote.paths import O_PATH, Located, locate, name_of, path_of
from provision.remote.wire import Failure, encode

KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "link"}
ACL_MASK, ACL_OTHER = 0x10, 0x20


def digest_of_stream(stream: Any, algorithm: str = "sha256") -> str:
    hasher = hashlib.new(algorithm)
    for block in iter(lambda: stream.read(1 << 20), b""):
        hasher.update(block)
    return hasher.hexdigest()


def digest(path: str, algorithm: str = "sha256") -> str:
    with open(path, "rb") as file:
        return digest_of_stream(file, algorithm)


def id_of(lookup: Any, name: Optional[str], what: str) -> int:
    try:
        return -1 if name is None else int(name) if name.isdigit() else int(lookup(name)[2])
    except KeyError:
        raise Failure("there is no {} `{}`".format(what, name)) from None


def refuse_others_links(path: str) -> None:
    """Fail if the path leads, through an account's link, to what that account does not own."""
    with locate(path, follow=True):
        pass


def describe(path: str, follow: bool = False, content: int = 0, checksum: Optional[str] = None) -> Dict[str, Any]:
    """`content` is the size up to which the content is wanted."""
    path = os.path.normpath(os.path.expanduser(path))
    with locate(path, follow) as place:
        path = place.path if follow else path
        status = place.status
        if status is None:
            return {"path": path, "kind": "absent"}
        kind = KINDS.get(stat.S_IFMT(status.st_mode), "special")
        found = {"path": path, "kind": kind, "mode": stat.S_IMODE(status.st_mode)}  # type: dict[str, Any]
        found.update(uid=status.st_uid, gid=status.st_gid, size=status.st_size, inode=status.st_ino)
        found.update(owner=name_of(pwd.getpwuid, status.st_uid), group=name_of(grp.getgrgid, status.st_gid))
        found.update(modified=status.st_mtime, changed=status.st_ctime)
        if kind == "link":
            found.update(target=os.readlink(place.entry), resolved=os.path.realpath(path))
            found.update(broken=not os.path.exists(path))
        if kind == "file" and content and status.st_size <= content:
            with open(place.itself, "rb") as file:
                found["content"] = encode(file.read(content))
        if kind == "file" and checksum:
            found["checksum"] = digest(place.itself, checksum)
    return found


def find(patterns: List[str], content: int = 0, follow: bool = False) -> List[Dict[str, Any]]:
    """What matches, leaving out what this account may not read. Each keeps the path that matched."""
    found = []
    for path in [path for pattern in patterns for path in sorted(glob.glob(os.path.expanduser(pattern)))]:
        with contextlib.suppress(OSError):
            found.append(dict(describe(path, follow, content), path=path))
    return found


def tree(path: str) -> List[Dict[str, Any]]:
    """Everything below a folder."""
    walk = os.walk(os.path.expanduser(path))
    return [describe(os.path.join(top, name)) for top, folders, names in walk for name in folders + names]


def _set_on(itself: str, mode: Optional[int] = None, owner: Optional[str] = None, group: Optional[str] = None) -> None:
    if owner is not None or group is not None:
        os.chown(itself, id_of(pwd.getpwnam, owner, "account"), id_of(grp.getgrnam, group, "group"))
    if mode is not None:
        os.chmod(itself, mode)


def set_attributes(
    path: str, mode: Optional[int] = None, owner: Optional[str] = None, group: Optional[str] = None
) -> None:
    with locate(path) as place:
        if place.status is None or not stat.S_ISLNK(place.status.st_mode):
            _set_on(place.itself, mode, owner, group)
        elif owner is not None or group is not None:
            os.lchown(place.entry, id_of(pwd.getpwnam, owner, "account"), id_of(grp.getgrnam, group, "group"))


def make_directory(path: str, **attributes: Any) -> None:
    """Parents that are missing get the same attributes."""
    with locate(path, follow=True) as place:
        if place.is_folder:
            return
    make_directory(os.path.dirname(path.rstrip("/")), **attributes)
    with locate(path) as place:
        # A folder that is to be private is never open to others, even for an instant.
        os.mkdir(place.entry, 0o777 if attributes.get("mode") is None else 0o700)
        folder = os.open(place.entry, O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        _set_on(path_of(folder), **attributes)
    finally:
        os.close(folder)


def _temporary_name(path: str) -> str:
    # Always the same name, so that what a power cut left is cleared; but another for each host that shares the folder.
    return ".provision-" + hashlib.sha256(os.fsencode(path + os.uname().nodename)).hexdigest()[:12]


def _remove_entry(entry: str) -> None:
    import shutil

    if os.path.isdir(entry) and not os.path.islink(entry):
        shutil.rmtree(entry)  # this works by descriptors too
    elif os.path.lexists(entry):
        os.remove(entry)


@contextlib.contextmanager
def _renamed_to(place: Located) -> Iterator[str]:
    """Give a free name beside `place`. What is made under it takes that place if all goes well."""
    if not os.path.isdir(os.path.dirname(place.path)):
        raise Failure("the folder {} does not exist".format(os.path.dirname(place.path)))
    temporary = os.path.join(os.path.dirname(place.entry), _temporary_name(place.path))
    try:
        _remove_entry(temporary)
        yield temporary
        os.rename(temporary, place.entry)
    finally:
        with contextlib.suppress(OSError):
            os.remove(temporary)


@contextlib.contextmanager
def _replacing(place: Located) -> Iterator[str]:
    with _renamed_to(place) as temporary:
        try:
            descriptor = os.open(temporary, os.O_RDONLY | os.O_CREAT | os.O_EXCL, 0o600)
        except OSError as error:
            raise Failure("cannot write {}: {}".format(place.path, error.strerror)) from None
        itself = temporary if os.getuid() else path_of(descriptor)
        try:
            yield itself
        except OSError as error:
            if error.filename == itself:
                error.filename = place.path
            raise
        finally:
            os.close(descriptor)


@contextlib.contextmanager
def replacing(path: str) -> Iterator[str]:
    """Give the path of a new, empty, private file, which takes the place of `path` if all goes well.

    It leads to that very file, whatever happens in the folder, so it may be opened, chowned and chmodded.
    """
    with locate(path) as place, _replacing(place) as new:
        yield new


def _closed_acl(acl: bytes) -> bytes:
    """Return an ACL with nothing left in its mask and for others. chmod fills those two in."""
    import struct

    closed = acl[:4]
    for kind, permissions, whose in struct.iter_unpack("<HHI", acl[4:]):
        closed += struct.pack("<HHI", kind, 0 if kind in (ACL_MASK, ACL_OTHER) else permissions, whose)
    return closed


def _inherit(
    old: Located, new: str, mode: Optional[int] = None, owner: Optional[str] = None, group: Optional[str] = None
) -> None:
    """Give a private file the attributes that are named, and otherwise the old file's. Its mode opens last."""
    if old.status is None or not old.is_file:
        _set_on(new, 0o644 if mode is None else mode, owner, group)
        return
    with contextlib.suppress(PermissionError):
        os.chown(new, old.status.st_uid, old.status.st_gid)
    with contextlib.suppress(OSError):
        for name in os.listxattr(old.itself):
            value = os.getxattr(old.itself, name)
            os.setxattr(new, name, _closed_acl(value) if name == "system.posix_acl_access" else value)
    _set_on(new, None, owner, group)
    if mode is None:
        mode = stat.S_IMODE(old.status.st_mode)
        now = os.stat(new)
        if (now.st_uid, now.st_gid) != (old.status.st_uid, old.status.st_gid):
            mode &= ~(stat.S_ISUID | stat.S_ISGID)
    os.chmod(new, mode)


def _copy_to(original: Located, path: str) -> None:
    import shutil

    if original.status is None or not original.is_file:
        raise Failure("{} is not a regular file".format(original.path))
    with replacing(path) as new:
        shutil.copyfile(original.itself, new)
        os.utime(new, ns=(original.status.st_atime_ns, original.status.st_mtime_ns))
        _inherit(original, new)


def copy_file(source: str, path: str) -> None:
    """Replace `path` with a copy of a regular file, with its owner, mode, ACL and times. No last link is followed."""
    with locate(source) as original:
        _copy_to(original, path)


def _fill(new: str, content: Optional[str], source: Optional[str]) -> None:
    import shutil

    with open(new, "wb") as file:
        if source is None:
            file.write(base64.b64decode(content or ""))
        else:
            with locate(source, follow=True) as place, open(place.itself, "rb") as original:
                shutil.copyfileobj(original, file)
        file.flush()
        os.fsync(file.fileno())


def _validate(command: List[str], place: Located, new: str) -> None:
    is_public = os.stat(new).st_mode & stat.S_IROTH
    # Some programs look for other files beside the one that they check, so they get its name where that is safe.
    if place.is_roots_alone:
        new = os.path.join(os.path.dirname(place.path), _temporary_name(place.path))
    outcome = run([word.replace("%s", new) for word in command])
    if outcome["status"]:
        said = (outcome["stdout"] + outcome["stderr"]).strip()
        if not is_public:
            said = "{} exited with status {}. ".format(command[0], outcome["status"])
            said += "Its output may quote this private file, so it is not shown; run it by hand on a copy to see it"
        raise Failure("{} was left as it was, since it failed validation: {}".format(place.path, said))


def write(
    path: str,
    content: Optional[str] = None,
    source: Optional[str] = None,
    expect: Optional[str] = None,
    validate: Optional[List[str]] = None,
    backup: Optional[str] = None,
    attributes: Optional[Dict[str, Any]] = None,
) -> None:
    """`expect` is the digest that the file had when it was read, or "absent"."""
    with locate(path) as place, _replacing(place) as new:
        _fill(new, content, source)
        _inherit(place, new, **(attributes or {}))
        if validate:
            _validate(validate, place, new)
        with locate(path, follow=True) as now:
            if expect and expect != (digest(now.itself) if now.is_file else "absent"):
                raise Failure("{} was changed by someone else just now; run again".format(path))
            if backup and now.is_file:
                _copy_to(now, backup)


def append(path: str, content: str, is_line: bool = False) -> None:
    """With `is_line`, a last line that a full disk or a crash cut short goes first."""
    flags = os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW
    with locate(path) as place, open(os.open(place.entry, flags, 0o600), "r+b") as file:
        if is_line and os.pread(file.fileno(), 1, max(os.fstat(file.fileno()).st_size - 1, 0)) not in (b"", b"\n"):
            file.truncate(file.read().rfind(b"\n") + 1)
        file.write(base64.b64decode(content))
        file.flush()
        os.fsync(file.fileno())


def link(path: str, target: str, hard: bool = False) -> None:
    with locate(path) as place:
        if place.is_folder:
            os.rmdir(place.entry)
        with _renamed_to(place) as temporary:
            if hard:
                with locate(target) as original:
                    os.link(original.entry, temporary, follow_symlinks=False)
            else:
                os.symlink(target, temporary)


def touch(path: str) -> None:
    with locate(path, follow=True) as place:
        if place.status is None:
            open(place.entry, "xb").close()
        else:
            os.utime(place.itself)


def remove(path: str) -> None:
    if os.path.lexists(path):
        with locate(path) as place:
            if place.is_folder:
                refuse_mounts_in(place.path)
            _remove_entry(place.entry)


def move(source: str, path: str) -> None:
    with locate(source) as old, locate(path) as new:
        os.rename(old.entry, new.entry)


def temporary_folder(parent: Optional[str] = None) -> str:
    import tempfile

    with locate(parent or tempfile.gettempdir(), follow=True) as place:
        made = tempfile.mkdtemp(prefix="provision-", dir=place.itself)
        return os.path.join(place.path, os.path.basename(made))


OPERATIONS = [describe, find, tree, set_attributes, make_directory, write, append]  # type: list[Any]
OPERATIONS += [link, touch, remove, move, temporary_folder]
