"""Which CUDA libraries an env's compiled code asks the loader for."""

import contextlib
import os
import re
import struct
import urllib.parse
from typing import Any, Dict, List

from provision.remote.envs import direct_urls, environment, in_sites, site_folders
from provision.remote.probes import names_in, read

OF_INTEREST = re.compile(r"lib(cu(?!da\.|rl|ps)|nv(?!idia)|npp|c10|torch)")
DEEPEST_IN_A_PROJECT = 6  # projects hold data sets too
LOAD, DYNAMIC, NEEDED, STRINGS = 1, 2, 1, 5


def needed(path: str) -> List[str]:
    """The DT_NEEDED entries of a 64-bit little-endian ELF file."""
    with open(path, "rb") as file:

        def at(offset: int, layout: str) -> Any:
            file.seek(offset)
            return struct.unpack(layout, file.read(struct.calcsize(layout)))

        if at(0, "6s")[0] != b"\x7fELF\x02\x01":
            return []
        (table,), (size, count) = at(32, "<Q"), at(54, "<HH")
        segments = [at(table + index * size, "<I4xQQ8xQ") for index in range(count)]
        entries = [
            at(offset + position, "<qQ")
            for kind, offset, _, length in segments
            if kind == DYNAMIC
            for position in range(0, min(length, 1 << 14), 16)
        ]
        strings = [
            value - address + offset
            for tag, value in entries
            for kind, offset, address, length in segments
            if tag == STRINGS and kind == LOAD and address <= value < address + length
        ]
        names = []
        for _, value in (entry for entry in entries if entry[0] == NEEDED and strings):
            file.seek(strings[0] + value)
            names.append(file.read(256).split(b"\0")[0].decode(errors="replace"))
        return names


def editable_folders(site: str) -> List[str]:
    """A package that was installed with `-e` has its extensions in its own folder."""
    records = [record for record in direct_urls([site]).values() if record.get("dir_info", {}).get("editable")]
    folders = [urllib.parse.unquote(record["url"]).partition("://")[2] for record in records]
    return folders + [read(path).split("\n")[0] for path in in_sites([site], "*.egg-link")]


def cuda_links(prefix: str) -> Dict[str, Any]:
    """`needs` is by top-level package; `has` is what the env holds itself."""
    has = set(names_in(prefix + "/lib/lib*.so*"))
    needs = {}  # type: dict[str, Any]
    for site in site_folders(prefix):
        for root in [site] + editable_folders(site):
            for folder, below, names in os.walk(root):
                if root != site and folder[len(root) :].count("/") >= DEEPEST_IN_A_PROJECT:
                    below.clear()
                for name in (name for name in names if re.search(r"\.so(\.[\d.]+)?$", name)):
                    has.add(name)
                    top = os.path.relpath(os.path.join(folder, name), site if root == site else os.path.dirname(root))
                    with contextlib.suppress(OSError, ValueError, struct.error):
                        found = filter(OF_INTEREST.match, needed(os.path.join(folder, name)))
                        needs.setdefault(re.split(r"[/.-]", top)[0], set()).update(found)
    return {
        "needs": {top: sorted(names) for top, names in needs.items() if names},
        "has": sorted(filter(OF_INTEREST.match, has)),
    }


def surveyed_envs(prefixes: List[str]) -> Dict[str, Any]:
    """These, and every other that conda has made for this account."""
    known = prefixes + read(os.path.expanduser("~/.conda/environments.txt")).splitlines()
    listings = {prefix: environment(prefix) for prefix in known if prefix.startswith("/")}
    return {prefix: dict(listing, **cuda_links(prefix)) for prefix, listing in listings.items() if listing}


OPERATIONS = [surveyed_envs]  # type: list[Any]
