"""Which of an inventory's hosts this machine is."""

import ipaddress
import os
import socket
from collections.abc import Callable, Iterator

from provision.inventory.host_scope import host_scope
from provision.inventory.templating import NeedsHost
from provision.inventory.text import shown
from provision.inventory.tree import Inventory
from provision.model.errors import InputError, Place, bad_input, suggest


def _names_of(inventory: Inventory, host: str) -> set[str]:
    try:
        has_address = "ansible_host" in inventory.variables(host)
        address = host_scope(inventory, host).value_of("ansible_host") if has_address else host
    except (InputError, NeedsHost):  # another host's fault must not stop this one
        address = host
    return {host.lower(), str(address).lower()}


def _is_own_address(text: str) -> bool:
    try:
        address = ipaddress.ip_address(text)
        with socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6, socket.SOCK_DGRAM) as probe:
            probe.connect((text, 9))  # this sends nothing; it asks which address would be the source
            # A loopback address in an inventory is a tunnel from the controller.
            return not address.is_loopback and ipaddress.ip_address(probe.getsockname()[0]) == address
    except (ValueError, OSError):
        return False


def _ways_to_tell(own: str) -> Iterator[Callable[[str], bool]]:
    """The surest first."""
    yield lambda name: name == os.environ.get("SLURMD_NODENAME", "").lower()
    yield lambda name: name == own
    yield _is_own_address
    yield lambda name: name == own.partition(".")[0] or name.partition(".")[0] == own


def own_host(inventory: Inventory, named: str | None) -> str:
    if named is not None:
        if named not in inventory.hosts:
            raise bad_input(f"{named} is not among the hosts", Place("--as"), suggest(named, inventory.hosts))
        return named
    own, place = socket.gethostname().lower(), Place(shown(inventory.path))
    names = {host: _names_of(inventory, host) for host in inventory.hosts}
    for is_this in _ways_to_tell(own):
        if len(found := [host for host in names if any(map(is_this, names[host]))]) > 1:
            raise bad_input(f"this machine could be {' or '.join(found[:4])}", place, "say which with `--as HOST`")
        if found:
            return found[0]
    message = f"no host has this machine's name, {own}, or one of its addresses"
    raise bad_input(message, place, "add it to the inventory, or say which it is with `--as HOST`")
