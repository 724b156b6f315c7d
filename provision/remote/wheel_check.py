"""Whether an installed package is what an index's wheel holds.

A wheel is a zip file, which lists its members with their checksums at its end. Only that end is fetched.
"""

import io
import os
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Dict, List, Optional

from provision.remote.download import REQUESTS_AT_ONCE
from provision.remote.envs import site_folders
from provision.remote.sites import Sites, sites_for
from provision.remote.upstream import NETWORK_ERRORS

_TAIL_BYTES = 256 << 10
_TIMEOUT_SECONDS = 30
_CANNOT_COMPARE = (zipfile.BadZipFile, ValueError) + NETWORK_ERRORS


def _members_of(sites: Sites, url: str) -> List[zipfile.ZipInfo]:
    with sites.open(url, {"Range": "bytes=-{}".format(_TAIL_BYTES)}, _TIMEOUT_SECONDS) as response:
        tail = response.read(_TAIL_BYTES)
    return zipfile.ZipFile(io.BytesIO(tail)).infolist()


def _first_difference(members: List[zipfile.ZipInfo], site_folder: str) -> Optional[str]:
    for member in members:
        # What is in a wheel's .data folder is installed elsewhere.
        if not member.filename.endswith(".py") or ".data/" in member.filename:
            continue
        path = os.path.join(site_folder, member.filename)
        if not os.path.isfile(path):
            return member.filename
        with open(path, "rb") as file:
            if zlib.crc32(file.read()) != member.CRC:
                return member.filename
    return None


def unlike_wheels(network: Dict[str, Any], prefix: str, urls: List[str]) -> List[Optional[str]]:
    """Return, for each wheel, the name of one of its Python files that is missing or different in the env.

    It is None if all are alike, and also if the wheel's list of members is too long or cannot be fetched.
    """

    def compare(url: str) -> Optional[str]:
        sites = sites_for(network)
        site_folder = site_folders(prefix)[0]
        try:
            return _first_difference(_members_of(sites, url), site_folder)
        except _CANNOT_COMPARE:
            return None

    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        return list(pool.map(compare, urls))
