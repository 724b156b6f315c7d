"""The files that an env's indexes have of a project."""

import html
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from urllib.parse import unquote, urljoin, urlsplit

from packaging.utils import canonicalize_name, parse_sdist_filename
from packaging.version import InvalidVersion, Version

from provision.artifacts.network import Network
from provision.model.secrets import without_credentials
from provision.model.versions import in_range
from provision.model.wheels import Wheel
from provision.remote.sites import site_of
from provision.transport.session import Session

PYPI, PYTORCH = "https://pypi.org/simple", "https://download.pytorch.org/whl"
ANCHOR = r"""(?i)<a\s(?:"[^"]*"|'[^']*'|[^>"'])*>"""


def same_version(one: str, other: str) -> bool:
    try:
        return Version(one) == Version(other)
    except InvalidVersion:
        return one == other


@dataclass(frozen=True)
class Download:
    name: str
    version: str
    wheel: Wheel | None
    requires_python: str = ""
    url: str = ""
    own_index: str | None = None  # its index, where only the account's pip.conf names that

    @classmethod
    def at(cls, url: str, requires_python: str = "") -> "Download":
        """Raises ValueError if the name is not a package's."""
        file = unquote(urlsplit(url).path).rpartition("/")[2]
        wheel = Wheel.at(url.partition("#")[0]) if file.endswith(".whl") else None
        name, version = (wheel.name, wheel.version) if wheel else parse_sdist_filename(file)
        return cls(name, str(version), wheel, requires_python, url)

    @property
    def file(self) -> str:
        return unquote(urlsplit(self.url).path).rpartition("/")[2]

    @property
    def sha256(self) -> str | None:
        return found[1] if (found := re.search(r"#sha256=([0-9a-f]{64})", self.url)) else None

    def suits(self, python: str) -> bool:
        with suppress(ValueError):
            if not in_range(python if python.count(".") > 1 else f"{python}.99", self.requires_python):
                return False
        return self.wheel is None or self.wheel.suits(python)


def downloads_on(page: str, address: str = "") -> list[Download]:
    found = []
    for anchor in re.findall(ANCHOR, page):
        values = {
            key: html.unescape(a or b) for key, a, b in re.findall(r"""([\w-]+)=(?:"([^"]*)"|'([^']*)')""", anchor)
        }
        with suppress(ValueError):
            found.append(Download.at(urljoin(address, values.get("href", "")), values.get("data-requires-python", "")))
    return found


@dataclass
class Offer:
    files: list[Download] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def _pages(session: Session, options: Sequence[str], name: str, version: str) -> list[str]:
    network = Network.of(session)

    def given(*spellings: str) -> list[str]:
        return [value for option, value in pairwise(options) if option in spellings and "://" in value]

    main = given("--index-url", "-i")[-1:] or [network.own(session).pip_index or PYPI]
    indexes = [*main, *network.own(session).pip_extra_indexes, *given("--extra-index-url")]
    links = given("--find-links", "-f")
    if (build := re.search(r"\+(cpu|cu\d+)$", version)) and not any(build[1] in url for url in (*indexes, *links)):
        indexes.append(network.sites.preferred(f"{PYTORCH}/{build[1]}"))
    return [*(f"{index.rstrip('/')}/{name}/" for index in indexes), *links]


def offers(
    session: Session,
    options: Sequence[str],
    versions: Mapping[str, str],
    of_all: bool = False,
    indexes: Mapping[str, str] | None = None,
) -> dict[str, Offer]:
    """For each project, its files of that version, or `of_all` its versions. `indexes` has some projects' own."""
    searches = []
    for name, version in versions.items():
        spelling = "[-_.]+".join(map(re.escape, name.split("-")))
        start = "" if of_all else re.escape(re.sub(r"(\.0)+$", "", re.split(r"[^\d.]", version)[0].rstrip(".")))
        pattern = rf"""(?i)<a\s(?=[^<]{{0,600}}?{spelling}-{start})(?:"[^"]*"|'[^']*'|[^>"'])*>"""
        pages, own = _pages(session, options, name, version), (indexes or {}).get(name)
        pages = [p for p in pages if without_credentials(p) == f"{own}/{name}/"] or [f"{own}/{name}/"] if own else pages
        searches += [(name, page, pattern) for page in pages]
    found = {name: Offer() for name in versions}
    answers = Network.of(session).search(session, [search[1:] for search in searches])
    for (name, page, _), answer in zip(searches, answers, strict=True):
        # The page's credentials hold for the files beside it.
        address = page if site_of(page) == site_of(answer["address"]) and "@" in page else answer["address"]
        files = [
            each for each in downloads_on("".join(answer["found"]), address) if each.name == canonicalize_name(name)
        ]
        index = page.removesuffix(f"/{name}/")
        if index in [url.rstrip("/") for url in Network.of(session).own(session).pip_extra_indexes]:
            files = [replace(each, own_index=without_credentials(index)) for each in files]
        found[name].files += [each for each in files if of_all or same_version(each.version, versions[name])]
        found[name].errors += filter(None, [answer["error"]])
    return found
