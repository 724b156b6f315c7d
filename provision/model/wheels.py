"""The Pythons that an env can have, and what a wheel's name says about where it installs."""

import hashlib
import re
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from packaging.tags import Tag
from packaging.utils import parse_wheel_filename

from provision.model.values import ControllerFile
from provision.model.versions import at_least, cut, numbers

PYTHONS = ("2.7", *(f"3.{minor}" for minor in range(5, 16)))
DEFAULT_PYTHON = "3.12"
# The glibc that each named tag stands for, and the first pip that knows it.
_MANYLINUX = {"manylinux1": ("2.5", "8.1"), "manylinux2010": ("2.12", "19.0"), "manylinux2014": ("2.17", "19.3")}
_FIRST_PIP_WITH_NUMBERED_TAGS = "20.3"


def best_python(pythons: list[str]) -> str:
    """The default, or the nearest below it, for which the most packages are built."""
    mature = [python for python in pythons if at_least(DEFAULT_PYTHON, python)]
    return mature[-1] if mature else pythons[0]


def checksum_in(address: str) -> tuple[str, str] | None:
    """Return the algorithm and digest of a fragment such as `#sha256=...`. Raises ValueError if that is no digest."""
    found = re.search(r"(?i)[#&](md5|sha\d+)=([^&]*)", "#" + address.partition("#")[2])
    if not found:
        return None
    algorithm, digest = found[1].lower(), found[2].lower()
    length = 2 * hashlib.new(algorithm, usedforsecurity=False).digest_size
    if not re.fullmatch(rf"[0-9a-f]{{{length}}}", digest):
        raise ValueError(f"`{algorithm}=` in the address needs a digest of {length} hexadecimal digits")
    return algorithm, digest


def _suits_python(tag: Tag, python: str) -> bool:
    found = re.fullmatch(r"(cp|py)(\d)(\d*)", tag.interpreter)
    if not found or tag.abi.endswith("t") or tag.abi == "cp27m":  # conda's 2.7 is cp27mu
        return False
    have, built = numbers(python)[:2], (int(found[2]), int(found[3] or 0))
    return have[0] == built[0] and (have >= built if found[1] == "py" or tag.abi == "abi3" else have == built)


def _needs(tag: Tag, arch: str) -> tuple[str, str] | None:
    """The oldest glibc and pip, or None if the tag is for another kind of machine."""
    kind = tag.platform.removesuffix(f"_{arch}")
    if kind in ("any", "linux"):
        return "0", "0"
    numbered = re.fullmatch(r"manylinux_(\d+)_(\d+)", kind)
    return (f"{numbered[1]}.{numbered[2]}", _FIRST_PIP_WITH_NUMBERED_TAGS) if numbered else _MANYLINUX.get(kind)


@dataclass(frozen=True)
class Wheel:
    source: str  # a URL, or a ControllerFile
    name: str
    version: str
    tags: frozenset[Tag]
    checksum: tuple[str, str] | None = None  # algorithm, digest

    @classmethod
    def at(cls, source: str) -> "Wheel":
        """Raises ValueError if the name is not a wheel's, or its digest is malformed."""
        is_file = isinstance(source, ControllerFile)
        path = source if is_file else unquote(urlsplit(source).path)
        name, version, _, tags = parse_wheel_filename(path.rpartition("/")[2])
        return cls(source, name, str(version), tags, None if is_file else checksum_in(source))

    @property
    def file_name(self) -> str:
        path = self.source if isinstance(self.source, ControllerFile) else unquote(urlsplit(self.source).path)
        return path.rpartition("/")[2]

    @property
    def pythons(self) -> tuple[str, ...]:
        return tuple(python for python in PYTHONS if self.suits(python))

    @property
    def platform(self) -> str:
        return ", ".join(sorted({tag.platform for tag in self.tags}))

    def suits(self, python: str) -> bool:
        return any(_suits_python(tag, cut(python, 2)) for tag in self.tags)

    def glibc(self, arch: str) -> str | None:
        """The oldest that it accepts; None if it is not for Linux on this architecture."""
        return min((needs[0] for tag in self.tags if (needs := _needs(tag, arch))), key=numbers, default=None)

    def pip(self, arch: str, glibc: str) -> str | None:
        """The oldest pip that would take it on such a host."""
        fitting = [needs for tag in self.tags if (needs := _needs(tag, arch)) and at_least(glibc, needs[0])]
        return min((needs[1] for needs in fitting), key=numbers, default=None)
