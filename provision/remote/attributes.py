"""Setting a file's owner, group, mode and ACL, in an order that never leaves it more open than it will end up."""

import contextlib
import grp
import os
import pwd
import stat
from typing import Optional

from provision.remote.paths import Located
from provision.remote.wire import Failure

_UNCHANGED = -1  # for chown
_NEW_FILE_MODE = 0o644
# The kernel keeps an ACL in this extended attribute: a version, then a tag, permissions and an id for each entry.
_ACL_ATTRIBUTE = "system.posix_acl_access"
_ACL_VERSION_BYTES = 4
_ACL_ENTRY_LAYOUT = "<HHI"
_ACL_TAG_MASK = 0x10
_ACL_TAG_OTHER = 0x20


def uid_of(owner: Optional[str]) -> int:
    """Return what chown takes for an account's name or number. None leaves the owner unchanged."""
    if owner is None:
        return _UNCHANGED
    if owner.isdigit():
        return int(owner)
    try:
        return pwd.getpwnam(owner).pw_uid
    except KeyError:
        raise Failure("there is no account `{}`".format(owner)) from None


def gid_of(group: Optional[str]) -> int:
    """Return what chown takes for a group's name or number. None leaves the group unchanged."""
    if group is None:
        return _UNCHANGED
    if group.isdigit():
        return int(group)
    try:
        return grp.getgrnam(group).gr_gid
    except KeyError:
        raise Failure("there is no group `{}`".format(group)) from None


def apply_attributes(
    itself: str, mode: Optional[int] = None, owner: Optional[str] = None, group: Optional[str] = None
) -> None:
    """Set those attributes that are not None. `itself` must be a path that cannot be redirected: see paths.py."""
    if owner is not None or group is not None:
        os.chown(itself, uid_of(owner), gid_of(group))
    if mode is not None:
        os.chmod(itself, mode)


def _closed_acl(acl: bytes) -> bytes:
    """Return an ACL with no permissions in its mask or for others. A later chmod fills those two in."""
    import struct  # here, for a faster start

    closed = acl[:_ACL_VERSION_BYTES]
    for tag, permissions, identifier in struct.iter_unpack(_ACL_ENTRY_LAYOUT, acl[_ACL_VERSION_BYTES:]):
        if tag in (_ACL_TAG_MASK, _ACL_TAG_OTHER):
            permissions = 0
        closed += struct.pack(_ACL_ENTRY_LAYOUT, tag, permissions, identifier)
    return closed


def _copy_extended_attributes(source: str, target: str) -> None:
    for name in os.listxattr(source):
        value = os.getxattr(source, name)
        if name == _ACL_ATTRIBUTE:
            value = _closed_acl(value)
        os.setxattr(target, name, value)


def inherit_attributes(
    old: Located, new: str, mode: Optional[int] = None, owner: Optional[str] = None, group: Optional[str] = None
) -> None:
    """Give a new, private file the attributes that are named, and take the rest from the file that it replaces.

    The mode is set last, so the file stays private until it has its final owner.
    """
    if old.status is None or not old.is_file:
        apply_attributes(new, _NEW_FILE_MODE if mode is None else mode, owner, group)
        return
    with contextlib.suppress(PermissionError):  # only root may give a file away
        os.chown(new, old.status.st_uid, old.status.st_gid)
    with contextlib.suppress(OSError):  # not every file system has them
        _copy_extended_attributes(old.itself, new)
    apply_attributes(new, None, owner, group)
    if mode is None:
        mode = stat.S_IMODE(old.status.st_mode)
        new_status = os.stat(new)
        if new_status.st_uid != old.status.st_uid or new_status.st_gid != old.status.st_gid:
            mode &= ~(stat.S_ISUID | stat.S_ISGID)  # these must not pass to another owner
    os.chmod(new, mode)
