"""Edited copies of dpkg's status file, with which apt simulates a host that differs a little from the real one."""

from collections.abc import Collection

from provision.downloads.session import Session

# After an interruption, dpkg's latest work is only in this journal. dpkg-query reads it, and apt does not.
DPKG_JOURNAL = "/var/lib/dpkg/updates/[0-9]*"

_PRINT_STATUS = "cat /var/lib/dpkg/status"
_PRINT_STATUS_WITH_JOURNAL = "dpkg-query --status $(dpkg-query -W -f '${binary:Package} ')"
# Commands for sed.
_RELEASE_HOLD = "s/^Status: hold/Status: install/"
_DROP_RELATIONS = r"{/^\(Pre-Depends\|Depends\|Breaks\|Conflicts\):/d}"


def _stanza_of(package: str) -> str:
    """Return sed's address for the lines that describe a package."""
    return f"/^Package: {package}$/,/^$/"


def copy_status(
    session: Session, copy: str, released: Collection[str], broken: Collection[str], with_journal: bool
) -> None:
    """Write a copy in which the `released` packages are not held, and the `broken` ones have no relations to others."""
    edits = []
    for name in released:
        without_architecture = name.partition(":")[0]
        edits.append(_stanza_of(without_architecture) + _RELEASE_HOLD)
    for name in broken:
        edits.append(_stanza_of(name) + _DROP_RELATIONS)
    print_status = _PRINT_STATUS_WITH_JOURNAL if with_journal else _PRINT_STATUS
    session.output(["sh", "-c", f'{print_status} | sed "$1" > "$2"', "sh", ";".join(edits), copy])
