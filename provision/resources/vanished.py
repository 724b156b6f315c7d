"""What apt, conda and pip say when a lock cannot be followed, as when its sources no longer have a version."""

from collections.abc import Iterable

from provision.model.errors import HostError
from provision.model.versions import Version

REPUBLISHED_HINT = "the mirror may be damaged, so try another; to trust the new file, run `provision lock --update`"
INCOMPLETE_LOCK_HINT = (
    "restore the lock from version control, or name what it lacks in the env's `conda` or `pip` list. "
    "If a host is right as it is, `provision lock` records that"
)


def _leading_numbers_in_common(locked: Version, other: Version) -> int:
    """Return the position of the first number that differs, or the length of `locked` if none does."""
    for position, (locked_number, other_number) in enumerate(zip(locked, other, strict=False)):
        if locked_number != other_number:
            return position
    return len(locked)


def _nearest_version(version: str, offered: Iterable[str]) -> str | None:
    """Return the offered version that is most like this one, or None if none is offered.

    Of those that share the most leading numbers with it, that is the next newer one, or else the next older one.
    """
    locked = Version(version)
    ascending = sorted(set(offered), key=lambda other: (Version(other), other))
    if not ascending:
        return None

    in_common = {other: _leading_numbers_in_common(locked, Version(other)) for other in ascending}
    most_in_common = max(in_common.values())
    closest = [other for other in ascending if in_common[other] == most_in_common]
    for other in closest:
        if Version(other) >= locked:
            return other
    return closest[-1]


def vanished_error(gone: Iterable[tuple[str, str, Iterable[str]]], hint: str) -> HostError:
    """Return the error to raise. Each item of `gone` is a package's name, its locked version and those on offer."""
    causes = []
    for name, version, offered in gone:
        nearest = _nearest_version(version, offered)
        if nearest:
            causes.append(f"{name} {version}; the nearest is {nearest}")
        else:
            causes.append(f"{name} {version}; no other version is offered")
    return HostError("the lock has versions that the sources no longer offer", causes, hint)
