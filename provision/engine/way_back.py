"""How much of a record a rollback can still undo, now that archives may have dropped the old packages."""

import re
from collections.abc import Mapping
from dataclasses import replace

from provision.engine.host import Host
from provision.model.change import abridged
from provision.model.driver_names import belongs_to_driver, kernel_metapackages
from provision.records.history import Record
from provision.resources.apt_index import ScratchAptIndex, Unsolvable
from provision.resources.apt_request import simulated
from provision.resources.restore import EXACTLY, differing_from, restoring
from provision.resources.state import PACKAGES, State


def _tied_to(gone: list[str], specs: Mapping[str, str | None], state: State) -> set[str]:
    """Return the packages that only make sense at one version with those. A kernel and its driver are one whole."""
    metapackages = kernel_metapackages(state.packages)

    def is_kernel(name: str) -> bool:
        return name in metapackages or bool(re.match(r"linux-.*-\d+\.\d+\.\d+", name))

    tied = set(gone)
    if any(belongs_to_driver(name) for name in gone):
        tied |= {name for name in specs if belongs_to_driver(name) or is_kernel(name)}
    elif any(is_kernel(name) for name in gone):
        tied |= set(filter(is_kernel, specs))
    return tied


def _can_restore(host: Host, state: State, specs: Mapping[str, str | None]) -> bool:
    """Whether apt can restore these without touching any other package."""
    request = replace(EXACTLY, specs=tuple(filter(None, specs.values())))
    try:
        transaction = simulated(host.session(), state, request).transaction
    except Unsolvable:
        return False
    return {*transaction.removals, *transaction.replaced} <= specs.keys()


def packages_that_must_stay(host: Host, record: Record, versions: Mapping[str, str | None]) -> list[str]:
    """Return those whose old version is gone, and those that cannot go back without them."""
    state = State(host.agent, ScratchAptIndex({}))
    state.load([PACKAGES])
    try:
        specs = restoring(host.session(), state, differing_from(versions, state.packages), record.package_folder)
        gone = [name for name, spec in specs.items() if spec is None]
        if not gone:
            return []
        staying = _tied_to(gone, specs, state)
        rest = {name: spec for name, spec in specs.items() if name not in staying}
        if not _can_restore(host, state, rest):
            # What was newly installed is most likely what the staying ones need.
            rest = {name: spec for name, spec in rest.items() if versions[name]}
            if not _can_restore(host, state, rest):
                rest = {}
        return sorted(specs.keys() - rest.keys())
    finally:
        state.apt.close(host.session())


def way_back(host: Host, record: Record) -> str:
    """After a failure, advise the rollback that will work."""
    command = f"provision rollback --limit {host.report.name}"
    versions = {name: before for name, (before, _) in record.packages.items()}
    if staying := packages_that_must_stay(host, record, versions):
        return f"`{command} --partial` undoes all but {abridged(staying, 3)}, as no repository has the old versions"
    return f"`{command}` goes back to how the host was"
