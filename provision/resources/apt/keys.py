"""The keys that sign apt's repositories. They are read here (RFC 9580), since many hosts have no gpg or apt-key."""

import base64
import hashlib
import re
import textwrap
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

ARMOUR_START = "-----BEGIN PGP PUBLIC KEY BLOCK-----"
_ARMOUR_END = "-----END PGP PUBLIC KEY BLOCK-----"
# The lines that hold the key. The headers have other characters, and the checksum's line starts with `=`.
_BASE64_LINE = re.compile(r"(?m)^[A-Za-z0-9+/]+=*$")
# The kinds of packet, and of a signature's subpackets.
_SIGNATURE, _PRIMARY_KEY, _SUBKEY = 2, 6, 14
_MADE_AT, _KEY_LIFETIME = 2, 9
_SIGNATURES_ON_THE_PRIMARY_KEY = (0x10, 0x11, 0x12, 0x13, 0x1F)


def binary_key(armoured: str) -> bytes:
    """Return ASCII-armoured keys in their binary form, which is the only one that old versions of apt read."""
    unindented = "\n".join(line.strip() for line in armoured.splitlines())
    binary = b""
    for block in unindented.split(ARMOUR_START)[1:]:
        binary += base64.b64decode("".join(_BASE64_LINE.findall(block.partition(_ARMOUR_END)[0])))
    return binary


def armoured_key(binary: bytes) -> str:
    checksum = 0xB704CE  # CRC-24
    for byte in binary:
        checksum ^= byte << 16
        for _ in range(8):
            checksum <<= 1
            if checksum & 0x1000000:
                checksum ^= 0x1864CFB
    lines = textwrap.wrap(base64.b64encode(binary).decode(), 64)
    lines.append("=" + base64.b64encode(checksum.to_bytes(3)).decode())
    return "\n".join([ARMOUR_START, "", *lines, _ARMOUR_END, ""])


class _Packet(NamedTuple):
    kind: int
    body: bytes
    whole: bytes


def _length_at(data: bytes, start: int) -> tuple[int, int]:
    """Return a length in the newer encoding, and where what it measures starts."""
    first = data[start]
    if first < 192:
        return first, start + 1
    if first < 255:
        return ((first - 192) << 8) + data[start + 1] + 192, start + 2
    return int.from_bytes(data[start + 1 : start + 5]), start + 5


def _packets(data: bytes) -> Iterator[_Packet]:
    start = 0
    while start < len(data):
        header = data[start]
        if not header & 0x80:
            raise ValueError("this is no packet")
        if header & 0x40:
            kind = header & 0x3F
            length, body_start = _length_at(data, start + 1)
        else:
            kind = (header >> 2) & 0x0F
            body_start = start + 1 + (1 << (header & 3))
            length = int.from_bytes(data[start + 1 : body_start])
        end = body_start + length
        if end > len(data):
            raise ValueError("the packet is cut short")
        yield _Packet(kind, data[body_start:end], data[start:end])
        start = end


def _fingerprint(body: bytes) -> str:
    if body[0] <= 4:
        return hashlib.sha1(b"\x99" + len(body).to_bytes(2) + body).hexdigest().upper()
    return hashlib.sha256(bytes([0x95 + body[0]]) + len(body).to_bytes(4) + body).hexdigest().upper()


def _signed_numbers(signature: bytes) -> dict[int, int]:
    """Return the signed subpackets of a version 4 signature by their kind, each read as a number."""
    area = signature[6 : 6 + int.from_bytes(signature[4:6])]
    numbers = {}
    start = 0
    while start < len(area):
        length, start = _length_at(area, start)
        numbers[area[start] & 0x7F] = int.from_bytes(area[start + 1 : start + length])
        start += length
    return numbers


@dataclass(frozen=True)
class Key:
    """A primary key, with its subkeys and signatures."""

    packets: tuple[_Packet, ...]

    @property
    def content(self) -> bytes:
        return b"".join(packet.whole for packet in self.packets)

    @property
    def fingerprint(self) -> str:
        return _fingerprint(self.packets[0].body)

    def has_id(self, key_id: str) -> bool:
        """Return whether this is the fingerprint, or its end, of the key or of one of its subkeys."""
        keys = [packet for packet in self.packets if packet.kind in (_PRIMARY_KEY, _SUBKEY)]
        return any(_fingerprint(packet.body).endswith(key_id) for packet in keys)

    @property
    def has_expired(self) -> bool:
        """The newest signature that the key has made on itself says how long it lasts."""
        own_id = bytes.fromhex(self.fingerprint[-16:])
        own_signatures = []
        for kind, body, _ in self.packets:
            if kind == _SIGNATURE and body[0] == 4 and body[1] in _SIGNATURES_ON_THE_PRIMARY_KEY and own_id in body:
                own_signatures.append(_signed_numbers(body))
        newest = max(own_signatures, key=lambda numbers: numbers.get(_MADE_AT, 0), default={})
        made_at = int.from_bytes(self.packets[0].body[1:5])
        return 0 < newest.get(_KEY_LIFETIME, 0) < time.time() - made_at


def keys_in(content: bytes) -> list[Key] | None:
    """Return the public keys in an armoured or a binary file, or None if it is anything else."""
    groups: list[list[_Packet]] = []
    try:
        if ARMOUR_START.encode() in content:
            content = binary_key(content.decode(errors="replace"))
        for packet in _packets(content):
            if packet.kind == _PRIMARY_KEY and packet.body:
                groups.append([])
            groups[-1].append(packet)
    except (ValueError, IndexError):
        return None
    return [Key(tuple(packets)) for packets in groups]
