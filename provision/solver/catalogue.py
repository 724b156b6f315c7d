"""What the indexes say about packages: their files, their metadata and their dates. Each is asked for once."""

import json
import time
import zlib
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import date, timedelta
from typing import Any

from packaging.version import Version

from provision.model.projects import ProjectMetadata
from provision.model.secrets import redact, without_credentials
from provision.remote.addresses import site_of
from provision.resources.pip.index import PYPI, option_values
from provision.solver.archives import source_metadata, wheel_metadata
from provision.solver.errors import CannotTell
from provision.solver.once import Once
from provision.solver.pages import ListedFile, link_pattern, listed_files, project_and_version
from provision.solver.web import Web

_JSON_PAGE = {"Accept": "application/vnd.pypi.simple.v1+json", "Accept-Encoding": "gzip"}
_LARGEST_PAGE = 64 << 20
_GZIP_WINDOW = 31
_RECENT_DATES_SECONDS = 600


@dataclass(frozen=True)
class Indexes:
    """Where pip looks for packages."""

    main: str | None  # None with `--no-index`
    extra: tuple[str, ...] = ()
    link_pages: tuple[str, ...] = ()

    @classmethod
    def of(cls, options: list[str], web: Web) -> "Indexes":
        link_pages = tuple(option_values(options, "--find-links"))
        if "--no-index" in options:
            return cls(None, (), link_pages)
        main = [web.main_index, *option_values(options, "--index-url")][-1]
        extra = [*web.extra_indexes, *option_values(options, "--extra-index-url")]
        return cls(main.rstrip("/"), tuple(dict.fromkeys(url.rstrip("/") for url in extra)), link_pages)

    @property
    def all(self) -> list[str]:
        return [self.main, *self.extra] if self.main else []


def _metadata_of(fields: dict[str, Any]) -> ProjectMetadata:
    with_tuples: dict[str, Any] = {key: tuple(item) if isinstance(item, list) else item for key, item in fields.items()}
    return ProjectMetadata(**with_tuples)


class Catalogue:
    def __init__(self, web: Web, arch: str, other_web: Web | None = None) -> None:
        """`other_web` is asked for the dates that `web` cannot get, as on a host that reaches only a mirror."""
        self.web = web
        self.arch = arch
        self._other_web = other_web
        self.silent: dict[str, str] = {}  # the error of each extra index or page that did not answer
        self._files: Once[list[ListedFile]] = Once()
        self._metadata: Once[ProjectMetadata] = Once()
        self._days: Once[dict[Version, str]] = Once()

    def _files_on(self, source: str, page: str, project: str, arch: str | None) -> list[ListedFile]:
        if "://" not in source or source.startswith("file:"):
            raise CannotTell(f"pip's index {source} is a folder on the host")
        answer = self.web.search(page, link_pattern(project, arch))
        if answer["error"]:
            raise CannotTell(redact(answer["error"]))
        address = answer["address"]
        if "@" in page and site_of(page) == site_of(address):
            address = page  # its credentials hold for the files beside it
        is_accounts_own = source in [url.rstrip("/") for url in self.web.extra_indexes]
        return listed_files(project, answer["found"], address, without_credentials(source) if is_accounts_own else "")

    def files(self, project: str, indexes: Indexes, on_any_system: bool = False) -> list[ListedFile]:
        """Return a project's files. As for pip, only the main index has to answer."""
        arch = None if on_any_system else self.arch
        pages = {index: f"{index}/{project}/" for index in indexes.all} | {page: page for page in indexes.link_pages}
        files = []
        for source, page in pages.items():
            if source in self.silent:
                continue
            try:
                files += self._files.get((page, project, arch), lambda: self._files_on(source, page, project, arch))  # noqa: B023
            except CannotTell as error:
                if source == indexes.main:
                    raise
                self.silent[source] = str(error)
        return files

    def metadata(self, project: str, file: ListedFile) -> ProjectMetadata:
        """Return a release's metadata. Like uv, this takes all of a release's wheels to have the same."""

        def fetch() -> dict[str, Any]:
            if file.tags:
                return asdict(wheel_metadata(self.web, file.url))
            return asdict(source_metadata(self.web, file.url, project))

        def find() -> ProjectMetadata:
            return _metadata_of(self.web.kept(file.sha256, fetch) if file.sha256 else fetch())

        metadata = self._metadata.get((project, file.version, bool(file.tags), file.page), find)
        return replace(metadata, name=project, version=str(file.version))

    def metadata_at(self, url: str, name: str) -> ProjectMetadata:
        """Return the metadata of a wheel or source package that is named by its own address."""
        if url.partition("#")[0].partition("?")[0].endswith(".whl"):
            address = url if "://" not in url else url.partition("#")[0]
            return self._metadata.get(url, lambda: wheel_metadata(self.web, address))
        return self._metadata.get(url, lambda: source_metadata(self.web, url.partition("#")[0], name))

    def _days_on(self, web: Web, index: str, project: str) -> dict[str, str] | None:
        """Return the day of each release's first file, or None if this index does not tell."""
        answer = web.peek(f"{index}/{project}/", _JSON_PAGE, _LARGEST_PAGE)
        if answer.status == 404 and index == PYPI:
            return {}
        days: dict[str, str] = {}
        with suppress(ValueError, KeyError, TypeError, zlib.error):
            is_packed = answer.body.startswith(b"\x1f\x8b")
            for file in json.loads(zlib.decompress(answer.body, _GZIP_WINDOW) if is_packed else answer.body)["files"]:
                _, version = project_and_version(file["filename"])
                if version is not None and file.get("upload-time"):
                    day = file["upload-time"][: len("2024-05-01")]
                    days[version.public] = min(day, days.get(version.public, day))
        return days or None

    def _find_days(self, project: str, indexes: Indexes) -> dict[str, str]:
        attempts = [(self.web, index) for index in dict.fromkeys([indexes.main or PYPI, PYPI])]
        if self._other_web:
            attempts.append((self._other_web, PYPI))
        for web, index in attempts:
            days = self._days_on(web, index, project)
            if days is not None:
                return days
        raise CannotTell(f"`as_of` needs the dates of {project}'s releases, and neither the index nor PyPI gave them")

    def days(self, project: str, indexes: Indexes, as_of: str) -> dict[Version, str]:
        """Return the day on which each release came out. One that only a private index has may have none."""

        def find() -> dict[Version, str]:
            files = self.files(project, indexes)
            days = {file.version.public: file.day for file in reversed(files) if file.day}
            if files and not days:
                # What came out by a day does not change after that day, so an answer from later on stays good.
                day_after = date.fromisoformat(as_of) + timedelta(days=2)
                seconds = max(time.time() - time.mktime(day_after.timetuple()), _RECENT_DATES_SECONDS)
                days = self.web.kept(
                    ("days", indexes.main, project), lambda: self._find_days(project, indexes), seconds
                )
            return {Version(version): day for version, day in days.items()}

        return self._days.get((project, indexes.main), find)
