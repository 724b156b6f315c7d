"""The folders and markers around an env, and what they prove about who made it.

A `prefix` is an env's path as the user gave it. Its `place` is the folder where it really is. Beside the env `work`:

.work.provision-building    a marker that is there while we make the env
.work.provision-old         the old env, set aside until its successor has verified
.work.provision-discarded   an env that is being taken apart
.work.provision-incoming    a kept copy on its way back from another disk
"""

import os
import re

from provision.remote.probes import read

OWNER_MARKER = ".provision"  # inside an env that we have made
PIP_SCRATCH = ".provision-tmp"  # inside an env, for as long as pip works in it
KEPT_ENVS = ".provision-kept"  # beside the envs, with a folder of copies for each rollback record
SAVED = ".provision-saved"  # beside the envs, with the files that were not ours to delete
CONDA_REMOVED = ".provision-removed"  # in the folder of a conda that we have removed, beside its envs

# Lines of conda's history.
_ANY_COMMAND = re.compile(r"(?m)^# cmd: .*")
_OUR_CREATE_COMMAND = re.compile(r"# cmd: .* create -y -p .* --override-channels")
_CLONE_OPTION = re.compile(r" --clo(ne?)?[ =]")  # conda takes an option's first letters for the whole
_ADDED_PACKAGE = re.compile(r"(?m)^\+")


def real_place(prefix: str) -> str:
    """Return the env's folder. An env may be a link to another disk, and the link itself is never touched."""
    prefix = os.path.normpath(os.path.expanduser(prefix))
    if os.path.islink(prefix):
        return os.path.realpath(prefix)
    return prefix


def beside(place: str, purpose: str) -> str:
    """Return the hidden path beside an env that is used for this purpose."""
    folder, name = os.path.split(place)
    return os.path.join(folder, ".{}.provision-{}".format(name, purpose))


def building_marker(place: str) -> str:
    """Return the marker that lies beside an env while we make it. It moves inside, as OWNER_MARKER, at the end."""
    return beside(place, "building")


def set_aside(place: str) -> str:
    """Return where an env waits while its successor is built."""
    return beside(place, "old")


def discarded(place: str) -> str:
    """Return where an env goes to be taken apart. Nothing is put back from there, since it may be half gone."""
    return beside(place, "discarded")


def envs_folder_of_copy(copy: str) -> str:
    """Return the folder of envs in which a kept copy lies."""
    return copy.partition("/" + KEPT_ENVS + "/")[0]


def conda_history(place: str) -> str:
    """Return the text of an env's conda history, or "" if it has none."""
    return read(place + "/conda-meta/history")


def is_half_built(place: str) -> bool:
    """Return whether we began to make an env here, and nobody has finished one."""
    if not os.path.exists(building_marker(place)) or os.path.exists(place + "/pyvenv.cfg"):
        return False
    return not _ADDED_PACKAGE.search(conda_history(place))  # conda writes its history last


def is_ours(place: str) -> bool:
    """Return whether provision made this env."""
    if is_half_built(place):
        return True
    match = _ANY_COMMAND.search(conda_history(place))
    first_command = match.group() if match else ""
    if os.path.exists(os.path.join(place, OWNER_MARKER)):
        return not _CLONE_OPTION.search(first_command)  # `conda create --clone` copies the marker with the rest
    # After an interruption, someone may have made an env of their own while our marker still lay beside it.
    return os.path.exists(building_marker(place)) and bool(_OUR_CREATE_COMMAND.match(first_command))


def last_sound_env(prefix: str) -> str:
    """Return the path of the env that counts. Until a rebuild has verified, that is the one that it set aside."""
    predecessor = set_aside(real_place(prefix))
    if os.path.isdir(predecessor):
        return predecessor
    return prefix
