"""The common uses of `ipaddr` and its relatives, from the collection ansible.utils."""

from collections.abc import Callable
from functools import partial
from ipaddress import IPv4Interface, IPv6Interface, ip_address, ip_interface, ip_network
from typing import Any

from provision.inventory.templating.evaluation import Unsupported
from provision.model.errors import suggest

Interface = IPv4Interface | IPv6Interface


def _parse(value: Any) -> Interface | None:
    if isinstance(value, bool) or not isinstance(value, str | int):
        return None
    try:
        return ip_interface(int(value) if str(value).isdecimal() else value)
    except ValueError:
        return None


def _size(interface: Interface) -> int:
    return interface.network.num_addresses


def _is_network(interface: Interface) -> bool:
    """Return whether it names a whole network, as 10.0.0.0/24 does, and not one address in it."""
    return _size(interface) > 1 and interface.ip == interface.network.network_address


def _is_host(interface: Interface) -> bool:
    return not _is_network(interface) or _size(interface) == 2


def _usable(interface: Interface) -> tuple[Any, Any]:
    margin = 1 if _size(interface) > 2 else 0
    return interface.network[margin], interface.network[-1 - margin]


# Each gives None where it does not apply. A query that only selects gives True for the value as it is.
_QUERIES: dict[str, Callable[[Interface], Any]] = {
    "address": lambda it: str(it.ip) if _is_host(it) else None,
    "ip": lambda it: str(it.ip) if _is_host(it) else None,
    "host": lambda it: it.with_prefixlen if _is_host(it) else None,
    "address/prefix": lambda it: it.with_prefixlen if _is_host(it) and _size(it) > 1 else None,
    "host/prefix": lambda it: it.with_prefixlen if _is_host(it) and _size(it) > 1 else None,
    "net": lambda it: str(it.network) if _is_network(it) else None,
    "cidr": lambda it: it.with_prefixlen,
    "subnet": lambda it: str(it.network),
    "network/prefix": lambda it: str(it.network),
    "network": lambda it: str(it.network.network_address),
    "netmask": lambda it: str(it.netmask),
    "hostmask": lambda it: str(it.hostmask),
    "wildcard": lambda it: str(it.hostmask),
    "prefix": lambda it: it.network.prefixlen,
    "broadcast": lambda it: str(it.network.broadcast_address) if _size(it) > 2 else None,
    "first_usable": lambda it: str(_usable(it)[0]) if _size(it) > 1 else None,
    "last_usable": lambda it: str(_usable(it)[1]) if _size(it) > 1 else None,
    "range_usable": lambda it: "{}-{}".format(*_usable(it)) if _size(it) > 1 else None,
    "size": _size,
    "version": lambda it: it.version,
    "revdns": lambda it: f"{it.ip.reverse_pointer}.",
    "private": lambda it: (it.ip.is_private and not it.ip.is_loopback) or None,
    "public": lambda it: (it.ip.is_global and not it.ip.is_multicast) or None,
    "loopback": lambda it: it.ip.is_loopback or None,
    "multicast": lambda it: it.ip.is_multicast or None,
}


def _answer(value: Any, interface: Interface, query: Any) -> Any:
    text = str(query)
    as_given = value if isinstance(value, str) and not value.isdecimal() else str(interface.ip)
    if text == "":
        return interface.with_prefixlen if "/" in as_given else as_given
    if text == "bool":
        return True
    if text in _QUERIES:
        answer = _QUERIES[text](interface)
        return as_given if answer is True else answer
    if text.removeprefix("-").isdecimal():  # the address with this number in the network
        if _size(interface) == 1:
            return as_given
        is_inside = -_size(interface) <= int(text) < _size(interface)
        return f"{interface.network[int(text)]}/{interface.network.prefixlen}" if is_inside else False
    if outer := _parse(text):
        return as_given if interface.ip in outer.network and _size(interface) <= _size(outer) else False
    raise Unsupported(f"`ipaddr` does not have the query `{text}`", suggest(text, _QUERIES))


def _ipaddr(value: Any, query: Any = "", version: int | None = None) -> Any:
    if isinstance(value, list | tuple):
        answers = [_ipaddr(item, query, version) for item in value]
        return [answer for answer in answers if answer]
    interface = _parse(value)
    if interface is None or (version and interface.version != version):
        return False
    return _answer(value, interface, query)


def _ipwrap(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_ipwrap(item) for item in value]
    interface = _parse(value)
    if interface is None or interface.version == 4:
        return value
    _, slash, prefix = str(value).partition("/")
    return f"[{interface.ip}]{slash}{prefix}"


def _ipmath(value: str, amount: int) -> str:
    return str(ip_address(value.partition("/")[0]) + amount)


def _nthhost(value: str, query: Any) -> Any:
    network = ip_network(value, strict=False)
    return str(network[int(query)]) if int(query) < network.num_addresses else False


def _network_in_network(value: str, test: str) -> bool:
    outer = ip_network(value, strict=False)
    inner = ip_network(test, strict=False)
    return inner[0] in outer and inner[-1] in outer


ADDRESS_FILTERS: dict[str, Callable[..., Any]] = {
    "ipaddr": _ipaddr,
    "ipv4": partial(_ipaddr, version=4),
    "ipv6": partial(_ipaddr, version=6),
    "ipwrap": _ipwrap,
    "ipmath": _ipmath,
    "nthhost": _nthhost,
    "network_in_network": _network_in_network,
}
