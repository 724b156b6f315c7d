"""Which repository offers each version of a package, as apt reports it."""

import re
from dataclasses import dataclass

NVIDIA, DISTRO = "nvidia", "distro"
# A version, its priority, a remark such as "(phased 30%)", and a line for each index that has it.
_VERSION = re.compile(r"(?m)^ (?:\*\*\*|   ) (\S+) (-?\d+)(.*)\n((?: {6}.*\n)*)")


@dataclass(frozen=True)
class Offer:
    """One version of a package."""

    version: str
    priority: int
    origins: frozenset[str]  # NVIDIA, DISTRO or both; none where only dpkg knows of it
    is_candidate: bool = False  # the one that an upgrade would take
    is_phased: bool = False  # Ubuntu is still giving it to only some machines


def _nvidia_indexes(text: str) -> set[str]:
    indexes = set()
    for index, release in re.findall(r"(?m)^ *-?\d+ (\S.*)\n +release (.*)$", text):
        if re.search(r"(^|,)(o=NVIDIA|l=NVIDIA CUDA)(,|$)", release):
            indexes.add(index.strip())
    return indexes


def parse_offers(text: str) -> dict[str, list[Offer]]:
    """Parse the output of `apt-cache policy`, followed by that of `apt-cache policy NAME...`."""
    nvidia_indexes = _nvidia_indexes(text)
    offers: dict[str, list[Offer]] = {}
    for name, table in re.findall(r"(?m)^(\S+):\n((?: .*\n)+)", text):
        offers[name] = []
        for version, priority, remark, indexes in _VERSION.findall(table):
            origins = set()
            for line in indexes.splitlines():
                index = line.split(None, 1)[1].strip()
                if index in nvidia_indexes:
                    origins.add(NVIDIA)
                elif index.endswith("Packages"):
                    origins.add(DISTRO)
            is_candidate = f"Candidate: {version}\n" in table
            offers[name].append(Offer(version, int(priority), frozenset(origins), is_candidate, "phased" in remark))
    return offers
