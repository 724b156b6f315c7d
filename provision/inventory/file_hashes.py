"""The hashes in an environment file, under pip's rules: once one line has a `--hash`, every line needs one."""

from collections.abc import Collection
from contextlib import suppress

from provision.inventory.listing import Line, Listing
from provision.inventory.requirements_file import HASH_ALGORITHMS, HashedLine
from provision.model import pip_spec
from provision.model.errors import InputError, Problem
from provision.model.frameworks import PIP_NAMES, framework_of
from provision.model.wheels import checksum_in

REQUIRE_HASHES = ("--require-hashes",)


def _hashes_of(line: Line, address: str) -> tuple[str, ...]:
    if isinstance(line, HashedLine):
        return line.hashes
    with suppress(ValueError):
        checksum = checksum_in(address.partition(" ;")[0])
        if checksum and checksum[0] in HASH_ALGORITHMS:
            return (":".join(checksum),)
    return ()


def listed_hashes(
    listing: Listing, inactive: Collection[Line], overridden: Collection[Line]
) -> dict[str, tuple[str, ...]]:
    """Return the hashes by package, but for the lines that the inventory overrides.

    The markers of `inactive` lines fail for the likely Python. They may hold for the chosen one, so their hashes count.
    """
    addressed = [(line, line.text) for line in (*listing.pip, *sorted(inactive, key=str))]
    addressed += [(line, wheel.source) for wheel, line in listing.wheels]
    # What was typed on the command line has no line number, and is no part of the file.
    addressed = [(line, address) for line, address in addressed if line.place.line and line not in overridden]
    has_hashes = any(isinstance(line, HashedLine) for line, _ in addressed)
    is_required = has_hashes or REQUIRE_HASHES in listing.pip_options
    hashed_names = {pip_spec.key_of(line.text) for line, address in addressed if _hashes_of(line, address)}

    found: dict[str, tuple[str, ...]] = {}
    problems = []
    for line, address in addressed:
        key, hashes = pip_spec.key_of(line.text), _hashes_of(line, address)
        if is_required and key not in hashed_names and line not in inactive:
            message = "this line has no hash, and pip takes hashes for all of a file's packages or for none"
            problems.append(
                Problem(message, (line.cite,), hint="add `--hash=sha256:...`, as `pip hash FILE` prints it")
            )
        elif hashes and not pip_spec.is_pinned(line.text):
            problems.append(Problem("a line with a hash needs one version", (line.cite,), hint="pin it with `==`"))
        elif hashes and is_required:
            # The resolver may choose another of a framework's names, and that file must not pass unchecked.
            framework = framework_of(key) if key != "jaxlib" else None
            for name in (key, *PIP_NAMES.get(framework or "", ())):
                found[name] = tuple(dict.fromkeys([*found.get(name, ()), *hashes]))
    if problems:
        raise InputError(*problems)
    return found
