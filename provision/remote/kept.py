"""Copies of what a run replaces, and putting them back. They are hard links where the disk allows."""

import contextlib
import errno
import glob
import hashlib
import os
import shutil
from typing import Any, Dict, List, Optional

from provision.remote import env_places, envs, files
from provision.remote.commands import run
from provision.remote.env_files import peoples_files
from provision.remote.wire import Failure

LARGEST_HASHED = 64 << 20


def fingerprint(path: str) -> Optional[Dict[str, Any]]:
    found = files.describe(path)
    if found["kind"] == "absent":
        return None
    marks = {name: value for name, value in found.items() if name in ("kind", "mode", "uid", "gid", "target")}  # type: Any
    if found["kind"] == "file":
        small = found["size"] <= LARGEST_HASHED
        marks["content"] = files.digest(path) if small else "{} {}".format(found["size"], int(found["modified"]))
    return dict(marks)


def survey(patterns: List[str]) -> Dict[str, Any]:
    return {path: fingerprint(path) for pattern in patterns for path in sorted(glob.glob(pattern))}


def copy_name(path: str) -> str:
    return hashlib.sha256(path.encode(errors="surrogateescape")).hexdigest()[:24]


def copy_of(path: str, folder: str) -> str:
    return os.path.join(os.path.expanduser(folder), copy_name(path))


def clone(source: str, path: str) -> None:
    """The copy gets its name only when whole."""
    partial = path + ".partial"
    for options in ("-al", "-a"):
        files.remove(partial)
        outcome = run(["cp", options, source, partial], timeout=3600)
        if not outcome["status"]:
            os.rename(partial, path)
            return
    files.remove(partial)
    raise Failure("cannot keep a copy of {}: {}".format(source, outcome["stderr"].strip()[-300:]))


def keep_files(patterns: List[str], folder: str, whole_folders: bool) -> Dict[str, Any]:
    found = survey(patterns)
    for path, marks in found.items():
        wanted = marks and (marks["kind"] == "file" or (whole_folders and marks["kind"] == "directory"))
        if wanted and not os.path.lexists(copy_of(path, folder)):
            os.makedirs(os.path.expanduser(folder), 0o700, exist_ok=True)
            clone(path, copy_of(path, folder))
    return found


def files_left(patterns: List[str], folder: str) -> Dict[str, Any]:
    """A file that was changed in place, as by chmod, must not stay one with its copy."""
    found = survey(patterns)
    for path, marks in found.items():
        copy = copy_of(path, folder)
        if marks["kind"] == "file" and os.path.exists(copy) and os.path.samefile(path, copy):
            with files.replacing(copy) as temporary:
                shutil.copy2(path, temporary)
    return found


def restore_file(path: str, marks: Optional[Dict[str, Any]], folder: str) -> None:
    copy, now = copy_of(path, folder), files.describe(path)["kind"]
    if marks is None and now == "directory":
        try:
            os.rmdir(path)
        except OSError as error:
            if error.errno != errno.ENOTEMPTY:  # what was put there since stays
                raise
        return
    if marks is None:
        files.remove(path)
        return
    files.make_directory(os.path.dirname(path))
    if marks["kind"] == "link":
        files.link(path, marks["target"])
    elif marks["kind"] == "file":
        with files.replacing(path) as temporary:
            shutil.copy2(copy, temporary)
    elif now != "directory":
        files.remove(path)
        clone(copy, path) if os.path.isdir(copy) else os.mkdir(path)
    with contextlib.suppress(PermissionError):
        os.lchown(path, marks["uid"], marks["gid"])
    files.set_attributes(path, marks["mode"])


def env_contents(prefix: str) -> Optional[List[str]]:
    listing = envs.environment(prefix)
    return sorted(listing["conda"] + listing["pip"]) if listing else None


def keep_env(prefix: str, copy: str) -> Optional[List[str]]:
    """conda and pip replace files and never write into them, so links to the old ones stay true."""
    source = env_places.set_aside(prefix) if os.path.isdir(env_places.set_aside(prefix)) else os.path.realpath(prefix)
    half_built = source != env_places.set_aside(prefix) and os.path.exists(env_places.building_marker(prefix))
    contents = None if half_built else env_contents(source)
    if contents is not None and not os.path.isdir(copy):
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        clone(source, copy)
        for path in glob.glob(glob.escape(copy) + "/conda-meta/history") + envs.in_sites(
            envs.site_folders(copy), "*.pth"
        ):
            with files.replacing(path) as temporary:  # these few are written into
                shutil.copy2(path, temporary)
    return contents


def restore_env(prefix: str, copy: Optional[str]) -> None:
    """Files that belong to no package come along."""
    target, discarded = os.path.realpath(prefix), env_places.discarded(os.path.realpath(prefix))
    files.remove(discarded)
    for name in peoples_files(target)["foreign"] if copy else ():
        source, path = os.path.join(target, name), os.path.join(copy or "", name)
        files.make_directory(os.path.dirname(path))
        if not os.path.lexists(path) or not os.path.samestat(os.lstat(source), os.lstat(path)):
            files.remove(path)
            clone(source, path)
    if os.path.lexists(target):
        os.rename(target, discarded)
    for leftover in (env_places.building_marker(prefix), env_places.set_aside(prefix)):
        files.remove(leftover)
    if copy:
        shutil.move(copy, target)
    files.remove(discarded)


def forget(folder: str) -> None:
    folder = os.path.expanduser(folder)
    files.remove(folder)
    with contextlib.suppress(OSError):
        os.rmdir(os.path.dirname(folder))


OPERATIONS = [fingerprint, files_left, keep_files, restore_file, env_contents, keep_env, restore_env, forget]  # type: list[Any]
