"""What the tasks that install pending updates share, be they the driver's, the kernel's or the other packages'."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from provision.downloads.session import Session
from provision.facts.kernel import KERNELS
from provision.model.change import Change
from provision.model.driver_names import kernel_metapackages
from provision.resources.apt.base import AptTask
from provision.resources.apt.request import held_among
from provision.resources.state import PACKAGES, State
from provision.transport.calls import Call


def pending_versions(session: Session, state: State, names: Collection[str]) -> dict[str, str]:
    """Return the version that an upgrade would give each of these. One that Ubuntu is still phasing in can wait."""
    versions = {}
    for name, offers in state.apt.offers(session, names).items():
        for offer in offers:
            if offer.is_candidate and not offer.is_phased and offer.version != state.packages[name].version:
                versions[name] = offer.version
    return versions


def pending_kernel_versions(session: Session, state: State) -> dict[str, str]:
    """Refresh the lists, and return the version that an upgrade would give each of the kernel's metapackages."""
    state.apt.refresh(session, state.files)
    return pending_versions(session, state, kernel_metapackages(state.packages))


def administrators_kernel_holds(state: State, held_with_driver: Collection[str]) -> list[str]:
    """Return the kernel's metapackages that someone else has held. Unlike the driver's holds, those are respected."""
    held = held_among(kernel_metapackages(state.packages), state)
    return [name for name in held if name not in held_with_driver]


@dataclass(frozen=True, kw_only=True)
class Update(AptTask):
    """Only apt can say whether there is anything to update, so each starts as a change and `preview` decides."""

    def reads(self) -> list[Call[Any]]:
        return [PACKAGES, KERNELS]

    def change(self, state: State) -> Change | None:
        return Change("~", "", actions=("update",), disruptive=True)

    def remaining(self, session: Session, state: State) -> Change | None:
        return None
