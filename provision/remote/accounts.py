"""What the host knows of its accounts and groups. No password's hash ever leaves here."""

import grp
import os
import pwd
import re
import stat
from typing import Any, Dict, List, Optional

from provision.remote.paths import name_of
from provision.remote.probes import read

_EXPIRY_FIELD = 7  # of /etc/shadow


def _local_entries(path: str) -> Dict[str, List[str]]:
    lines = [line.split(":") for line in read(path).splitlines() if line.count(":") >= 2]
    return {fields[0]: fields for fields in lines}


def _owner_of(folder: str) -> Optional[int]:
    try:
        return os.stat(folder).st_uid
    except OSError:
        return None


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
    return {
        "name": entry.pw_name,
        "uid": entry.pw_uid,
        "gid": entry.pw_gid,
        "group": name_of(grp.getgrgid, entry.pw_gid),
        "groups": sorted(name_of(grp.getgrgid, gid) for gid in group_ids if gid != entry.pw_gid),
        "comment": entry.pw_gecos.rstrip(","),
        "home": entry.pw_dir,
        "home_mode": _mode_of_home(entry),
        "shell": entry.pw_shell,
        "expires": shadow[_EXPIRY_FIELD] if len(shadow) > _EXPIRY_FIELD else "",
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
    """
    try:
        account = _described(pwd.getpwnam(name), _local_entries("/etc/shadow"))  # type: Optional[Dict[str, Any]]
    except KeyError:
        account = None
    home_owner = _owner_of(home)
    return {
        "account": account,
        "uid_holder": _holder(pwd.getpwuid, uid),
        "home_owner": home_owner,
        "home_holder": _holder(pwd.getpwuid, home_owner),
        "has_own_group": group(name, None)["gid"] is not None,
    }


def group(name: str, gid: Optional[int]) -> Dict[str, Any]:
    """Return the `gid` that the group has (or None), and the `gid_holder`, which is the group that has this gid."""
    try:
        own_gid = grp.getgrnam(name).gr_gid  # type: Optional[int]
    except KeyError:
        own_gid = None
    return {"gid": own_gid, "gid_holder": _holder(grp.getgrgid, gid)}


def local_accounts() -> Dict[str, Any]:
    """Return the `users` of /etc/passwd, the gid of each of the `groups` in /etc/group, and the `usual_home_mode`."""
    names = [name for name in _local_entries("/etc/passwd") if not name.startswith(("+", "-", "#"))]
    groups = {name: int(fields[2]) for name, fields in _local_entries("/etc/group").items() if fields[2].isdigit()}
    shadow_entries = _local_entries("/etc/shadow")
    users = [_described(pwd.getpwnam(name), shadow_entries) for name in names]
    return {"users": users, "groups": groups, "usual_home_mode": _usual_home_mode()}
