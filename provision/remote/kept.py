"""Copies of what a run replaces, and putting them back. They are hard links where the disk allows."""

import contextlib
import errno
import glob
import hashlib
import os
import shutil
from collections import OrderedDict
from typing import Any, Dict, List, Optional

from provision.remote import env_places, envs, files, read_only
from provision.remote.commands import run
from provision.remote.env_files import Records
from provision.remote.env_moves import link_or_copy, take_apart
from provision.remote.paths import locate
from provision.remote.saved import save_copy
from provision.remote.wire import Failure

LARGEST_HASHED = 64 << 20


def fingerprint(path: str) -> Optional[Dict[str, Any]]:
    found = files.describe(path)
    if found["kind"] == "absent":
        return None
    marks = {name: value for name, value in found.items() if name in ("kind", "mode", "uid", "gid", "target")}  # type: Any
    if found["kind"] == "file":
        if found["size"] <= LARGEST_HASHED:
            marks["content"] = files.describe(path, checksum="sha256").get("checksum")
        else:
            marks["content"] = "{} {}".format(found["size"], int(found["modified"]))
    return dict(marks)


def survey(patterns: List[str]) -> Dict[str, Any]:
    """In the patterns' order, which a plain dict would lose on Python 3.5."""
    return OrderedDict((path, fingerprint(path)) for pattern in patterns for path in sorted(glob.glob(pattern)))


def copy_name(path: str) -> str:
    return hashlib.sha256(path.encode(errors="surrogateescape")).hexdigest()[:24]


def copy_of(path: str, folder: str) -> str:
    return os.path.join(os.path.expanduser(folder), copy_name(path))


def clone(source: str, path: str) -> None:
    """The copy gets its name only when whole."""
    partial = path + ".partial"
    for options in ("-al", "-a"):
        files.remove(partial)
        with locate(source) as old, locate(partial) as new:
            outcome = run(["cp", "-T", options, old.entry, new.entry], timeout=3600)
        if not outcome["status"]:
            files.move(partial, path)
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
            files.copy_file(path, copy)
    return found


def restore_file(path: str, marks: Optional[Dict[str, Any]], folder: str, seen: Optional[Dict[str, Any]]) -> List[str]:
    """`seen` is what the plan found there. A file that has changed since then is saved first; this returns where."""
    now = fingerprint(path)
    is_new_work = now and now["kind"] == "file" and now["content"] != (seen or {}).get("content")
    saved = [save_copy(path)] if is_new_work else []
    _put_back(path, marks, folder)
    return saved


def _put_back(path: str, marks: Optional[Dict[str, Any]], folder: str) -> None:
    copy, now = copy_of(path, folder), files.describe(path)["kind"]
    if marks is None and now == "directory":
        try:
            with locate(path) as place:
                os.rmdir(place.entry)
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
        files.copy_file(copy, path)
    elif now != "directory":
        files.remove(path)
        if os.path.isdir(copy):
            clone(copy, path)
        else:
            files.make_directory(path)
    with contextlib.suppress(PermissionError):
        files.set_attributes(path, None, str(marks["uid"]), str(marks["gid"]))
    files.set_attributes(path, marks["mode"])


def env_contents(prefix: str) -> Optional[List[str]]:
    listing = envs.environment(prefix)
    return sorted(listing["conda"] + listing["pip"]) if listing else None


def sound_env_contents(prefix: str) -> Optional[List[str]]:
    """As they are once any unfinished work on the env has been undone."""
    source = os.path.realpath(env_places.last_sound_env(prefix))
    return None if env_places.is_half_built(source) else env_contents(source)


def _is_left_out_of_copy(path: str, records: Records) -> bool:
    """Files of another account, or on a mount, would have to be copied in full and may be huge.

    So they are left out, unless they belong to a package, since a rollback needs those.
    """
    if os.path.islink(path):
        return False
    if not os.access(path, os.R_OK):
        return True
    is_linkable = os.access(path, os.W_OK) or os.lstat(path).st_uid == os.geteuid()
    if is_linkable and path not in records.mounts:
        return False
    name = os.path.relpath(path, records.root)
    return name not in records.folders and not records.lists(name)


def _clone_env(source: str, copy: str) -> None:
    """The copy gets its name only when whole."""
    records = Records(source)

    def left_out(folder: str, names: List[str]) -> List[str]:
        return [name for name in names if _is_left_out_of_copy(os.path.join(folder, name), records)]

    partial = copy + ".partial"
    if os.path.isdir(partial):
        read_only.remove_tree(partial)
    try:
        shutil.copytree(source, partial, symlinks=True, ignore=left_out, copy_function=link_or_copy)
    except OSError as error:
        if os.path.isdir(partial):
            read_only.remove_tree(partial)
        raise Failure("cannot keep a copy of {}: {}".format(source, str(error)[-300:])) from None
    os.rename(partial, copy)


def keep_env(prefix: str, copy: str) -> Optional[List[str]]:
    """conda and pip replace files and never write into them, so links to the old ones stay true."""
    source = os.path.realpath(env_places.last_sound_env(prefix))
    contents = sound_env_contents(prefix)
    if contents is not None and not os.path.isdir(copy):
        # An env's records may have a mirror's password, which is taken out of the env but not of its copy.
        os.makedirs(os.path.dirname(copy), 0o700, exist_ok=True)
        _clone_env(source, copy)
        written_into = glob.glob(glob.escape(copy) + "/conda-meta/history")
        written_into += envs.in_sites(envs.site_folders(copy), "*.pth")
        for path in written_into:
            if not os.path.islink(path):
                files.copy_file(path, path)
    return contents


def shared_with_copy(prefix: str, copy: str, names: List[str]) -> List[str]:
    """Return the files that the env and its copy have in common. An edit in place is in both."""
    shared = []
    for name in names:
        with contextlib.suppress(OSError):
            if os.path.samefile(os.path.join(prefix, name), os.path.join(copy, name)):
                shared.append(name)
    return shared


def forget_env(copy: str) -> List[str]:
    envs_folder = copy.partition("/" + env_places.KEPT_ENVS + "/")[0]
    return take_apart(copy, envs_folder, os.path.basename(copy), is_copy=True)


def forget(folder: str) -> List[str]:
    """Delete a record's copies. Returns the folders to which files that only a copy still had were saved."""
    folder, saved = os.path.expanduser(folder), []
    parent = os.path.dirname(folder)
    if os.path.basename(parent) == env_places.KEPT_ENVS and os.path.isdir(folder):
        for name in os.listdir(folder):
            saved += forget_env(os.path.join(folder, name))
    files.remove(folder)
    with contextlib.suppress(OSError):
        os.rmdir(parent)
    return saved


OPERATIONS = [fingerprint, files_left, keep_files, restore_file, env_contents, keep_env]  # type: list[Any]
OPERATIONS += [sound_env_contents, shared_with_copy, forget_env, forget]
