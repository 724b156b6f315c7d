"""How much of a record a rollback can still undo, now that repositories may have dropped the old packages."""

import re

from provision.engine.host import Host
from provision.model.change import abridged
from provision.model.driver_names import belongs_to_driver, kernel_metapackages
from provision.resources.apt.index import ScratchAptIndex, Unsolvable
from provision.resources.state import PACKAGES, State
from provision.rollback.records import Record
from provision.rollback.steps import AptSpecs, Versions, differing_from, simulate_restoring, specs_to_restore

# Such as linux-modules-6.8.0-51-generic.
_PACKAGE_OF_ONE_KERNEL = re.compile(r"linux-.*-\d+\.\d+\.\d+")


def _with_tied_packages(unavailable: list[str], specs: AptSpecs, state: State) -> set[str]:
    """Return these packages, and those that only work at one version with them. A driver is tied to its kernel."""
    metapackages = kernel_metapackages(state.packages)
    of_kernel = {name for name in specs if name in metapackages or _PACKAGE_OF_ONE_KERNEL.match(name)}
    of_driver = {name for name in specs if belongs_to_driver(name)}
    if of_driver.intersection(unavailable):
        return {*unavailable, *of_driver, *of_kernel}
    if of_kernel.intersection(unavailable):
        return {*unavailable, *of_kernel}
    return set(unavailable)


def _can_restore(host: Host, state: State, specs: AptSpecs) -> bool:
    """Return whether apt can restore these without touching any other package."""
    try:
        transaction = simulate_restoring(host.session(), state, specs).transaction
    except Unsolvable:
        return False
    return {*transaction.removals, *transaction.replaced} <= specs.keys()


def _restorable(host: Host, state: State, specs: AptSpecs, versions: Versions) -> set[str]:
    """Return the packages that can go back to their old versions."""
    unavailable = [name for name, spec in specs.items() if spec is None]
    if not unavailable:
        return set(specs)
    staying = _with_tied_packages(unavailable, specs, state)
    rest = {name: spec for name, spec in specs.items() if name not in staying}
    if _can_restore(host, state, rest):
        return set(rest)
    # What the apply newly installed is most likely what the staying packages need.
    without_removals = {name: spec for name, spec in rest.items() if versions[name]}
    if _can_restore(host, state, without_removals):
        return set(without_removals)
    return set()


def packages_that_must_stay(host: Host, record: Record, versions: Versions) -> list[str]:
    """Return the packages whose old version cannot be had, and those that cannot go back without them."""
    state = State(host.agent, ScratchAptIndex({}))
    state.load([PACKAGES])
    try:
        differing = differing_from(versions, state.packages)
        specs = specs_to_restore(host.session(), state, differing, record.package_folder)
        return sorted(specs.keys() - _restorable(host, state, specs, versions))
    finally:
        state.apt.close(host.session())


def way_back(host: Host, record: Record) -> str:
    """Return advice for after a failure, which names the rollback that will work."""
    command = f"provision rollback --limit {host.report.name}"
    former_versions = {name: versions.before for name, versions in record.packages.items()}
    staying = packages_that_must_stay(host, record, former_versions)
    if staying:
        return f"`{command} --partial` undoes all but {abridged(staying, 3)}, as no repository has the old versions"
    return f"`{command}` goes back to how the host was"
