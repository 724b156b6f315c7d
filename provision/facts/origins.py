"""Which repository offers each version of a package, from the output of `apt-cache policy`."""

import re
from dataclasses import dataclass

NVIDIA = "nvidia"
DISTRO = "distro"

# With no arguments, apt lists its indexes:
#
#  600 https://developer.download.nvidia.com/compute/cuda/repos/ubuntu2404/x86_64  Packages
#      release o=NVIDIA,l=NVIDIA CUDA,c=
_INDEX_AND_RELEASE = re.compile(r"(?m)^ *-?\d+ (\S.*)\n +release (.*)$")
_NVIDIA_RELEASE = re.compile(r"(^|,)(o=NVIDIA|l=NVIDIA CUDA)(,|$)")

# With names, it prints a table for each package:
#
# nvidia-utils-580:
#   Installed: 580.65.06-0ubuntu1
#   Candidate: 580.95.05-0ubuntu1
#   Version table:
#      580.95.05-0ubuntu1 500 (phased 30%)
#         500 http://archive.ubuntu.com/ubuntu noble-updates/restricted amd64 Packages
#  *** 580.65.06-0ubuntu1 100
#         100 /var/lib/dpkg/status
_NAME_AND_TABLE = re.compile(r"(?m)^(\S+):\n((?: .*\n)+)")
# A version, its priority, a remark such as "(phased 30%)", and a line for each index that has it.
_VERSION_ENTRY = re.compile(r"(?m)^ (?:\*\*\*|   ) (\S+) (-?\d+)(.*)\n((?: {6}.*\n)*)")


@dataclass(frozen=True)
class Offer:
    """One version of a package."""

    version: str
    priority: int
    origins: frozenset[str]  # NVIDIA, DISTRO or both; none where only dpkg knows of it
    is_candidate: bool = False  # the one that an upgrade would take
    is_phased: bool = False  # Ubuntu is still giving it to only some machines


def parse_offers(text: str) -> dict[str, list[Offer]]:
    """Return each package's versions, from the output of `apt-cache policy` and then `apt-cache policy NAME...`."""
    nvidia_indexes = _nvidia_indexes(text)
    return {name: _offers_in(table, nvidia_indexes) for name, table in _NAME_AND_TABLE.findall(text)}


def offered_by(distribution: str, text: str) -> set[str] | None:
    """Return the packages that the distribution's own archive has, or None if apt has no lists of that archive."""
    indexes = set()
    for index, release in _INDEX_AND_RELEASE.findall(text):
        if f",o={distribution}" in f",{release.lower()}":
            indexes.add(index.strip())
    if not indexes:
        return None
    return {name for name, table in _NAME_AND_TABLE.findall(text) if any(index in table for index in indexes)}


def _nvidia_indexes(text: str) -> set[str]:
    return {index.strip() for index, release in _INDEX_AND_RELEASE.findall(text) if _NVIDIA_RELEASE.search(release)}


def _offers_in(table: str, nvidia_indexes: set[str]) -> list[Offer]:
    offers = []
    for version, priority, remark, index_lines in _VERSION_ENTRY.findall(table):
        offer = Offer(
            version=version,
            priority=int(priority),
            origins=_origins_of(index_lines, nvidia_indexes),
            is_candidate=f"Candidate: {version}\n" in table,
            is_phased="phased" in remark,
        )
        offers.append(offer)
    return offers


def _origins_of(index_lines: str, nvidia_indexes: set[str]) -> frozenset[str]:
    origins = set()
    for line in index_lines.splitlines():
        _priority, index = line.strip().split(maxsplit=1)
        if index in nvidia_indexes:
            origins.add(NVIDIA)
        elif index.endswith("Packages"):  # and so not dpkg's own status file
            origins.add(DISTRO)
    return frozenset(origins)
