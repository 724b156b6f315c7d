"""Dotted version numbers, as drivers, toolkits, kernels and Python spell them."""

import re
from functools import lru_cache

from packaging.specifiers import SpecifierSet


@lru_cache(maxsize=4096)
def numbers(version: str) -> tuple[int, ...]:
    """The sort key: `580.65.06` gives (580, 65, 6)."""
    return tuple(int(part) for part in re.findall(r"\d+", version))


@lru_cache(maxsize=16384)
def matches(version: str, wanted: str) -> bool:
    """Whether `version` is `wanted` or one of its releases: 3.10.4 matches 3.10, but not 3.1."""
    prefix = numbers(wanted)
    return numbers(version)[: len(prefix)] == prefix


@lru_cache(maxsize=16384)
def at_least(version: str, floor: str) -> bool:
    return numbers(version) >= numbers(floor)


def cut(version: str, parts: int) -> str:
    return ".".join(version.split(".")[:parts])


def major(version: str) -> int:
    return numbers(version)[0]


def upstream(debian_version: str) -> str:
    """A Debian version without its epoch and revision."""
    return debian_version.split(":", 1)[-1].rsplit("-", 1)[0]


def in_range(version: str, specifier: str) -> bool:
    """`specifier` is pip's, as in `>=1.7,<2`; an empty one admits all."""
    return not specifier or SpecifierSet(specifier).contains(version, prereleases=True)


def span(versions: list[str]) -> str:
    return ", ".join(versions) if len(versions) <= 4 else f"{versions[0]} to {versions[-1]}"
