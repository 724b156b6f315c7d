"""Reading and changing files. Contents are replaced atomically, with owner and mode kept.

shutil and tempfile are imported where they are used: a run that only reads starts sooner without them.
"""

import base64
import contextlib
import errno
import glob
import grp
import hashlib
import os
import pwd
import stat
from typing import Any, Dict, Iterator, List, Optional

from provision.remote.commands import run
from provision.remote.wire import Failure, encode

KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "link"}


def digest(path: str, algorithm: str = "sha256") -> str:
    hasher = hashlib.new(algorithm)
    with open(path, "rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            hasher.update(block)
    return hasher.hexdigest()


def name_of(lookup: Any, number: int) -> str:
    try:
        return str(lookup(number)[0])
    except KeyError:
        return str(number)


def id_of(lookup: Any, name: Optional[str], what: str) -> int:
    try:
        return -1 if name is None else int(name) if name.isdigit() else int(lookup(name)[2])
    except KeyError:
        raise Failure("there is no {} `{}`".format(what, name)) from None


def refuse_others_links(path: str) -> None:
    """Root follows an account's link only to what that account owns."""
    rest, here = [] if os.getuid() else path.split("/"), "/"
    owners = []  # type: list[Any]
    for _ in range(1000):
        if not rest:
            break
        step = os.path.normpath(os.path.join(here, rest.pop(0)))
        if not os.path.lexists(step):
            break
        if not os.path.islink(step):
            here = step
            continue
        maker, folder, target = os.lstat(step).st_uid, os.stat(here), os.readlink(step)
        owners += [(maker, step)] * bool(maker and (folder.st_uid or folder.st_mode & 0o022))
        rest, here = target.split("/") + rest, "/" if target.startswith("/") else here
    for maker, step in owners:
        if os.stat(here).st_uid != maker:
            reason = "root does not follow this link of {0}'s to {1}, which is not {0}'s"
            raise PermissionError(errno.EPERM, reason.format(name_of(pwd.getpwuid, maker), here), step)


def describe(path: str, follow: bool = False, content: int = 0, checksum: Optional[str] = None) -> Dict[str, Any]:
    """`content` is the size up to which the content is wanted."""
    path = os.path.normpath(os.path.expanduser(path))
    refuse_others_links(path if follow else os.path.dirname(path))
    path = os.path.realpath(path) if follow else path
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return {"path": path, "kind": "absent"}
    kind = KINDS.get(stat.S_IFMT(status.st_mode), "special")
    found = {"path": path, "kind": kind, "mode": stat.S_IMODE(status.st_mode)}  # type: dict[str, Any]
    found.update(uid=status.st_uid, gid=status.st_gid, size=status.st_size, inode=status.st_ino)
    found.update(owner=name_of(pwd.getpwuid, status.st_uid), group=name_of(grp.getgrgid, status.st_gid))
    found.update(modified=status.st_mtime, changed=status.st_ctime)
    if kind == "link":
        found.update(target=os.readlink(path), resolved=os.path.realpath(path), broken=not os.path.exists(path))
    if kind == "file" and content and status.st_size <= content:
        with open(path, "rb") as file:
            found["content"] = encode(file.read(content))
    if kind == "file" and checksum:
        found["checksum"] = digest(path, checksum)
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


def set_attributes(
    path: str, mode: Optional[int] = None, owner: Optional[str] = None, group: Optional[str] = None
) -> None:
    before = os.lstat(path)
    if owner is not None or group is not None:
        os.lchown(path, id_of(pwd.getpwnam, owner, "account"), id_of(grp.getgrnam, group, "group"))
    if mode is not None and not stat.S_ISLNK(before.st_mode):
        os.chmod(path, mode)


def make_directory(path: str, **attributes: Any) -> None:
    """Parents that are missing get the same attributes."""
    if not os.path.isdir(path):
        make_directory(os.path.dirname(path), **attributes)
        os.mkdir(path)
        set_attributes(path, **attributes)


@contextlib.contextmanager
def replacing(path: str) -> Iterator[str]:
    """A temporary name beside `path`, which takes its place if all goes well."""
    if not os.path.isdir(os.path.dirname(path)):
        raise Failure("the folder {} does not exist".format(os.path.dirname(path)))
    # Always the same name, so that what a power cut left is cleared; but another for each host that shares the folder.
    mark = hashlib.sha256(os.fsencode(path + os.uname().nodename)).hexdigest()[:12]
    temporary = os.path.join(os.path.dirname(path), ".provision-" + mark)
    try:
        remove(temporary)
        descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except OSError as error:
        raise Failure("cannot write {}: {}".format(path, error.strerror)) from None
    os.close(descriptor)
    try:
        yield temporary
        os.rename(temporary, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(temporary)


def inherit(path: str, temporary: str) -> None:
    if not os.path.isfile(path) or os.path.islink(path):
        os.chmod(temporary, 0o644)
        return
    old = os.stat(path)
    with contextlib.suppress(PermissionError):
        os.chown(temporary, old.st_uid, old.st_gid)
    with contextlib.suppress(OSError):  # ACLs live in these
        for name in os.listxattr(path):
            os.setxattr(temporary, name, os.getxattr(path, name))
    os.chmod(temporary, stat.S_IMODE(old.st_mode))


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
    import shutil

    with replacing(path) as temporary:
        with open(temporary, "wb") as file:
            if source is None:
                file.write(base64.b64decode(content or ""))
            else:
                with open(source, "rb") as original:
                    shutil.copyfileobj(original, file)
            file.flush()
            os.fsync(file.fileno())
        inherit(path, temporary)
        set_attributes(temporary, **(attributes or {}))
        if validate:
            outcome = run([word.replace("%s", temporary) for word in validate])
            if outcome["status"]:
                said = (outcome["stdout"] + outcome["stderr"]).strip()
                raise Failure("{} was left as it was, since it failed validation: {}".format(path, said))
        if expect and expect != (digest(path) if os.path.isfile(path) else "absent"):
            raise Failure("{} was changed by someone else just now; run again".format(path))
        if backup and os.path.isfile(path):
            shutil.copy2(path, backup)


def append(path: str, content: str, is_line: bool = False) -> None:
    """With `is_line`, a last line that a full disk or a crash cut short goes first."""
    with open(os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW, 0o600), "r+b") as file:
        if is_line and os.pread(file.fileno(), 1, max(os.fstat(file.fileno()).st_size - 1, 0)) not in (b"", b"\n"):
            file.truncate(file.read().rfind(b"\n") + 1)
        file.write(base64.b64decode(content))
        file.flush()
        os.fsync(file.fileno())


def link(path: str, target: str, hard: bool = False) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        os.rmdir(path)
    with replacing(path) as temporary:
        os.remove(temporary)
        (os.link if hard else os.symlink)(target, temporary)


def touch(path: str) -> None:
    if not os.path.exists(path):
        open(path, "ab").close()
    os.utime(path)


def remove(path: str) -> None:
    import shutil

    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.remove(path)


def move(source: str, path: str) -> None:
    os.rename(source, path)


def temporary_folder(parent: Optional[str] = None) -> str:
    import tempfile

    return tempfile.mkdtemp(prefix="provision-", dir=parent)


OPERATIONS = [describe, find, tree, set_attributes, make_directory, write, append]  # type: list[Any]
OPERATIONS += [link, touch, remove, move, temporary_folder]
