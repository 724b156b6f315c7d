"""The packages of an `apt` task that a lock has fixed, each to a version and a file."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from provision.downloads.session import Session
from provision.model.errors import HostError
from provision.resources.apt.package_files import PackageRecord, package_records
from provision.resources.state import State
from provision.resources.vanished import REPUBLISHED_HINT, vanished_error


def checked_records(
    session: Session, state: State, locked: Mapping[str, Any], specs: Iterable[str]
) -> list[PackageRecord]:
    """Return apt's records of the locked packages among the specs. Fail unless they are the very files of the lock."""
    wanted = []
    for spec in specs:
        name, _, version = spec.partition("=")
        if name in locked:
            wanted.append((name, version))
    records = package_records(session, state.apt.options, wanted)

    missing = {name: version for name, version in wanted if (name, version) not in records}
    # A repository that could not be read may still have them. The simulation will report that error.
    if missing and not state.apt.refresh_errors:
        raise _no_longer_offered(session, state, missing)
    for (name, version), record in records.items():
        locked_digest = locked[name].get("sha256", record.sha256)
        if record.sha256 is not None and record.sha256 != locked_digest:
            raise HostError(f"{name} {version} is not the file that was locked", hint=REPUBLISHED_HINT)
    return list(records.values())


def _no_longer_offered(session: Session, state: State, versions: Mapping[str, str]) -> HostError:
    offers = state.apt.offers(session, list(versions))
    missing = []
    for name, version in versions.items():
        offered_versions = [offer.version for offer in offers.get(name, ())]
        missing.append((name, version, offered_versions))
    return vanished_error(missing, "run `provision lock --update --only driver`, or `cuda` or `cudnn`")


def locked_dependencies(
    state: State, locked: Mapping[str, Any], incoming: Iterable[PackageRecord], named: Collection[str]
) -> tuple[str, ...]:
    """Return the new packages that only the lock names, for their version. With no lock, apt would bring them itself.

    `named` are the packages that the task itself names.
    """
    needed: set[str] = set()
    for record in incoming:
        needed |= record.needs
    dependencies = []
    for name in locked:
        if name in needed and name not in named and name not in state.packages:
            dependencies.append(name)
    return tuple(dependencies)
