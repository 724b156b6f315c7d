"""What the `stat`, `find`, `slurp`, `fetch` and `tempfile` tasks do on the host. Results have Ansible's keys."""

import contextlib
import fnmatch
import grp
import os
import pwd
import re
import stat
import time
from typing import Any, Dict, Iterator, List, Optional

from provision.remote.commands import run
from provision.remote.files import digest, read_up_to
from provision.remote.paths import locate
from provision.remote.wire import Failure, encode

_KIND_TESTS = {
    "isreg": stat.S_ISREG,
    "isdir": stat.S_ISDIR,
    "islnk": stat.S_ISLNK,
    "ischr": stat.S_ISCHR,
    "isblk": stat.S_ISBLK,
    "isfifo": stat.S_ISFIFO,
    "issock": stat.S_ISSOCK,
}
_FILE_TYPES = {"file": stat.S_ISREG, "directory": stat.S_ISDIR, "link": stat.S_ISLNK}
_ATTRIBUTE_NAMES = {"a": "append", "A": "noatime", "d": "nodump", "e": "extents", "i": "immutable", "I": "indexed"}


def _keys_of(path: str, status: os.stat_result) -> Dict[str, Any]:
    mode = status.st_mode
    keys = {"path": path, "mode": "{:04o}".format(stat.S_IMODE(mode))}  # type: Dict[str, Any]
    for name in ("uid", "gid", "size", "dev", "nlink", "atime", "mtime", "ctime"):
        keys[name] = getattr(status, "st_" + name)
    keys.update(inode=status.st_ino, isuid=bool(mode & stat.S_ISUID), isgid=bool(mode & stat.S_ISGID))
    for name, is_of_kind in _KIND_TESTS.items():
        keys[name] = is_of_kind(mode)
    for right in "rwx":
        for whom in ("usr", "grp", "oth"):
            keys[right + whom] = bool(mode & getattr(stat, "S_I" + (right + whom).upper()))
    with contextlib.suppress(KeyError):
        keys["pw_name"] = pwd.getpwuid(status.st_uid).pw_name
    with contextlib.suppress(KeyError):
        keys["gr_name"] = grp.getgrgid(status.st_gid).gr_name
    return keys


def _media_type(path: str) -> Dict[str, Any]:
    answer = run(["file", "--brief", "--mime", "--", path])
    mimetype, separator, charset = answer["stdout"].strip().partition("; charset=")
    if answer["status"] or not separator:
        return {"mimetype": "unknown", "charset": "unknown"}
    return {"mimetype": mimetype, "charset": charset}


def _chattr_flags(path: str) -> Dict[str, Any]:
    answer = run(["lsattr", "-vd", "--", path])
    words = answer["stdout"].split()
    if answer["status"] or len(words) < 2:
        return {"version": None, "attr_flags": "", "attributes": []}
    flags = words[1].replace("-", "")
    names = [_ATTRIBUTE_NAMES[flag] for flag in flags if flag in _ATTRIBUTE_NAMES]
    return {"version": words[0], "attr_flags": flags, "attributes": names}


def path_status(path: str, follow: bool, checksum: Optional[str], mime: bool, flags: bool) -> Dict[str, Any]:
    """Return a path's `stat`, and the `names` that it goes by: as it was given, and with its links resolved."""
    path = os.path.expanduser(path)
    names = [os.path.normpath(path), os.path.realpath(path)]
    try:
        status = os.stat(path) if follow else os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return {"names": names, "stat": {"exists": False}}

    keys = _keys_of(path, status)
    keys.update(exists=True, blocks=status.st_blocks, block_size=status.st_blksize, device_type=status.st_rdev)
    for name, right in (("readable", os.R_OK), ("writeable", os.W_OK), ("executable", os.X_OK)):
        keys[name] = os.access(path, right)
    if keys["islnk"]:
        keys.update(lnk_source=os.path.realpath(path), lnk_target=os.readlink(path))
    if checksum and keys["isreg"] and keys["readable"]:
        keys["checksum"] = digest(path, checksum)
    if mime:
        keys.update(_media_type(path))
    if flags:
        keys.update(_chattr_flags(path))
    return {"names": names, "stat": keys}


def _is_beyond(value: float, limit: Optional[int]) -> bool:
    """Return whether a value is at least a limit. A negative limit means at most that much."""
    if limit is None:
        return True
    return value >= limit if limit >= 0 else value <= -limit


def _has_name(name: str, patterns: List[str], use_regex: bool) -> bool:
    if use_regex:
        return any(re.match(pattern, name) for pattern in patterns)
    return any(fnmatch.fnmatch(name, pattern) for pattern in patterns)


def _contains(path: str, query: Dict[str, Any]) -> bool:
    pattern = re.compile(query["contains"])
    with open(path, encoding=query["encoding"], errors="replace") as file:
        if query["read_whole_file"]:
            return bool(pattern.search(file.read()))
        return any(pattern.match(line) for line in file)


def _is_match(path: str, status: os.stat_result, query: Dict[str, Any]) -> bool:
    name = os.path.basename(path)
    if name.startswith(".") and not query["hidden"]:
        return False
    if query["file_type"] != "any" and not _FILE_TYPES[query["file_type"]](status.st_mode):
        return False
    if query["names"] and not _has_name(name, query["names"], query["use_regex"]):
        return False
    if _has_name(name, query["excludes"], query["use_regex"]):
        return False
    if not _is_beyond(time.time() - getattr(status, "st_" + query["age_stamp"]), query["age"]):
        return False
    if stat.S_ISREG(status.st_mode) and not _is_beyond(status.st_size, query["size"]):
        return False
    if query["mode"] is not None:
        mode = stat.S_IMODE(status.st_mode)
        has_mode = mode == query["mode"] if query["exact_mode"] else mode & query["mode"]
        if not has_mode:
            return False
    if query["contains"] is not None and query["file_type"] == "file":
        return _contains(path, query)
    return True


def _entries(top: str, query: Dict[str, Any], skipped: Dict[str, str]) -> Iterator[str]:
    """Yield the paths in a folder down to the query's depth, in a fixed order."""

    def skip(error: OSError) -> None:
        skipped[str(error.filename)] = str(error)

    for folder, subfolders, files in os.walk(top, onerror=skip, followlinks=query["follow"]):
        subfolders.sort()
        for name in sorted(files) + subfolders:
            yield os.path.normpath(os.path.join(folder, name))
        depth = 1 if folder == top else 2 + os.path.relpath(folder, top).count("/")
        if depth == query["depth"]:
            del subfolders[:]


def _search(top: str, query: Dict[str, Any], result: Dict[str, Any]) -> None:
    for path in _entries(top, query, result["skipped_paths"]):
        if len(result["files"]) == query["limit"]:
            return
        result["examined"] += 1
        try:
            status = os.lstat(path)
            if _is_match(path, status, query):
                keys = dict({"pw_name": "", "gr_name": ""}, **_keys_of(path, status))  # type: Dict[str, Any]
                if query["checksum"] and keys["isreg"]:
                    keys["checksum"] = digest(path, query["checksum"])
                result["files"].append(keys)
        except OSError as error:
            result["skipped_paths"][path] = str(error)


def matching_files(paths: List[str], query: Dict[str, Any]) -> Dict[str, Any]:
    """Return the `names` that the folders go by, and the `result` of searching them. `query` is the `find` task's."""
    names = []
    result = {"files": [], "examined": 0, "skipped_paths": {}}  # type: Dict[str, Any]
    for path in paths:
        top = os.path.expanduser(path)
        names += [os.path.normpath(top), os.path.realpath(top)]
        if os.path.isdir(top):
            _search(top, query, result)
        else:
            result["skipped_paths"][top] = "'{}' is not a directory".format(top)
    return {"names": names, "result": result}


def part_of_file(path: str, offset: int, size: int) -> str:
    """Return up to `size` bytes of a regular file, in base64."""
    with locate(os.path.expanduser(path), follow=True) as place:
        if not place.is_file:
            raise Failure("{} is not a regular file".format(path))
        with open(place.itself, "rb") as file:
            file.seek(offset)
            return encode(read_up_to(file, size))


def make_private(path: str, is_folder: bool) -> None:
    """Make an empty file or folder that only this account may use. It fails if the name is taken."""
    with locate(path) as place:
        if is_folder:
            os.mkdir(place.entry, 0o700)
        else:
            os.close(os.open(place.entry, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
