"""Copies of the files and envs that a run replaces, kept for a rollback. They are hard links where the disk allows."""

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
from provision.remote.env_records import Records
from provision.remote.env_salvage import has_same_contents, link_or_copy, take_apart
from provision.remote.paths import locate
from provision.remote.saved import save_copy
from provision.remote.wire import Failure, encode

LARGEST_HASHED_BYTES = 64 << 20
_COPY_TIMEOUT_SECONDS = 3600
_LONGEST_REASON = 300  # characters; a failed copy can give a line for each file
_GIT_IGNORE = ".gitignore"


def fingerprint(path: str) -> Optional[Dict[str, Any]]:
    """Return what shows later whether a path has changed, or None if nothing is there.

    That is its `kind`, `mode`, `uid` and `gid`, a link's `target`, and a file's `content`. The last is a SHA-256, or
    for a very large file its size and time.
    """
    description = files.describe(path)
    if description["kind"] == "absent":
        return None
    marks = {name: value for name, value in description.items() if name in ("kind", "mode", "uid", "gid", "target")}
    if description["kind"] == "file":
        if description["size"] <= LARGEST_HASHED_BYTES:
            marks["content"] = files.describe(path, checksum="sha256").get("checksum")
        else:
            marks["content"] = "{} {}".format(description["size"], int(description["modified"]))
    return marks


def _fingerprints(patterns: List[str]) -> Dict[str, Any]:
    """Return the fingerprint of each path that matches, in the order of the patterns."""
    fingerprints = OrderedDict()  # type: dict[str, Any]  # a plain dict would lose the order on Python 3.5
    for pattern in patterns:
        for path in sorted(glob.glob(pattern)):
            fingerprints[path] = fingerprint(path)
    return fingerprints


def copy_name(path: str) -> str:
    """Return the name that a path's copy has in a record's folder."""
    return hashlib.sha256(path.encode(errors="surrogateescape")).hexdigest()[:24]


def _copy_of(path: str, folder: str) -> str:
    return os.path.join(os.path.expanduser(folder), copy_name(path))


def _cannot_keep(source: str, reason: str) -> Failure:
    return Failure("cannot keep a copy of {}: {}".format(source, reason[-_LONGEST_REASON:]))


def _clone(source: str, path: str) -> None:
    """Copy a file or a folder, by hard links if possible. The copy gets its name only when it is whole."""
    partial = path + ".partial"
    for options in ("-al", "-a"):
        files.remove(partial)
        with locate(source) as old, locate(partial) as new:
            outcome = run(["cp", "-T", options, old.entry, new.entry], timeout=_COPY_TIMEOUT_SECONDS)
        if outcome["status"] == 0:
            files.move(partial, path)
            return
    files.remove(partial)
    raise _cannot_keep(source, outcome["stderr"].strip())


def _keep_file(source: str, path: str) -> None:
    """Do what `_clone` does for one file, without starting a program if a hard link can be made."""
    try:
        with locate(source) as old, locate(path) as new:
            os.link(old.entry, new.entry, follow_symlinks=False)
    except OSError:
        _clone(source, path)


def keep_files(patterns: List[str], folder: str, whole_folders: bool) -> Dict[str, Any]:
    """Keep a copy in `folder` of each file that matches a glob pattern, and with `whole_folders` of each folder too.

    A copy that is there already stays as it is. Return the fingerprint of everything that matched, by path.
    """
    kinds_to_copy = ["file", "directory"] if whole_folders else ["file"]
    fingerprints = _fingerprints(patterns)
    for path, marks in fingerprints.items():
        if not marks or marks["kind"] not in kinds_to_copy:
            continue
        copy = _copy_of(path, folder)
        if not os.path.lexists(copy):
            os.makedirs(os.path.expanduser(folder), 0o700, exist_ok=True)
            if marks["kind"] == "file":
                _keep_file(path, copy)
            else:
                _clone(path, copy)
    return fingerprints


def files_left(patterns: List[str], folder: str) -> Dict[str, Any]:
    """Return the fingerprint, by path, of everything that matches after a change.

    A file that was changed in place, as by chmod, is still one with its copy. The two are parted here, so that later
    edits do not reach the copy.
    """
    fingerprints = _fingerprints(patterns)
    for path, marks in fingerprints.items():
        copy = _copy_of(path, folder)
        if marks["kind"] == "file" and os.path.exists(copy) and os.path.samefile(path, copy):
            files.copy_file(path, copy)
    return fingerprints


def _remove_if_empty(folder: str) -> None:
    try:
        with locate(folder) as place:
            os.rmdir(place.entry)
    except OSError as error:
        if error.errno != errno.ENOTEMPTY:
            raise


def _undo_creation(path: str) -> None:
    """Remove what a run made. A folder stays if something has been put in it since."""
    if files.describe(path)["kind"] == "directory":
        _remove_if_empty(path)
    else:
        files.remove(path)


def _put_back(path: str, marks: Dict[str, Any], copy: str) -> None:
    """Make a path what its fingerprint describes."""
    is_folder_now = files.describe(path)["kind"] == "directory"
    files.make_directory(os.path.dirname(path))
    if marks["kind"] == "link":
        files.link(path, marks["target"])
    elif marks["kind"] == "file":
        files.copy_file(copy, path)
    elif not is_folder_now:
        files.remove(path)
        if os.path.isdir(copy):
            _clone(copy, path)
        else:
            files.make_directory(path)
    with contextlib.suppress(PermissionError):  # only root may give a file away
        files.set_attributes(path, owner=str(marks["uid"]), group=str(marks["gid"]))
    files.set_attributes(path, mode=marks["mode"])


def restore_file(path: str, marks: Optional[Dict[str, Any]], folder: str, seen: Optional[Dict[str, Any]]) -> List[str]:
    """Put a path back as the fingerprint `marks` describes it, from its copy in `folder`. With None, remove it.

    `seen` is the fingerprint that the rollback's plan found. A file that has changed since then is saved first.
    Return a list with the saved folder in it, or an empty list if nothing had to be saved.
    """
    saved = []
    current = fingerprint(path)
    seen_content = seen.get("content") if seen else None
    if current and current["kind"] == "file" and current["content"] != seen_content:
        saved.append(save_copy(path))
    if marks is None:
        _undo_creation(path)
    else:
        _put_back(path, marks, _copy_of(path, folder))
    return saved


def env_contents(prefix: str) -> Optional[List[str]]:
    """Return the sorted names of an env's conda records and metadata folders, or None if there is no env."""
    listing = envs.environment(prefix)
    if not listing:
        return None
    return sorted(listing["conda"] + listing["pip"])


def sound_env_contents(prefix: str) -> Optional[List[str]]:
    """Return what `env_contents` will return once any unfinished work on the env has been undone."""
    source = os.path.realpath(env_places.last_sound_env(prefix))
    if env_places.is_half_built(source):
        return None
    return env_contents(source)


def _is_left_out_of_copy(path: str, records: Records) -> bool:
    """Return whether something in an env is left out of the env's copy.

    Files of another account, or on a mount, would have to be copied in full and may be huge. So they are left out,
    unless they belong to a package, since a rollback needs those.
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
    """Copy an env, by hard links if possible. The copy gets its name only when it is whole."""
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
        raise _cannot_keep(source, str(error)) from None
    os.rename(partial, copy)


def _unshare_files_written_in_place(copy: str) -> None:
    """Turn the few files that conda and pip write into from hard links into real copies. They replace all others."""
    paths = glob.glob(glob.escape(copy) + "/conda-meta/history")
    paths += envs.in_sites(envs.site_folders(copy), "*.pth")
    for path in paths:
        if not os.path.islink(path):
            files.copy_file(path, path)


def keep_env(prefix: str, copy: str) -> Optional[List[str]]:
    """Keep a copy of an env at `copy`, unless one is there already. Return what `sound_env_contents` returns."""
    source = os.path.realpath(env_places.last_sound_env(prefix))
    contents = sound_env_contents(prefix)
    if contents is not None and not os.path.isdir(copy):
        # The folder is private: an env's records may have a mirror's password, which is taken out of the env but not
        # out of its copy.
        os.makedirs(os.path.dirname(copy), 0o700, exist_ok=True)
        if os.path.exists(source + "/pyvenv.cfg"):  # its copy lies in a project's folder, where git must not add it
            files.write(os.path.join(os.path.dirname(copy), _GIT_IGNORE), encode(b"*\n"))
        _clone_env(source, copy)
        _unshare_files_written_in_place(copy)
    return contents


def shared_with_copy(prefix: str, copy: str, names: List[str]) -> List[str]:
    """Return the names that are one and the same file in an env and in its copy. An edit in place is in both."""
    shared = []
    for name in names:
        with contextlib.suppress(OSError):
            if os.path.samefile(os.path.join(prefix, name), os.path.join(copy, name)):
                shared.append(name)
    return shared


def _is_wholly_in(path: str, twin: str) -> bool:
    """Return whether a file, or everything in a folder, has an equal at `twin`."""
    if not read_only.is_real_folder(path):
        return has_same_contents(path, twin)
    if not os.access(path, os.R_OK | os.X_OK) or not read_only.is_real_folder(twin):
        return False
    return all(_is_wholly_in(os.path.join(path, name), os.path.join(twin, name)) for name in os.listdir(path))


def also_in_copy(prefix: str, copy: str, names: List[str]) -> List[str]:
    """Return those of an env's files and folders that a copy, perhaps of another env, has with the same contents."""
    return [name for name in names if _is_wholly_in(os.path.join(prefix, name), os.path.join(copy, name))]


def forget_env(copy: str) -> List[str]:
    """Delete the copy of an env. Return the folders to which people's files that only the copy had were saved."""
    return take_apart(copy, env_places.envs_folder_of_copy(copy), os.path.basename(copy), is_copy=True)


def forget(folder: str) -> List[str]:
    """Delete a record's folder of copies. Return the folders to which people's files that only it had were saved."""
    folder = os.path.expanduser(folder)
    parent = os.path.dirname(folder)
    saved = []
    if os.path.basename(parent) == env_places.KEPT_ENVS and os.path.isdir(folder):
        for name in set(os.listdir(folder)) - {_GIT_IGNORE}:
            saved += forget_env(os.path.join(folder, name))
    files.remove(folder)
    with contextlib.suppress(OSError):  # it stays while it holds other records' copies
        os.rmdir(parent)
    return saved
