"""Works out, from the `mirror` setting, where each source is to be fetched from.

A source is something like Ubuntu's archive, PyPI or one conda channel, and is identified by its official address.
Its route is a dict, which goes to the agent as JSON:

- `names`: every address by which the source is known, the official one first. A request for any of them is rerouted.
- `order`: the addresses to try, in order.
- `makers`: the addresses that belong to the source's own publisher.
- `also_on` and `own_projects`, for PyTorch's index only: the PyPI mirror to use for all projects but those listed.
"""

import re
from collections.abc import Iterable
from typing import Any

from provision.model.secrets import without_credentials
from provision.model.settings import MirrorSpec
from provision.stack.sources import carried_by
from provision.stack.tables import BUILT_IN

CONDA_ORG = "https://conda.anaconda.org"
ANACONDA = "https://repo.anaconda.com"
# As in http://de.archive.ubuntu.com/ubuntu.
_UBUNTU_COUNTRY_MIRROR = re.compile(r"https?://[\w.-]+\.archive\.ubuntu\.com/ubuntu")


def routes_for(
    spec: MirrorSpec, arch: str, apt_sources: Iterable[str], channels: Iterable[str]
) -> list[dict[str, Any]]:
    """Return the route of every source.

    `apt_sources` are the URLs in the host's apt sources. `channels` are the conda channels in the inventory.
    """
    mirrors = _mirrors_to_use(spec)
    names = _known_addresses(mirrors, arch, apt_sources)
    order = _addresses_to_try(names, mirrors, arch)

    # A lock holds no credentials, so a channel's plain URL has to lead to the one in the inventory.
    for channel in channels:
        url = channel.rstrip("/")
        plain_url = without_credentials(url)
        if "://" in channel and plain_url != url:
            names[plain_url] = [plain_url, url]
            order[plain_url] = [url]

    routes: dict[str, dict[str, Any]] = {}
    for source in names:
        routes[source] = {
            "names": list(dict.fromkeys(names[source])),
            "order": list(dict.fromkeys(order[source] or [source])),
            "makers": _publisher_addresses(source),
        }

    # Most projects on PyTorch's index are copies of PyPI's, and so can come from a mirror of PyPI.
    pypi_order = routes[_official("pypi")]["order"]
    if pypi_order != [_official("pypi")]:
        torch_route = routes[_official("torch")]
        torch_route["also_on"] = pypi_order[0]
        torch_route["own_projects"] = BUILT_IN.get("sources", "torch_projects")
    return list(routes.values())


def _official(name: str) -> str:
    """Return the official address of a source, by its name in the tables, such as `pypi`."""
    address: str = BUILT_IN.get("sources", "official")[name]
    return address


def _preset_mirrors() -> list[MirrorSpec]:
    return [MirrorSpec(name) for name in BUILT_IN.get("sources", "mirrors")]


def _mirrors_to_use(spec: MirrorSpec) -> list[MirrorSpec]:
    """Return the inventory's mirrors in order. With `mirror: auto`, every preset is a candidate too."""
    mirrors = [spec, *spec.others]
    if spec.measure:
        mirrors += _preset_mirrors()
    return mirrors


def _known_addresses(mirrors: list[MirrorSpec], arch: str, apt_sources: Iterable[str]) -> dict[str, list[str]]:
    """Return all the addresses of each source, including those on mirrors that this host is not to use."""
    official_addresses = [*BUILT_IN.get("sources", "official").values(), CONDA_ORG, ANACONDA]
    names = {source: [source] for source in official_addresses}
    for mirror in [*_preset_mirrors(), *mirrors]:
        for source, address in _addresses_on(mirror, arch).items():
            names.setdefault(source, [source]).append(address)
    for alias, name in BUILT_IN.get("sources", "aliases").items():
        names[_official(name)].append(alias)
    for preset in BUILT_IN.get("sources", "mirrors").values():
        conda_forge = preset.get("channels", {}).get("conda-forge")
        if conda_forge:
            names[CONDA_ORG].append(conda_forge.removesuffix("/conda-forge"))
    for url in apt_sources:
        if _UBUNTU_COUNTRY_MIRROR.fullmatch(url):
            names[_official("apt")].append(url)
    return names


def _addresses_to_try(sources: Iterable[str], mirrors: list[MirrorSpec], arch: str) -> dict[str, list[str]]:
    """Return each source's addresses on these mirrors, in their order. There are none if no mirror has it."""
    order: dict[str, list[str]] = {source: [] for source in sources}
    for mirror in mirrors:
        on_mirror = _addresses_on(mirror, arch)
        for source, addresses in order.items():
            if source in on_mirror:
                addresses.append(on_mirror[source])
            elif mirror.preset == "official":
                addresses.append(source)
    return order


def _addresses_on(mirror: MirrorSpec, arch: str) -> dict[str, str]:
    """Return where one mirror has each source that it carries, keyed by the source's official address."""
    carried = carried_by(mirror, arch)
    addresses = {}
    for name in ("apt", "nvidia", "torch", "pypi"):
        if carried.get(name):
            addresses[_official(name)] = carried[name]

    pypi_index = carried.get("pypi", "")
    if carried.get("pypi_files"):
        addresses[_official("pypi_files")] = carried["pypi_files"]
    elif pypi_index.endswith("/simple"):
        addresses[_official("pypi_files")] = pypi_index.removesuffix("simple") + "packages"

    if carried.get("conda"):
        for installers in ("miniconda", "archive"):
            addresses[f"{ANACONDA}/{installers}"] = f"{carried['conda']}/{installers}"
    for channel, url in carried.get("channels", {}).items():
        source = f"{ANACONDA}/pkgs/main" if channel == "defaults" else f"{CONDA_ORG}/{channel}"
        addresses[source] = url
    return addresses


def _publisher_addresses(source: str) -> list[str]:
    """Return the addresses at which a source's own publisher offers it."""
    aliases = BUILT_IN.get("sources", "aliases")
    return [source] + [alias for alias, name in aliases.items() if _official(name) == source]
