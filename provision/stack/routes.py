"""For each source, every address that it is known by, and those to try in order."""

import re
from collections.abc import Iterable
from typing import Any

from provision.model.secrets import without_credentials
from provision.model.settings import MirrorWish
from provision.stack.sources import carried_by
from provision.stack.tables import BUILT_IN

CONDA_ORG, ANACONDA = "https://conda.anaconda.org", "https://repo.anaconda.com"
_UBUNTU_BY_COUNTRY = re.compile(r"https?://[\w.-]+\.archive\.ubuntu\.com/ubuntu")


def _addresses(carried: dict[str, Any]) -> dict[str, str]:
    """By each source's official address."""
    official = BUILT_IN.get("sources", "official")
    found = {official[key]: carried[key] for key in ("apt", "nvidia", "torch", "pypi") if carried.get(key)}
    if carried.get("pypi_files"):
        found[official["pypi_files"]] = carried["pypi_files"]
    elif (index := carried.get("pypi") or "").endswith("/simple"):
        found[official["pypi_files"]] = index.removesuffix("simple") + "packages"
    if base := carried.get("conda"):
        found |= {f"{ANACONDA}/{folder}": f"{base}/{folder}" for folder in ("miniconda", "archive")}
    for name, url in carried.get("channels", {}).items():
        found[f"{ANACONDA}/pkgs/main" if name == "defaults" else f"{CONDA_ORG}/{name}"] = url
    return found


def _makers(source: str) -> list[str]:
    """Return the addresses at which a source's own publisher offers it."""
    official, aliases = BUILT_IN.get("sources", "official"), BUILT_IN.get("sources", "aliases")
    return [source, *(alias for alias, name in aliases.items() if official[name] == source)]


def routes_for(
    wish: MirrorWish, arch: str, apt_sources: Iterable[str], channels: Iterable[str]
) -> list[dict[str, Any]]:
    """`channels` are those that the inventory gives by URL, whose credentials no lock has."""
    presets, official = BUILT_IN.get("sources", "mirrors"), BUILT_IN.get("sources", "official")
    names: dict[str, list[str]] = {url: [url] for url in (*official.values(), CONDA_ORG, ANACONDA)}
    chosen = [wish, *wish.others, *(MirrorWish(name) for name in presets if wish.measure)]
    for each in (*map(MirrorWish, presets), *chosen):
        for source, url in _addresses(carried_by(each, arch)).items():
            names.setdefault(source, [source]).append(url)
    for alias, source in BUILT_IN.get("sources", "aliases").items():
        names[official[source]].append(alias)
    for preset in presets.values():
        if conda_forge := preset.get("channels", {}).get("conda-forge"):
            names[CONDA_ORG].append(conda_forge.removesuffix("/conda-forge"))
    names[official["apt"]] += [url for url in apt_sources if _UBUNTU_BY_COUNTRY.fullmatch(url)]
    order: dict[str, list[str]] = {source: [] for source in names}
    for each in chosen:
        own = _addresses(carried_by(each, arch))
        for source in order:
            order[source] += [own[source]] if source in own else [source] * (each.preset == "official")
    for url in (url.rstrip("/") for url in channels if "://" in url):
        plain = without_credentials(url)
        if plain != url:
            names[plain], order[plain] = [plain, url], [url]
    routes: dict[str, dict[str, Any]] = {
        source: {
            "names": list(dict.fromkeys(names[source])),
            "order": list(dict.fromkeys(order[source] or [source])),
            "makers": _makers(source),
        }
        for source in names
    }
    if (pypi := routes[official["pypi"]]["order"]) != [official["pypi"]]:
        routes[official["torch"]] |= {"also_on": pypi[0], "own_projects": BUILT_IN.get("sources", "torch_projects")}
    return list(routes.values())
