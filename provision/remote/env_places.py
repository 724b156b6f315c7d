"""The folders and marks around an env, and what they prove about who made it."""

import os
import re

from provision.remote.probes import read

OWNER_MARKER, PIP_SCRATCH = ".provision", ".provision-tmp"
KEPT_ENVS = ".provision-kept"  # beside the envs, with a folder of copies for each rollback record
SAVED = ".provision-saved"  # beside the envs, with the files that were not ours to delete
_OUR_COMMAND = re.compile(r"# cmd: .* create -y -p .* --override-channels")
_CLONING = re.compile(r" --clo(ne?)?[ =]")  # conda takes an option's first letters for the whole


def real_place(prefix: str) -> str:
    """Return the env's folder. An env may be a link to another disk, and the link itself is never touched."""
    prefix = os.path.normpath(os.path.expanduser(prefix))
    return os.path.realpath(prefix) if os.path.islink(prefix) else prefix


def beside(prefix: str, purpose: str) -> str:
    return os.path.join(os.path.dirname(prefix), ".{}.provision-{}".format(os.path.basename(prefix), purpose))


def building_marker(place: str) -> str:
    """Beside an env while we make it; moved inside, as OWNER_MARKER, when it is whole."""
    return beside(place, "building")


def set_aside(place: str) -> str:
    """Where an env waits while its successor is built."""
    return beside(place, "old")


def discarded(place: str) -> str:
    """Where an env goes to be taken apart, so that half of one is never put back."""
    return beside(place, "discarded")


def is_half_built(place: str) -> bool:
    """Whether we began to make an env here, and nobody has finished one. conda writes its history last."""
    if not os.path.exists(building_marker(place)) or os.path.exists(place + "/pyvenv.cfg"):
        return False
    return not re.search(r"(?m)^\+", read(place + "/conda-meta/history"))


def is_ours(place: str) -> bool:
    """Whether provision made this env. After an interruption, someone may have made another under our mark."""
    if is_half_built(place):
        return True
    found = re.search(r"(?m)^# cmd: .*", read(place + "/conda-meta/history"))
    first_command = found.group() if found else ""
    if os.path.exists(os.path.join(place, OWNER_MARKER)):
        return not _CLONING.search(first_command)  # `conda create --clone` copies the marker with the rest
    return os.path.exists(building_marker(place)) and bool(_OUR_COMMAND.match(first_command))


def last_sound_env(prefix: str) -> str:
    """Until a rebuild has verified, the env that counts is the one that it set aside."""
    waiting = set_aside(real_place(prefix))
    return waiting if os.path.isdir(waiting) else prefix
