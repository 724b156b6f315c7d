"""The host's interfaces, addresses and default routes, under Ansible's names.

The kernel is asked through netlink, as `ip` would ask it. That needs no program, and nothing leaves the host.
"""

import os
import socket
import struct
from typing import Any, Dict, Iterator, List, Optional, Tuple

from provision.remote.probes import names_in, read

# These numbers and layouts are those of linux/netlink.h, linux/rtnetlink.h and linux/if_addr.h.
_MESSAGE_HEADER = struct.Struct("=IHHII")  # length, type, flags, sequence, port
_ATTRIBUTE_HEADER = struct.Struct("=HH")  # length, type
_ADDRESS_HEADER = struct.Struct("=BBBBI")  # family, prefix, flags, scope, interface
_ROUTE_HEADER = struct.Struct("=BBBBBBBBI")  # family, prefix, source's prefix, tos, table, protocol, scope, type, flags
_GET_ADDRESSES = 22
_GET_ROUTES = 26
_REQUEST_ALL = 0x301
_ERROR_OR_END = (2, 3)
_ADDRESS, _LOCAL_ADDRESS, _BROADCAST = 1, 2, 4
_INTERFACE, _GATEWAY, _METRIC, _PREFERRED_SOURCE = 4, 5, 6, 7
_MAIN_TABLE = 254
_PROMISCUOUS = 0x100
_SCOPES = {0: "global", 200: "site", 253: "link", 254: "host"}
_INTERFACE_TYPES = {"1": "ether", "32": "infiniband", "512": "ppp", "772": "loopback", "65534": "tunnel"}


def _records(data: bytes, header: struct.Struct) -> Iterator[Tuple[int, bytes]]:
    """Yield the type and the body of each message, or of each attribute. Each is padded to four bytes."""
    start = 0
    while start + header.size <= len(data):
        length, kind = header.unpack_from(data, start)[:2]
        yield kind, data[start + header.size : start + length]
        start += max((length + 3) & ~3, header.size)


def _ask_kernel(request: int, header: struct.Struct) -> List[Tuple[Any, Dict[int, bytes]]]:
    """Return the fixed fields and the attributes of each address or route."""
    entries = []  # type: list[Any]
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
            kernel.settimeout(2)
            length = _MESSAGE_HEADER.size + header.size
            kernel.send(_MESSAGE_HEADER.pack(length, request, _REQUEST_ALL, 1, 0) + bytes(header.size))
            while True:
                for kind, body in _records(kernel.recv(1 << 16), _MESSAGE_HEADER):
                    if kind in _ERROR_OR_END:
                        return entries
                    entries.append((header.unpack_from(body), dict(_records(body[header.size :], _ATTRIBUTE_HEADER))))
    except OSError:  # some containers have no netlink
        return entries


def _setting(interface: str, name: str) -> str:
    return read("/sys/class/net/{}/{}".format(interface, name)).strip()


def _interface(name: str) -> Dict[str, Any]:
    folder = "/sys/class/net/" + name
    found = {
        "device": name,
        "mtu": int(_setting(name, "mtu") or 0),
        "active": _setting(name, "operstate") != "down",
        "type": _INTERFACE_TYPES.get(_setting(name, "type"), "unknown"),
        "promisc": bool(int(_setting(name, "flags") or "0", 16) & _PROMISCUOUS),
    }  # type: dict[str, Any]
    hardware_address = _setting(name, "address")
    if hardware_address.strip("0:"):
        found["macaddress"] = hardware_address
    speed = _setting(name, "speed")
    if speed:
        found["speed"] = int(speed)
    for key, link in (("pciid", "/device"), ("module", "/device/driver/module")):
        if os.path.islink(folder + link):
            found[key] = os.path.basename(os.readlink(folder + link))
    if os.path.isdir(folder + "/bridge"):
        found.update(type="bridge", interfaces=names_in(folder + "/brif/*"))
    if os.path.isdir(folder + "/bonding"):
        mode = _setting(name, "bonding/mode").partition(" ")[0]
        found.update(type="bonding", slaves=_setting(name, "bonding/slaves").split(), mode=mode)
    return found


def _ipv4_address(prefix: int, attributes: Dict[int, bytes]) -> Dict[str, str]:
    address = attributes.get(_LOCAL_ADDRESS) or attributes[_ADDRESS]
    mask = (0xFFFFFFFF << (32 - prefix)) & 0xFFFFFFFF
    network = int.from_bytes(address, "big") & mask
    return {
        "address": socket.inet_ntoa(address),
        "broadcast": socket.inet_ntoa(attributes[_BROADCAST]) if _BROADCAST in attributes else "",
        "netmask": socket.inet_ntoa(mask.to_bytes(4, "big")),
        "network": socket.inet_ntoa(network.to_bytes(4, "big")),
        "prefix": str(prefix),
    }


def _add_address(interface: Dict[str, Any], fields: Any, attributes: Dict[int, bytes]) -> None:
    family, prefix, _flags, scope, _index = fields
    if family == socket.AF_INET6:
        address = socket.inet_ntop(family, attributes.get(_LOCAL_ADDRESS) or attributes[_ADDRESS])
        entry = {"address": address, "prefix": str(prefix), "scope": _SCOPES.get(scope, str(scope))}
        interface.setdefault("ipv6", []).append(entry)
    elif family == socket.AF_INET and "ipv4" in interface:
        interface.setdefault("ipv4_secondaries", []).append(_ipv4_address(prefix, attributes))
    elif family == socket.AF_INET:
        interface["ipv4"] = _ipv4_address(prefix, attributes)


def _addresses_of(interface: Dict[str, Any], family: int) -> List[Dict[str, str]]:
    if family == socket.AF_INET6:
        return list(interface.get("ipv6", []))
    if "ipv4" not in interface:
        return []
    return [interface["ipv4"], *interface.get("ipv4_secondaries", [])]


def _number(attribute: Optional[bytes]) -> int:
    return int(struct.unpack("=I", attribute)[0]) if attribute else 0


def _default_route(family: int, routes: List[Any], by_index: Dict[int, Dict[str, Any]]) -> Dict[str, Any]:
    """Return the interface, the gateway and the address by which the host reaches the world, or nothing."""
    defaults = []
    for fields, attributes in routes:
        is_default = fields[0] == family and fields[1] == 0 and fields[4] == _MAIN_TABLE
        if is_default and _number(attributes.get(_INTERFACE)) in by_index:
            defaults.append(attributes)
    if not defaults:
        return {}
    route = min(defaults, key=lambda attributes: _number(attributes.get(_METRIC)))
    interface = by_index[_number(route[_INTERFACE])]

    addresses = [entry for entry in _addresses_of(interface, family) if entry.get("scope", "global") == "global"]
    if _PREFERRED_SOURCE in route:
        source = socket.inet_ntop(family, route[_PREFERRED_SOURCE])
        addresses = [entry for entry in addresses if entry["address"] == source] or [{"address": source}]
    if not addresses:
        return {}
    found = dict(addresses[0], interface=interface["device"], mtu=interface["mtu"], type=interface["type"])
    found["macaddress"] = interface.get("macaddress", "")
    if _GATEWAY in route:
        found["gateway"] = socket.inet_ntop(family, route[_GATEWAY])
    if family == socket.AF_INET:
        found["alias"] = interface["device"]
    return found


def _all_addresses(interfaces: List[Dict[str, Any]], family: int) -> List[str]:
    addresses = []
    for interface in interfaces:
        addresses += [entry["address"] for entry in _addresses_of(interface, family)]
    return [address for address in addresses if address != "::1" and not address.startswith("127.")]


def _dns() -> Dict[str, Any]:
    settings = {}  # type: dict[str, Any]
    for line in read("/etc/resolv.conf").splitlines():
        keyword, *values = line.split() or [""]
        if keyword == "nameserver":
            settings.setdefault("nameservers", []).extend(values)
        elif keyword == "domain" and values:
            settings["domain"] = values[0]
        elif keyword in ("search", "sortlist"):
            settings[keyword] = values
        elif keyword == "options":
            options = [value.partition(":") for value in values]
            settings["options"] = {name: value or True for name, _, value in options}
    return settings


def network() -> Dict[str, Any]:
    """Return the facts about the network. `each_interface` has those that are named after an interface."""
    by_index = {}
    for name in names_in("/sys/class/net/*"):
        index = _setting(name, "ifindex")
        if index:
            by_index[int(index)] = _interface(name)
    for fields, attributes in _ask_kernel(_GET_ADDRESSES, _ADDRESS_HEADER):
        if fields[4] in by_index:
            _add_address(by_index[fields[4]], fields, attributes)

    interfaces = list(by_index.values())
    routes = _ask_kernel(_GET_ROUTES, _ROUTE_HEADER)
    return {
        "interfaces": sorted(interface["device"] for interface in interfaces),
        "each_interface": {interface["device"]: interface for interface in interfaces},
        "default_ipv4": _default_route(socket.AF_INET, routes, by_index),
        "default_ipv6": _default_route(socket.AF_INET6, routes, by_index),
        "all_ipv4_addresses": _all_addresses(interfaces, socket.AF_INET),
        "all_ipv6_addresses": _all_addresses(interfaces, socket.AF_INET6),
        "dns": _dns(),
    }
