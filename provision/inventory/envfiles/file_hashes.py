"""The hashes in an environment file, under pip's rules: once one line has a `--hash`, every line needs one."""

from collections.abc import Collection
from typing import NamedTuple

from provision.inventory.envfiles.listing import Line, Listing
from provision.inventory.envfiles.requirements_file import HASH_ALGORITHMS, HashedLine
from provision.model import pip_spec
from provision.model.errors import InputError, Problem
from provision.model.wheels import checksum_in
from provision.stack.frameworks.registry import definition_of, framework_versioned_as

REQUIRE_HASHES = ("--require-hashes",)


class _Entry(NamedTuple):
    line: Line
    package: str
    hashes: tuple[str, ...]


def _hashes_of(line: Line, address: str) -> tuple[str, ...]:
    """Return the hashes that a line gives with `--hash`, or else the one in the fragment of its address."""
    if isinstance(line, HashedLine):
        return line.hashes
    without_marker, _, _ = address.partition(" ;")
    try:
        checksum = checksum_in(without_marker)
    except ValueError:
        return ()
    if checksum and checksum.algorithm in HASH_ALGORITHMS:
        return (f"{checksum.algorithm}:{checksum.digest}",)
    return ()


def _entries(listing: Listing, inactive: Collection[Line], overridden: Collection[Line]) -> list[_Entry]:
    """Return the lines that pip's rules apply to, each with its hashes."""
    addresses = [(line, line.text) for line in (*listing.pip, *sorted(inactive, key=str))]
    addresses += [(line, wheel.source) for wheel, line in listing.wheels]
    entries = []
    for line, address in addresses:
        is_in_the_file = line.place.line > 0  # what was typed on the command line has no line number
        if is_in_the_file and line not in overridden:
            entries.append(_Entry(line, pip_spec.key_of(line.text), _hashes_of(line, address)))
    return entries


def _check_entries(entries: list[_Entry], inactive: Collection[Line], are_required: bool) -> None:
    hashed_packages = {entry.package for entry in entries if entry.hashes}
    problems = []
    for line, package, hashes in entries:
        if are_required and package not in hashed_packages and line not in inactive:
            message = "this line has no hash, and pip takes hashes for all of a file's packages or for none"
            hint = "add `--hash=sha256:...`, as `pip hash FILE` prints it"
            problems.append(Problem(message, (line.cite,), hint=hint))
        elif hashes and not pip_spec.is_pinned(line.text):
            problems.append(Problem("a line with a hash needs one version", (line.cite,), hint="pin it with `==`"))
    if problems:
        raise InputError(*problems)


def _names_to_check(package: str) -> tuple[str, ...]:
    """Return the package, and a framework's other names: the resolver may choose one, and it must not go unchecked."""
    framework = framework_versioned_as(package)
    if framework is None:
        return (package,)
    return (package, *definition_of(framework).pip_names)


def listed_hashes(
    listing: Listing, inactive: Collection[Line], overridden: Collection[Line]
) -> dict[str, tuple[str, ...]]:
    """Return the hashes by package, but for the lines that the inventory overrides.

    The markers of `inactive` lines fail for the likely Python. They may hold for the chosen one, so their hashes count.
    """
    entries = _entries(listing, inactive, overridden)
    has_hash_option = any(isinstance(entry.line, HashedLine) for entry in entries)
    are_required = has_hash_option or REQUIRE_HASHES in listing.pip_options
    _check_entries(entries, inactive, are_required)
    if not are_required:
        return {}

    hashes_by_name: dict[str, list[str]] = {}
    for entry in entries:
        if entry.hashes:
            for name in _names_to_check(entry.package):
                hashes_by_name.setdefault(name, []).extend(entry.hashes)
    return {name: tuple(dict.fromkeys(hashes)) for name, hashes in hashes_by_name.items()}
