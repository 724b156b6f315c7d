"""Holding what apt will do against what it was asked, before anything is removed."""

import re
from collections.abc import Sequence

from provision.model.driver_names import CUDA_LIBRARY, DKMS_MODULE, SIGNED_MODULE, belongs_to_driver, branch_in
from provision.model.errors import HostError
from provision.model.facts import Package
from provision.model.versions import upstream
from provision.resources.apt_files import ARCHIVES, already_fetched, download
from provision.resources.apt_transaction import Transaction
from provision.transport.session import Session

_DRIVER_METAPACKAGE = re.compile(r"cuda-drivers|nvidia-(driver|open)")


class NotAsAsked(HostError):
    """apt has a solution, but not the one that was meant."""


def _asked_branches(specs: Sequence[str]) -> set[str]:
    branches = set()
    for spec in specs:
        name, _, version = spec.partition("=")
        if spec.endswith("-") or not belongs_to_driver(name):
            continue
        if branch := branch_in(name):
            branches.add(branch)
        elif version and _DRIVER_METAPACKAGE.fullmatch(name):
            branches.add(upstream(version).split(".")[0])
    return branches


def _check_branch(specs: Sequence[str], transaction: Transaction, after: dict[str, Package]) -> None:
    """An ended branch's packages are transitional: they keep its name, and bring the next branch."""
    asked = _asked_branches(specs)
    if not asked or not any(map(belongs_to_driver, transaction.installs)):
        return
    given = {upstream(package.version).split(".")[0] for name, package in after.items() if CUDA_LIBRARY.fullmatch(name)}
    # Transitional packages stay installed beside the real ones, so the newest of each side is compared.
    if given and max(given) != max(asked):
        raise NotAsAsked(
            f"apt would install driver {max(given)}, and {max(asked)} was asked for",
            [f"the packages of {max(asked)} only lead on to {max(given)} now"],
            f"set `driver: {max(given)}` if the card supports it; `provision resolve` names the branches that do",
        )


def _check_signed_modules(specs: Sequence[str], transaction: Transaction) -> None:
    wants_signed = any(SIGNED_MODULE.fullmatch(spec.partition("=")[0]) for spec in specs if not spec.endswith("-"))
    named = {spec.partition("=")[0] for spec in specs}
    for name in transaction.installs:
        if wants_signed and DKMS_MODULE.fullmatch(name) and name not in named and name not in transaction.replaced:
            raise NotAsAsked(
                f"apt would install {name}, whose unsigned module would hide Ubuntu's signed one",
                ["the archive's signed modules are not for this release of the driver"],
                "try again when the mirror has caught up, or choose another branch",
            )


def check_against_request(specs: Sequence[str], transaction: Transaction, after: dict[str, Package]) -> None:
    """`after` are the packages as the transaction leaves them."""
    for spec in specs:
        name, _, version = re.sub(":(amd64|arm64)", "", spec).partition("=")
        if spec.endswith("-") and name.removesuffix("-") in after:
            raise NotAsAsked(f"apt would keep {name.removesuffix('-')}, which was to be removed")
        if version and name in after and version not in (after[name].version, after[name].version.split(":")[-1]):
            raise NotAsAsked(f"apt would leave {name} at {after[name].version}, and {version} was asked for")
    _check_branch(specs, transaction, after)
    _check_signed_modules(specs, transaction)


def options_for_shared_files(session: Session, transaction: Transaction, apt_options: Sequence[str]) -> list[str]:
    """Refuse packages that ship one file, which dpkg would only find out half-way. apt cannot see that.

    A file may also just pass from an outgoing package to an incoming one. dpkg refuses that too if the two come in
    the wrong order, so the result is the option that allows it.
    """
    if not transaction.installs:
        return []
    download(session, transaction.installs, ARCHIVES, apt_options)
    debs = list(already_fetched(session, ARCHIVES, transaction.installs).values())
    outgoing = {*transaction.removals, *transaction.replaced}
    clashes = session.do("file_clashes", debs=debs)
    lasting = [clash for clash in clashes if clash["owner_is"] == "incoming" or clash["owner"] not in outgoing]
    if lasting:
        causes = [f"{clash['package']} and {clash['owner']} both have {clash['path']}" for clash in lasting[:6]]
        hint = f"if you can do without {lasting[0]['owner']}, remove it with apt; then run this again"
        raise HostError("some packages ship the same files, so none was changed", causes, hint)
    return ["-o", "Dpkg::Options::=--force-overwrite"] if clashes else []
