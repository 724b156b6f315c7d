"""Dotted version numbers, as drivers, toolkits, kernels and Python spell them."""

import re
from functools import lru_cache

_MOST_VERSIONS_LISTED = 4


class Version(tuple[int, ...]):
    """A version that compares by its numbers, so that `Version("580.65.06")` equals (580, 65, 6)."""

    text: str

    def __new__(cls, text: str) -> "Version":
        return _parse(text)

    def __str__(self) -> str:
        return self.text

    @property
    def major(self) -> int:
        return self[0]

    def is_release_of(self, series: str) -> bool:
        """Return whether this is the series or one of its releases: 3.10.4 is a release of 3.10, but not of 3.1."""
        prefix = _parse(series)
        return self[: len(prefix)] == prefix

    def series(self, parts: int) -> str:
        """Return the first parts as they were written: the series of 12.4.1 with two parts is `12.4`."""
        return ".".join(self.text.split(".")[:parts])


@lru_cache(maxsize=4096)
def _parse(text: str) -> Version:
    """Parse each version once, since the resolver compares the same few hundred many thousands of times."""
    version = tuple.__new__(Version, map(int, re.findall(r"\d+", text)))
    version.text = text
    return version


def upstream(debian_version: str) -> str:
    """Return a Debian version without its epoch and revision: 580.65.06 for 1:580.65.06-0ubuntu1."""
    without_epoch = debian_version.split(":", 1)[-1]
    return without_epoch.rsplit("-", 1)[0]


def in_range(version: str, specifier: str) -> bool:
    """Return whether the version meets a specifier of pip's, such as `>=1.7,<2`. An empty one admits all."""
    from packaging.specifiers import SpecifierSet  # slow to import

    return not specifier or SpecifierSet(specifier).contains(version, prereleases=True)


def span(versions: list[str]) -> str:
    """Return sorted versions for a message: all of them if they are few, and otherwise `FIRST to LAST`."""
    if len(versions) <= _MOST_VERSIONS_LISTED:
        return ", ".join(versions)
    return f"{versions[0]} to {versions[-1]}"
