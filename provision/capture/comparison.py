"""What the parts of `capture --update` share in comparing a host with its inventory."""

from collections.abc import Iterable
from typing import Any

from provision.capture.findings import Variables
from provision.engine.host import Host
from provision.inventory.additions import Addition
from provision.model.lock import HostLock


def items(path: tuple[str, ...], values: Iterable[Any]) -> list[Addition]:
    """Return an addition of each value to the list at this path."""
    return [Addition(path, value, is_item=True) for value in values]


class Comparison:
    """Compares what was `found` on a host with its inventory. What differs and cannot be added goes into `notes`."""

    def __init__(self, host: Host, found: Variables, entry: HostLock | None, notes: list[str]) -> None:
        self.host = host
        self.found = found
        self.entry = entry
        self.notes = notes
        self.settings = host.target.settings
        self.written = host.target.inventory.variables(host.name)

    def note_other_value(self, what: str, value: Any) -> None:
        self.notes.append(f"{what} is {value} on the host; edit the inventory, or a rebuild will not have that")

    def note_missing(self, what: str) -> None:
        self.notes.append(f"{what} is in the inventory and not on the host; take it out, or a rebuild brings it back")
