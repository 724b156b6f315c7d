"""The error for locked versions that their sources no longer have."""

from collections.abc import Iterable

from provision.model.errors import HostError
from provision.model.versions import numbers

REPUBLISHED_HINT = "the mirror may be damaged, so try another; to trust the new file, run `provision lock --update`"


def nearest(version: str, offered: Iterable[str]) -> str | None:
    """The one that shares most of its leading numbers; of those the next newer, or else the next older."""
    own = numbers(version)

    def shared(other: str) -> int:
        return next((i for i, (a, b) in enumerate(zip(own, numbers(other), strict=False)) if a != b), len(own))

    versions = sorted(set(offered), key=lambda other: (numbers(other), other))
    closest = [other for other in versions if shared(other) == max(map(shared, versions))]
    return next((other for other in closest if numbers(other) >= own), closest[-1] if closest else None)


def vanished(gone: Iterable[tuple[str, str, Iterable[str]]], hint: str) -> HostError:
    """Each has a name, the locked version, and the versions on offer."""
    causes = [
        f"{name} {version}; "
        + (f"the nearest is {near}" if (near := nearest(version, offered)) else "no other is offered")
        for name, version, offered in gone
    ]
    return HostError("the lock has versions that the sources no longer offer", causes, hint)
