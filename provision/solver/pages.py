"""The files that an index's page lists for one project.

A page may list thousands, and few are looked at closely. So only their names are taken apart here.
"""

import html
import re
from dataclasses import dataclass
from functools import cache
from urllib.parse import unquote, urljoin

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from provision.model.wheels import Wheel
from provision.resources.pip.index import REST_OF_TAG, IndexFile

_HREF = re.compile(r"""href=["']([^"']*)""")
_REQUIRES_PYTHON = re.compile(r"""data-requires-python=["']([^"']*)""")
_UPLOAD_DAY = re.compile(r"""data-upload-time=["'](\d{4}-\d\d-\d\d)""")
_SHA256 = re.compile(r"#sha256=([0-9a-f]{64})")
_TAG = r"[a-z]\w*(?:\.[a-z]\w*)*"
_WHEEL_NAME = re.compile(rf"(?P<name>[^-]+)-(?P<version>[^-]+)(-\d[^-]*)?-(?P<tags>{_TAG}-{_TAG}-{_TAG})\.whl")
_SOURCE_NAME = re.compile(r"(?P<name>.+?)-(?P<version>\d[^-]*(-\w+)?)\.(tar\.gz|zip|tar\.bz2)")


@dataclass(frozen=True)
class ListedFile:
    name: str  # of the file
    version: Version
    tags: str  # as in cp312-cp312-manylinux_2_28_x86_64. A source package has none
    anchor: str
    page: str
    own_index: str = ""  # its index, if only the account's pip.conf names that

    def _attribute(self, pattern: re.Pattern[str]) -> str:
        found = pattern.search(self.anchor)
        return html.unescape(found[1]) if found else ""

    @property
    def url(self) -> str:
        return urljoin(self.page, self._attribute(_HREF)).partition("#")[0]

    @property
    def sha256(self) -> str:
        return self._attribute(_SHA256)

    @property
    def requires_python(self) -> str:
        return self._attribute(_REQUIRES_PYTHON)

    @property
    def day(self) -> str:
        """The day on which it was uploaded, if the page says."""
        return self._attribute(_UPLOAD_DAY)

    @property
    def is_yanked(self) -> bool:
        return "data-yanked" in self.anchor

    @property
    def is_compiled(self) -> bool:
        return "linux" in self.tags

    def as_index_file(self) -> IndexFile:
        wheel = wheel_with(self.tags) if self.tags else None
        return IndexFile("", str(self.version), wheel, self.requires_python)


@cache
def wheel_with(tags: str) -> Wheel:
    """Return a wheel that has these tags, to ask where such a wheel installs."""
    return Wheel.at(f"any-0-{tags}.whl")


@cache
def _version(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None


def project_and_version(file_name: str) -> tuple[str, Version | None]:
    parts = _WHEEL_NAME.fullmatch(file_name) or _SOURCE_NAME.fullmatch(file_name)
    if not parts:
        return "", None
    return canonicalize_name(parts["name"]), _version(parts["version"])


def link_pattern(project: str, arch: str | None) -> str:
    """Return a pattern for the links to a project's files. With `arch`, only to those that may install on Linux."""
    name = "[-_.]+".join(re.escape(part) for part in project.split("-"))
    wheels = rf"linux[\w.]*_{arch}\.whl|-any\.whl" if arch else r"\.whl"
    return rf"""(?i)<a\s(?=[^<]{{0,600}}?{name}-\d[^"'<>\#]*?(?:{wheels}|\.tar\.gz|\.tar\.bz2|\.zip)){REST_OF_TAG}"""


def listed_files(project: str, anchors: list[str], page: str, own_index: str = "") -> list[ListedFile]:
    files = []
    for anchor in anchors:
        href = _HREF.search(anchor)
        name = unquote(href[1].partition("#")[0].partition("?")[0].rpartition("/")[2]) if href else ""
        listed_project, version = project_and_version(name)
        if listed_project == project and version is not None:
            wheel = _WHEEL_NAME.fullmatch(name)
            files.append(ListedFile(name, version, wheel["tags"] if wheel else "", anchor, page, own_index))
    return files
