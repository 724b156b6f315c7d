"""What the host knows of its accounts and groups. No password's hash ever leaves here."""

import contextlib
import grp
import hashlib
import os
import pwd
import re
import stat
from typing import Any, Dict, List, Optional

from provision.remote.mounts import mounts_in
from provision.remote.paths import name_of
from provision.remote.probes import read

# The fields of /etc/shadow that count days, by their position.
_DAYS = {"min_days": 3, "max_days": 4, "warn_days": 5, "inactive_days": 6, "expires": 7}


def _local_entries(path: str) -> Dict[str, List[str]]:
    lines = [line.split(":") for line in read(path).splitlines() if line.count(":") >= 2]
    return {fields[0]: fields for fields in lines}


def _owner_of(folder: str) -> Optional[int]:
    try:
        return os.stat(folder).st_uid
    except OSError:
        return None


def _is_missing(path: str) -> bool:
    try:
        os.lstat(path)
    except FileNotFoundError:
        return True
    except OSError:  # a network home may be closed to root
        pass
    return False


def _mode_of_home(entry: pwd.struct_passwd) -> Optional[str]:
    """Return a mode such as `0750`, or None if the home is missing or is not the account's own."""
    try:
        status = os.stat(entry.pw_dir)
    except OSError:
        return None
    if status.st_uid != entry.pw_uid:
        return None
    return "{:04o}".format(stat.S_IMODE(status.st_mode))


def _usual_home_mode() -> str:
    """Return the mode that useradd gives a new home."""
    settings = dict(re.findall(r"(?m)^(HOME_MODE|UMASK)\s+([0-7]+)", read("/etc/login.defs")))
    if "HOME_MODE" in settings:
        return "{:04o}".format(int(settings["HOME_MODE"], 8))
    return "{:04o}".format(0o777 & ~int(settings.get("UMASK", "022"), 8))


def _described(entry: pwd.struct_passwd, shadow_entries: Dict[str, List[str]]) -> Dict[str, Any]:
    shadow = shadow_entries.get(entry.pw_name, [])
    group_ids = os.getgrouplist(entry.pw_name, entry.pw_gid)
    days = {key: shadow[position] if len(shadow) > position else "" for key, position in _DAYS.items()}
    return {
        **days,
        "name": entry.pw_name,
        "uid": entry.pw_uid,
        "gid": entry.pw_gid,
        "group": name_of(grp.getgrgid, entry.pw_gid),
        "groups": sorted(name_of(grp.getgrgid, gid) for gid in group_ids if gid != entry.pw_gid),
        "comment": entry.pw_gecos.rstrip(","),
        "home": entry.pw_dir,
        "home_mode": _mode_of_home(entry),
        "shell": entry.pw_shell,
        "has_password": len(shadow) > 1 and shadow[1].startswith("$"),
    }


def _holder(look_up: Any, number: Optional[int]) -> Optional[str]:
    """Return the account or the group that has this id."""
    try:
        return None if number is None else str(look_up(number)[0])
    except KeyError:
        return None


def user(name: str, uid: Optional[int], home: str) -> Dict[str, Any]:
    """Return the `account` (or None), and what making it depends on.

    uid_holder: the account that has this uid.
    home_owner, home_holder: the uid that owns the home if that exists, and the account that has that uid.
    has_own_group: whether there is a group of the account's name.
    is_local, lacks_home: whether the account is in /etc/passwd, and whether its home is missing.
    """
    try:
        account = _described(pwd.getpwnam(name), _local_entries("/etc/shadow"))  # type: Optional[Dict[str, Any]]
    except KeyError:
        account = None
    home_owner = _owner_of(home)
    return {
        "account": account,
        "is_local": name in _local_entries("/etc/passwd"),
        "lacks_home": account is not None and _is_missing(account["home"]),
        "uid_holder": _holder(pwd.getpwuid, uid),
        "home_owner": home_owner,
        "home_holder": _holder(pwd.getpwuid, home_owner),
        "has_own_group": group(name, None)["gid"] is not None,
    }


def group(name: str, gid: Optional[int]) -> Dict[str, Any]:
    """Return the `name`, `gid` (or None) and `members` of a group that is given by its name or its number.

    gid_holder: the group that has this gid.
    is_local: whether the group is in /etc/group.
    """
    found = {"name": name, "gid": None, "members": []}  # type: dict[str, Any]
    with contextlib.suppress(KeyError):
        entry = grp.getgrgid(int(name)) if name.isdigit() else grp.getgrnam(name)
        found.update(name=entry.gr_name, gid=entry.gr_gid, members=entry.gr_mem)
    return dict(found, gid_holder=_holder(grp.getgrgid, gid), is_local=found["name"] in _local_entries("/etc/group"))


def password_status(name: str, digest: str) -> Dict[str, bool]:
    """Return whether the account's password `is_locked`, `is_empty`, and `is_same` as the hash with this SHA-256."""
    entry = _local_entries("/etc/shadow").get(name, ["", ""])[1]
    unlocked = entry.lstrip("!")
    is_same = hashlib.sha256(unlocked.encode()).hexdigest() == digest
    return {"is_locked": entry.startswith("!"), "is_empty": not unlocked, "is_same": is_same}


def _why_home_stays(entry: pwd.struct_passwd) -> Optional[str]:
    home = entry.pw_dir.rstrip("/")
    if os.lstat(entry.pw_dir).st_uid != entry.pw_uid:
        return "it is not that account's own"
    for name, fields in sorted(_local_entries("/etc/passwd").items()):
        if name != entry.pw_name and len(fields) > 5 and (fields[5] + "/").startswith(home + "/"):
            return "it holds the home of " + name
    if not os.path.islink(home) and mounts_in(home):
        return "something is mounted there"
    return None


def removal(name: str) -> Optional[Dict[str, Any]]:
    """Return what removing an account depends on, or None if there is no such account.

    place_for_home: a free path beside its home to move that to, or None if it has no home.
    why_home_stays: the reason why its home must not be moved, if there is one.
    """
    try:
        entry = pwd.getpwnam(name)
    except KeyError:
        return None
    account = _described(entry, _local_entries("/etc/shadow"))
    if _is_missing(entry.pw_dir):
        return {"account": account, "place_for_home": None, "why_home_stays": None}
    first_choice = os.path.join(os.path.dirname(entry.pw_dir.rstrip("/")), ".provision-removed-homes", name)
    place = first_choice
    number = 1
    while os.path.lexists(place):
        number += 1
        place = "{}.{}".format(first_choice, number)
    return {"account": account, "place_for_home": place, "why_home_stays": _why_home_stays(entry)}


def local_accounts() -> Dict[str, Any]:
    """Return the `users` of /etc/passwd, the gid of each of the `groups` in /etc/group, and the `usual_home_mode`."""
    names = [name for name in _local_entries("/etc/passwd") if not name.startswith(("+", "-", "#"))]
    groups = {name: int(fields[2]) for name, fields in _local_entries("/etc/group").items() if fields[2].isdigit()}
    shadow_entries = _local_entries("/etc/shadow")
    users = [_described(pwd.getpwnam(name), shadow_entries) for name in names]
    return {"users": users, "groups": groups, "usual_home_mode": _usual_home_mode()}
