"""The Pythons that an env can have, and what a wheel's name says about where it installs."""

import hashlib
import re
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from packaging.tags import Tag
from packaging.utils import parse_wheel_filename

from provision.model.values import ControllerFile
from provision.model.versions import Version

PYTHONS = ("2.7", *(f"3.{minor}" for minor in range(5, 16)))
DEFAULT_PYTHON = "3.12"


class Checksum(NamedTuple):
    algorithm: str
    digest: str


class _Needs(NamedTuple):
    """The oldest glibc that a platform tag runs on, and the first pip that knows the tag."""

    glibc: str
    pip: str


_NEEDS_OF_NAMED_TAGS = {
    "any": _Needs(glibc="0", pip="0"),
    "linux": _Needs(glibc="0", pip="0"),
    "manylinux1": _Needs(glibc="2.5", pip="8.1"),
    "manylinux2010": _Needs(glibc="2.12", pip="19.0"),
    "manylinux2014": _Needs(glibc="2.17", pip="19.3"),
}
# manylinux_2_28, which is for glibc 2.28.
_NUMBERED_TAG = re.compile(r"manylinux_(?P<major>\d+)_(?P<minor>\d+)")
_FIRST_PIP_WITH_NUMBERED_TAGS = "20.3"
# cp312, or py3.
_INTERPRETER_TAG = re.compile(r"(?P<kind>cp|py)(?P<major>\d)(?P<minor>\d*)")
_CHECKSUM_IN_FRAGMENT = re.compile(r"(?i)(?:^|[#&])(?P<algorithm>md5|sha\d+)=(?P<digest>[^&]*)")


def best_python(pythons: list[str]) -> str:
    """Return the Python that the most packages are built for: the default, or the nearest below it.

    `pythons` is in rising order. If all of them are newer than the default, the oldest is returned.
    """
    mature = [python for python in pythons if Version(python) <= Version(DEFAULT_PYTHON)]
    return mature[-1] if mature else pythons[0]


def checksum_in(address: str) -> Checksum | None:
    """Return the checksum in an address's fragment, such as `#sha256=...`. Raises ValueError if it is malformed."""
    _, _, fragment = address.partition("#")
    found = _CHECKSUM_IN_FRAGMENT.search(fragment)
    if not found:
        return None
    algorithm = found["algorithm"].lower()
    digest = found["digest"].lower()
    length = 2 * hashlib.new(algorithm, usedforsecurity=False).digest_size
    if not re.fullmatch(rf"[0-9a-f]{{{length}}}", digest):
        raise ValueError(f"`{algorithm}=` in the address needs a digest of {length} hexadecimal digits")
    return Checksum(algorithm, digest)


def _suits_python(tag: Tag, python: str) -> bool:
    interpreter = _INTERPRETER_TAG.fullmatch(tag.interpreter)
    if not interpreter:
        return False
    if tag.abi.endswith("t") or tag.abi == "cp27m":  # an env's Python is not free-threaded, and conda's 2.7 is cp27mu
        return False
    version = Version(python)
    built_for = (int(interpreter["major"]), int(interpreter["minor"] or 0))
    if version.major != int(interpreter["major"]):
        return False
    if interpreter["kind"] == "py" or tag.abi == "abi3":  # these also run on later Pythons
        return version >= built_for
    return version == built_for


def _needs_of(tag: Tag, arch: str) -> _Needs | None:
    """Return what a tag needs of a host, or None if it is for another kind of machine."""
    platform = tag.platform.removesuffix(f"_{arch}")
    if numbered := _NUMBERED_TAG.fullmatch(platform):
        return _Needs(glibc=f"{numbered['major']}.{numbered['minor']}", pip=_FIRST_PIP_WITH_NUMBERED_TAGS)
    return _NEEDS_OF_NAMED_TAGS.get(platform)


def _file_name(source: str) -> str:
    path = source if isinstance(source, ControllerFile) else unquote(urlsplit(source).path)
    return path.rpartition("/")[2]


@dataclass(frozen=True)
class Wheel:
    source: str  # a URL, or a ControllerFile
    name: str
    version: str
    tags: frozenset[Tag]
    checksum: Checksum | None = None

    @classmethod
    def at(cls, source: str) -> "Wheel":
        """Return the wheel at a URL or path. Raises ValueError if its name or its digest is malformed."""
        name, version, _, tags = parse_wheel_filename(_file_name(source))
        checksum = None if isinstance(source, ControllerFile) else checksum_in(source)
        return cls(source, name, str(version), tags, checksum)

    @property
    def file_name(self) -> str:
        return _file_name(self.source)

    @property
    def pythons(self) -> tuple[str, ...]:
        """The Pythons that it installs on."""
        return tuple(python for python in PYTHONS if self.suits(python))

    @property
    def platform(self) -> str:
        """Its platform tags, as a list for a message."""
        return ", ".join(sorted({tag.platform for tag in self.tags}))

    def suits(self, python: str) -> bool:
        series = Version(python).series(2)
        return any(_suits_python(tag, series) for tag in self.tags)

    def _needs(self, arch: str) -> list[_Needs]:
        """Return the needs of each tag that is for Linux on this architecture. It is enough to meet one."""
        all_needs = [_needs_of(tag, arch) for tag in self.tags]
        return [needs for needs in all_needs if needs]

    def glibc(self, arch: str) -> str | None:
        """Return the oldest glibc that it runs on, or None if it is not for Linux on this architecture."""
        versions = [needs.glibc for needs in self._needs(arch)]
        return min(versions, key=Version, default=None)

    def pip(self, arch: str, glibc: str) -> str | None:
        """Return the oldest pip that would install it on such a host, or None if none would."""
        versions = [needs.pip for needs in self._needs(arch) if Version(glibc) >= Version(needs.glibc)]
        return min(versions, key=Version, default=None)
