"""Which CUDA libraries an env's compiled code asks the loader for."""

import os
import re
import struct
import urllib.parse
from typing import Any, Dict, Iterable, Iterator, List, Optional, Tuple

from provision.remote.elf import needed_libraries
from provision.remote.envs import direct_urls, environment, in_sites, site_folders
from provision.remote.probes import names_in, read

# CUDA's and PyTorch's libraries. The driver's own (libcuda, libnvidia-*) are left out, as are libcurl and libcups.
_OF_INTEREST = re.compile(r"lib(cu(?!da\.|rl|ps)|nv(?!idia)|npp|c10|torch)")
_SHARED_OBJECT = re.compile(r"\.so(\.[\d.]+)?$")
# What ends the package's name in a path such as "torch/lib/libc10.so" or "_ext.cpython-311-x86_64-linux-gnu.so".
_END_OF_PACKAGE_NAME = re.compile(r"[/.-]")
_DEEPEST_IN_A_PROJECT = 6  # projects hold data sets too, which would take long to walk


def _of_interest(names: Iterable[str]) -> List[str]:
    return sorted(name for name in names if _OF_INTEREST.match(name))


def _editable_projects(site: str) -> List[str]:
    """Return the folders of the packages that were installed with `-e`, which have their extensions there."""
    folders = []
    for record in direct_urls([site]).values():
        if record.get("dir_info", {}).get("editable"):
            folders.append(urllib.parse.unquote(record["url"]).partition("://")[2])
    for egg_link in in_sites([site], "*.egg-link"):
        folders.append(read(egg_link).split("\n")[0])
    return folders


def _shared_objects_under(root: str, max_depth: Optional[int]) -> Iterator[str]:
    for folder, subfolders, names in os.walk(root):
        if max_depth is not None and folder[len(root) :].count("/") >= max_depth:
            subfolders.clear()
        for name in names:
            if _SHARED_OBJECT.search(name):
                yield os.path.join(folder, name)


def _top_name(path: str, parent: str) -> str:
    return _END_OF_PACKAGE_NAME.split(os.path.relpath(path, parent))[0]


def _shared_objects_of(site: str) -> Iterator[Tuple[str, str]]:
    """Yield the top-level package and the path of each shared object that is imported through a site-packages."""
    for path in _shared_objects_under(site, max_depth=None):
        yield _top_name(path, site), path
    for project in _editable_projects(site):
        if project == site:
            continue
        for path in _shared_objects_under(project, _DEEPEST_IN_A_PROJECT):
            yield _top_name(path, os.path.dirname(project)), path


def _cuda_links(prefix: str) -> Dict[str, Any]:
    present = set(names_in(prefix + "/lib/lib*.so*"))
    needs = {}  # type: dict[str, set[str]]
    for site in site_folders(prefix):
        for package, path in _shared_objects_of(site):
            present.add(os.path.basename(path))
            try:
                needed = _of_interest(needed_libraries(path))
            except (OSError, ValueError, struct.error):  # it cannot be read, or is damaged
                continue
            if needed:
                needs.setdefault(package, set()).update(needed)
    return {"needs": {package: sorted(names) for package, names in needs.items()}, "has": _of_interest(present)}


def surveyed_envs(prefixes: List[str]) -> Dict[str, Any]:
    """Return, by prefix, the listing of each of these envs and of every other that conda has made for this account.

    Besides what `envs.environment` returns, a listing has:
    needs: the CUDA and PyTorch libraries that each top-level package links against.
    has: those of such libraries that the env holds itself.
    """
    known_to_conda = read(os.path.expanduser("~/.conda/environments.txt")).splitlines()
    listings = {}  # type: dict[str, Any]
    for prefix in prefixes + known_to_conda:
        if not prefix.startswith("/") or prefix in listings:
            continue
        listing = environment(prefix)
        if listing:
            listing.update(_cuda_links(prefix))
            listings[prefix] = listing
    return listings
