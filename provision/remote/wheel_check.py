"""Whether an installed package is what an index's wheel holds, by the checksums at the wheel's end."""

import contextlib
import io
import os
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Dict, List, Optional

from provision.remote.download import AT_ONCE
from provision.remote.envs import site_folders
from provision.remote.sites import Sites, sites_for
from provision.remote.upstream import NETWORK_ERRORS

TAIL_BYTES = 256 << 10


def _first_difference(sites: Sites, url: str, folder: str) -> Optional[str]:
    with contextlib.suppress(zipfile.BadZipFile, ValueError, *NETWORK_ERRORS):
        with sites.open(url, {"Range": "bytes=-{}".format(TAIL_BYTES)}, 30) as response:
            members = zipfile.ZipFile(io.BytesIO(response.read(TAIL_BYTES))).infolist()
        for member in (each for each in members if each.filename.endswith(".py") and ".data/" not in each.filename):
            path = os.path.join(folder, member.filename)
            if not os.path.isfile(path):
                return member.filename
            with open(path, "rb") as file:
                if zlib.crc32(file.read()) != member.CRC:
                    return member.filename
    return None


def unlike_wheels(network: Dict[str, Any], prefix: str, urls: List[str]) -> List[Optional[str]]:
    """For each, a Python file that differs. None also where the wheel's list is too long, or cannot be had."""
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return list(pool.map(lambda url: _first_difference(sites_for(network), url, site_folders(prefix)[0]), urls))


OPERATIONS = [unlike_wheels]
