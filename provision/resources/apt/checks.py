"""Compares what apt will do with what it was asked, before anything is removed."""

import re
from collections.abc import Sequence

from provision import remote
from provision.downloads.session import Session
from provision.model.driver_names import CUDA_LIBRARY, DKMS_MODULE, SIGNED_MODULE, belongs_to_driver, branch_in
from provision.model.errors import HostError
from provision.model.facts import Package
from provision.model.versions import upstream
from provision.resources.apt.package_files import ARCHIVES, already_fetched, download
from provision.resources.apt.specs import (
    is_removal,
    package_in,
    without_epoch,
    without_native_architecture,
    without_removals,
)
from provision.resources.apt.transaction import Transaction

# These have no branch in their names, so only their version says which branch is meant.
_DRIVER_METAPACKAGE = re.compile(r"cuda-drivers|nvidia-(driver|open)")


class NotAsAsked(HostError):
    """apt has a solution, but not the one that was meant."""


def _branch_of_version(version: str) -> str:
    """Return 580 for 580.95.05-0ubuntu1."""
    return upstream(version).split(".")[0]


def _asked_branches(specs: Sequence[str]) -> set[str]:
    """Return the branches of the driver that these specs ask for."""
    branches = set()
    for spec in without_removals(specs):
        name, _, version = spec.partition("=")
        if not belongs_to_driver(name):
            continue
        if branch := branch_in(name):
            branches.add(branch)
        elif version and _DRIVER_METAPACKAGE.fullmatch(name):
            branches.add(_branch_of_version(version))
    return branches


def _check_spec(spec: str, after: dict[str, Package]) -> None:
    spec = without_native_architecture(spec)
    name = package_in(spec)
    if name not in after:
        return
    if is_removal(spec):
        raise NotAsAsked(f"apt would keep {name}, which was to be removed")
    asked_version = spec.partition("=")[2]
    version = after[name].version
    if asked_version and asked_version not in (version, without_epoch(version)):
        raise NotAsAsked(f"apt would leave {name} at {version}, and {asked_version} was asked for")


def _check_branch(specs: Sequence[str], transaction: Transaction, after: dict[str, Package]) -> None:
    """Refuse another branch. An ended branch's packages are transitional: they keep its name, and bring the next."""
    asked_branches = _asked_branches(specs)
    if not asked_branches or not any(belongs_to_driver(name) for name in transaction.installs):
        return
    libraries = [package for name, package in after.items() if CUDA_LIBRARY.fullmatch(name)]
    if not libraries:
        return
    # Transitional packages stay installed beside the real ones, so the newest of each side is compared.
    asked = max(asked_branches)
    given = max(_branch_of_version(library.version) for library in libraries)
    if given != asked:
        raise NotAsAsked(
            f"apt would install driver {given}, and {asked} was asked for",
            [f"the packages of {asked} are now transitional: all they do is install {given}"],
            f"set `driver: {given}` if the card supports it; `provision resolve` names the branches that do",
        )


def _check_signed_modules(specs: Sequence[str], transaction: Transaction) -> None:
    """Refuse a DKMS module that apt brings unasked, where signed modules were asked for."""
    named = {package_in(spec) for spec in without_removals(specs)}
    if not any(SIGNED_MODULE.fullmatch(name) for name in named):
        return
    for name in transaction.installs:
        if DKMS_MODULE.fullmatch(name) and name not in named and name not in transaction.replaced:
            raise NotAsAsked(
                f"apt would install {name}, whose unsigned module would hide Ubuntu's signed one",
                ["the archive's signed modules are not for this release of the driver"],
                "try again when the mirror has caught up, or choose another branch",
            )


def check_against_request(specs: Sequence[str], transaction: Transaction, after: dict[str, Package]) -> None:
    """Raise NotAsAsked unless the transaction gives what the specs ask for. `after` are the packages that it leaves."""
    for spec in specs:
        _check_spec(spec, after)
    _check_branch(specs, transaction, after)
    _check_signed_modules(specs, transaction)


def options_for_shared_files(session: Session, transaction: Transaction, apt_options: Sequence[str]) -> list[str]:
    """Refuse packages that ship the same file. apt cannot see that, and dpkg would only find it out half-way.

    A file may also just pass from an outgoing package to an incoming one. dpkg refuses that too if the two come in
    the wrong order, so in that case the result is the option that allows it.
    """
    if not transaction.installs:
        return []
    download(session, transaction.installs, ARCHIVES, apt_options)
    debs = list(already_fetched(session, ARCHIVES, transaction.installs).values())
    clashes = session.call(remote.packages.file_clashes, debs=debs)
    if not clashes:
        return []

    outgoing = {*transaction.removals, *transaction.replaced}
    lasting = [clash for clash in clashes if clash["owner_is"] == "incoming" or clash["owner"] not in outgoing]
    if lasting:
        causes = [f"{clash['package']} and {clash['owner']} both have {clash['path']}" for clash in lasting[:6]]
        hint = f"if you can do without {lasting[0]['owner']}, remove it with apt; then run this again"
        raise HostError("some packages ship the same files, so none was changed", causes, hint)
    return ["-o", "Dpkg::Options::=--force-overwrite"]
