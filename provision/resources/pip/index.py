"""Finding a project's files on the package indexes that an env uses."""

import html
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

from packaging.utils import canonicalize_name, parse_sdist_filename
from packaging.version import InvalidVersion, Version

from provision.downloads.session import Session
from provision.model.secrets import without_credentials
from provision.model.versions import in_range
from provision.model.wheels import Wheel
from provision.remote.addresses import site_of

PYPI = "https://pypi.org/simple"
_PYTORCH = "https://download.pytorch.org/whl"

# The rest of an HTML tag, up to its `>`. A quoted value may have a `>` of its own, as `>=3.9` does.
REST_OF_TAG = r"""(?:"[^"]*"|'[^']*'|[^>"'])*>"""
_ANCHOR = re.compile(rf"(?i)<a\s{REST_OF_TAG}")
_ATTRIBUTE = re.compile(r"""([\w-]+)=(?:"([^"]*)"|'([^']*)')""")
_SHA256_FRAGMENT = re.compile(r"#sha256=([0-9a-f]{64})")
_PYTORCH_BUILD = re.compile(r"\+(cpu|cu\d+)$")  # `+cu128` in 2.7.1+cu128
_AFTER_RELEASE_NUMBERS = re.compile(r"[^\d.].*")  # `rc1` in 2.0rc1
_TRAILING_ZEROS = re.compile(r"(\.0)+$")


def same_version(one: str, other: str) -> bool:
    """Return whether two versions are equal, as 1.0 and 1.0.0 are."""
    try:
        return Version(one) == Version(other)
    except InvalidVersion:
        return one == other


def option_values(arguments: Sequence[str], *spellings: str) -> list[str]:
    """Return the values that pip's arguments give to an option, which may have several spellings."""
    return [value for option, value in pairwise(arguments) if option in spellings]


def _file_name(url: str) -> str:
    return unquote(urlsplit(url).path).rpartition("/")[2]


@dataclass(frozen=True)
class IndexFile:
    """One file on an index: a wheel, or a source package."""

    name: str
    version: str
    wheel: Wheel | None
    requires_python: str = ""
    url: str = ""
    own_index: str | None = None  # its index, if only the account's pip.conf names that index

    @classmethod
    def at(cls, url: str, requires_python: str = "") -> "IndexFile":
        """Return the file at this URL. Raise ValueError if its name is not that of a package."""
        file_name = _file_name(url)
        if file_name.endswith(".whl"):
            wheel = Wheel.at(url.partition("#")[0])
            return cls(wheel.name, wheel.version, wheel, requires_python, url)
        name, version = parse_sdist_filename(file_name)
        return cls(name, str(version), None, requires_python, url)

    @property
    def file(self) -> str:
        return _file_name(self.url)

    @property
    def url_without_hash(self) -> str:
        return self.url.partition("#")[0]

    @property
    def sha256(self) -> str | None:
        fragment = _SHA256_FRAGMENT.search(self.url)
        return fragment[1] if fragment else None

    def suits(self, python: str) -> bool:
        """Return whether this Python can install the file. A version such as 3.11 stands for its latest release."""
        has_patch_number = python.count(".") > 1
        exact_python = python if has_patch_number else f"{python}.99"
        with suppress(ValueError):  # a requirement that cannot be read rules nothing out
            if not in_range(exact_python, self.requires_python):
                return False
        return self.wheel is None or self.wheel.suits(python)


def downloads_on(page: str, address: str = "") -> list[IndexFile]:
    """Return the packages' files that an HTML page links to. Relative links start from the page's `address`."""
    downloads = []
    for anchor in _ANCHOR.findall(page):
        attributes = {}
        for name, in_double_quotes, in_single_quotes in _ATTRIBUTE.findall(anchor):
            attributes[name] = html.unescape(in_double_quotes or in_single_quotes)
        with suppress(ValueError):  # a link to something else
            url = urljoin(address, attributes.get("href", ""))
            downloads.append(IndexFile.at(url, attributes.get("data-requires-python", "")))
    return downloads


@dataclass
class Offer:
    """What the indexes have of one project, and the errors of those that could not be read."""

    files: list[IndexFile] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


class _Search(NamedTuple):
    project: str
    page: str
    pattern: str  # the host sends back only the parts of the page that match this


def _urls_given(options: Sequence[str], *spellings: str) -> list[str]:
    return [value for value in option_values(options, *spellings) if "://" in value]


def _pages_for(session: Session, options: Sequence[str], project: str, version: str) -> list[str]:
    """Return the pages that pip, run with these options, would look at for a project."""
    pip_conf = session.network.own(session)
    main_indexes = [pip_conf.pip_index or PYPI, *_urls_given(options, "--index-url", "-i")]
    main_index = main_indexes[-1]  # the last one that is given wins
    indexes = [main_index, *pip_conf.pip_extra_indexes, *_urls_given(options, "--extra-index-url")]
    link_pages = _urls_given(options, "--find-links", "-f")

    # A build such as +cu128 is only on PyTorch's own index, which the options need not name.
    if match := _PYTORCH_BUILD.search(version):
        build = match[1]
        if not any(build in url for url in (*indexes, *link_pages)):
            indexes.append(session.network.sites.preferred(f"{_PYTORCH}/{build}"))
    return [*(f"{index.rstrip('/')}/{project}/" for index in indexes), *link_pages]


def _only_on_index(pages: list[str], index: str, project: str) -> list[str]:
    """Return the project's page on this index, with the credentials that `pages` have for it, if any."""
    own_page = f"{index}/{project}/"
    return [page for page in pages if without_credentials(page) == own_page] or [own_page]


def _anchor_pattern(project: str, version: str) -> str:
    """Return a pattern for the links that may be to this version of a project, or to any if `version` is empty."""
    name = "[-_.]+".join(re.escape(part) for part in project.split("-"))
    # A file's name may spell 2.0.0 as 2.0, so only the numbers that every spelling starts with are looked for.
    numbers = _AFTER_RELEASE_NUMBERS.sub("", version).rstrip(".")
    numbers = _TRAILING_ZEROS.sub("", numbers)
    # It may also spell 2017.4.5 as 2017.04.05, or start it with a `v`.
    spelled = r"\.".join(f"0*{number}" for number in numbers.split("."))
    return rf"(?i)<a\s(?=[^<]{{0,600}}?{name}-v?{spelled}){REST_OF_TAG}"


def _files_found(session: Session, search: _Search, answer: dict[str, Any]) -> list[IndexFile]:
    """Return the project's files among the links that a search found."""
    address = answer["address"]  # after any redirect
    if "@" in search.page and site_of(search.page) == site_of(address):
        address = search.page  # the page's credentials hold for the files beside it
    linked = downloads_on("".join(answer["found"]), address)
    files = [file for file in linked if file.name == canonicalize_name(search.project)]

    index = search.page.removesuffix(f"/{search.project}/")
    indexes_in_pip_conf = [url.rstrip("/") for url in session.network.own(session).pip_extra_indexes]
    if index in indexes_in_pip_conf:
        return [replace(file, own_index=without_credentials(index)) for file in files]
    return files


def find_files(
    session: Session,
    options: Sequence[str],
    versions: Mapping[str, str],
    any_version: bool = False,
    indexes: Mapping[str, str] | None = None,
) -> dict[str, Offer]:
    """Return, for each project in `versions`, its files of that version, or with `any_version` all its files.

    `options` are pip's. A project that is in `indexes` is looked for on that index alone.
    """
    searches = []
    for project, version in versions.items():
        pages = _pages_for(session, options, project, version)
        if indexes and indexes.get(project):
            pages = _only_on_index(pages, indexes[project], project)
        pattern = _anchor_pattern(project, "" if any_version else version)
        searches += [_Search(project, page, pattern) for page in pages]
    answers = session.network.search(session, [(search.page, search.pattern) for search in searches])

    found = {project: Offer() for project in versions}
    for search, answer in zip(searches, answers, strict=True):
        offer = found[search.project]
        for file in _files_found(session, search, answer):
            if any_version or same_version(file.version, versions[search.project]):
                offer.files.append(file)
        if answer["error"]:
            offer.errors.append(answer["error"])
    return found
