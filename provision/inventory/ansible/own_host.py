"""Finds out which of an inventory's hosts this machine is."""

import ipaddress
import os
import socket

from provision.inventory.ansible.login import LOCAL_CONNECTIONS
from provision.inventory.ansible.tree import Inventory
from provision.inventory.templating.host_scope import host_scope
from provision.inventory.templating.scope import NotKnownYet
from provision.inventory.text import shown
from provision.model.errors import InputError, Place, bad_input, suggest

_DISCARD_PORT = 9
_MOST_HOSTS_NAMED = 4


def _names_of(inventory: Inventory, host: str) -> set[str]:
    """Return the host's name in the inventory and its `ansible_host`, in lower case."""
    names = {host.lower()}
    if "ansible_host" not in inventory.variables(host):
        return names
    try:
        address = host_scope(inventory, host).value_of("ansible_host")
        names.add(str(address).lower())
    except (InputError, NotKnownYet):
        pass  # a mistake in another host's variables must not stop this one
    return names


def _is_slurm_node_name(name: str) -> bool:
    return name == os.environ.get("SLURMD_NODENAME", "").lower()


def _is_own_hostname(name: str) -> bool:
    return name == socket.gethostname().lower()


def _is_own_address(name: str) -> bool:
    try:
        address = ipaddress.ip_address(name)
        if address.is_loopback:
            return False  # in an inventory, that is a tunnel from the controller
        family = socket.AF_INET if address.version == 4 else socket.AF_INET6
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect((name, _DISCARD_PORT))  # this sends nothing; it asks which address would be the source
            source, *_ = probe.getsockname()
        return ipaddress.ip_address(source) == address
    except (ValueError, OSError):
        return False


def _is_own_hostname_but_for_the_domain(name: str) -> bool:
    hostname = socket.gethostname().lower()
    return name == _without_domain(hostname) or _without_domain(name) == hostname


def _is_reached_locally(inventory: Inventory, host: str) -> bool:
    return inventory.variables(host).get("ansible_connection") in LOCAL_CONNECTIONS


def _without_domain(name: str) -> str:
    return name.partition(".")[0]


_TESTS_SUREST_FIRST = (_is_slurm_node_name, _is_own_hostname, _is_own_address, _is_own_hostname_but_for_the_domain)


def own_host(inventory: Inventory, named: str | None) -> str:
    """Return the host that this machine is. `named` is the one that `--as` gives, if it was used."""
    if named is not None:
        if named not in inventory.hosts:
            raise bad_input(f"{named} is not among the hosts", Place("--as"), suggest(named, inventory.hosts))
        return named

    place = Place(shown(inventory.path))
    names_by_host = {host: _names_of(inventory, host) for host in inventory.hosts}
    for is_this_machine in _TESTS_SUREST_FIRST:
        hosts = [host for host, names in names_by_host.items() if any(map(is_this_machine, names))]
        if len(hosts) == 1:
            return hosts[0]
        if hosts:
            message = f"this machine could be {' or '.join(hosts[:_MOST_HOSTS_NAMED])}"
            raise bad_input(message, place, "say which with `--as HOST`")
    if list(inventory.hosts) == ["localhost"] and _is_reached_locally(inventory, "localhost"):
        return "localhost"  # as `capture --local` writes it
    message = f"no host has this machine's name, {socket.gethostname().lower()}, or one of its addresses"
    raise bad_input(message, place, "add it to the inventory, or say which it is with `--as HOST`")
