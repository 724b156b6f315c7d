"""The releases that the solver may choose from: those that this host can use, one file for each."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cache

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from provision.model import pip_spec, versions
from provision.model.conda_spec import CondaSpec
from provision.model.projects import ProjectMetadata
from provision.model.solution import SolvedPackage
from provision.solver.catalogue import Catalogue, Indexes
from provision.solver.once import Once
from provision.solver.pages import ListedFile, wheel_with
from provision.solver.requirements import Platform
from provision.stack.envs.package_facts import is_hopeless_to_build


@dataclass(frozen=True)
class Release:
    """A release on an index has its `file`. Any other has its `metadata`, and `package` says where it comes from."""

    version: Version
    file: ListedFile | None = None
    metadata: ProjectMetadata | None = None
    package: SolvedPackage | None = None
    lacks_wheel: bool = False  # it has wheels for other Pythons, and would be built for this one
    is_on_index: bool = False  # for one that is installed: it came from an index, which may still have it


@dataclass(frozen=True)
class Exclusion:
    """Why a release is not offered."""

    reason: str
    depends_on_python: bool = False


@dataclass(frozen=True)
class Rules:
    platform: Platform
    indexes: Indexes
    why_unfit: Callable[[str, Version], Exclusion | None]
    undeclared_needs: Callable[[str, Version], tuple[str, ...]]  # requirements that a release's metadata lacks
    asked: Mapping[str, SpecifierSet] = field(default_factory=dict)  # what the env itself says of each project
    given: Mapping[str, Release] = field(default_factory=dict)  # the projects that do not come from an index
    installed: Mapping[str, Release] = field(default_factory=dict)
    exact: Mapping[str, str] = field(default_factory=dict)  # the one build of a framework or its companion
    from_conda: Mapping[str, CondaSpec | None] = field(default_factory=dict)
    as_of: str | None = None
    last_day: str | None = None  # later than `as_of` where nothing of that day would do
    locked_versions: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    locked_digests: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    may_build_anything: bool = False  # also what has wheels for other Pythons
    no_binary: Collection[str] = ()
    only_binary: Collection[str] = ()


@cache
def _rank_of_wheel(tags: str, platform: Platform) -> tuple[bool, bool, versions.Version] | None:
    """Return how well a wheel suits, as pip judges it, or None if it does not install."""
    wheel = wheel_with(tags)
    pip = wheel.pip(platform.arch, platform.glibc)
    if not wheel.suits(platform.python) or pip is None or versions.Version(pip) > versions.Version(platform.pip):
        return None
    is_for_this_python = f"cp{versions.Version(platform.python).series(2).replace('.', '')}-" in tags
    return "linux" in tags, is_for_this_python, versions.Version(wheel.glibc(platform.arch) or "0")


_suits_python = cache(pip_spec.suits_python)


def _is_named_in(project: str, names: Collection[str]) -> bool:
    return project in names or ":all:" in names


class Candidates:
    def __init__(self, catalogue: Catalogue, rules: Rules) -> None:
        self.catalogue = catalogue
        self.rules = rules
        self.projects: set[str] = set()  # those that have been asked for
        self.excluded: dict[str, dict[Version, Exclusion]] = defaultdict(dict)
        self.late: dict[str, str] = {}  # for each project that had nothing by the last day, the day of what is offered
        self._releases: Once[dict[Version, Release]] = Once()

    def releases(self, project: str) -> dict[Version, Release]:
        self.projects.add(project)
        return self._releases.get(project, lambda: self._offered(project))

    def metadata(self, project: str, version: Version) -> ProjectMetadata:
        release = self.releases(project)[version]
        if release.metadata:
            return release.metadata
        assert release.file
        metadata = self.catalogue.metadata(project, release.file)
        if needs := self.rules.undeclared_needs(project, version):
            return replace(metadata, requires=(*metadata.requires, *needs))
        return metadata

    def day_of(self, project: str, version: Version) -> str:
        """Return the day on which a release came out, or "" if that is not known."""
        if not self.rules.as_of or project in self.rules.given:
            return ""
        days = self.catalogue.days(project, self.rules.indexes, self.rules.as_of)
        # The dates may have been fetched before the newest releases came out.
        is_newer_than_all = bool(days) and version > max(days)
        return days.get(Version(version.public), "9999-12-31" if is_newer_than_all else "")

    def _is_pinned(self, project: str, version: Version) -> bool:
        if version.public in self.rules.locked_versions.get(project, ()):
            return True
        asked = self.rules.asked.get(project, SpecifierSet())
        is_exact = any(clause.operator in ("==", "===") and "*" not in clause.version for clause in asked)
        return is_exact and asked.contains(version, prereleases=True)

    def _offered(self, project: str) -> dict[Version, Release]:
        rules = self.rules
        if project in rules.given:
            return {rules.given[project].version: rules.given[project]}
        files_by_version = defaultdict(list)
        for file in self.catalogue.files(project, rules.indexes):
            files_by_version[file.version].append(file)
        if project in rules.from_conda:
            return self._as_conda_has_them(project, list(files_by_version))
        newest_compiled = self._newest_compiled(project, files_by_version)

        releases = {}
        for version, files in files_by_version.items():
            if project in rules.exact and version != Version(rules.exact[project]):
                continue
            outcome = self._release(project, version, files, newest_compiled)
            if isinstance(outcome, Release):
                releases[version] = outcome
            else:
                self.excluded[project][version] = outcome
        releases = self._of_the_day(project, releases)

        # What the env has may stay, even if somebody built it by hand or the index has dropped it.
        installed = rules.installed.get(project)
        if installed and project not in rules.exact and not rules.why_unfit(project, installed.version):
            is_against_lock = project in rules.locked_versions and not self._is_pinned(project, installed.version)
            if not is_against_lock and not (installed.is_on_index and installed.version in releases):
                releases[installed.version] = installed
        return releases

    def _as_conda_has_them(self, project: str, listed: list[Version]) -> dict[Version, Release]:
        """conda builds a project itself, and answers for what it needs. If its versions are not PyPI's, any will do."""
        spec = self.rules.from_conda[project]
        admitted = [version for version in listed if spec is None or spec.admits(str(version))]
        releases = {}
        for version in admitted or listed:
            releases[version] = Release(
                version, metadata=ProjectMetadata(), package=SolvedPackage(project, str(version))
            )
        return self._of_the_day(project, releases)

    def _newest_compiled(self, project: str, files_by_version: dict[Version, list[ListedFile]]) -> Version | None:
        """Return the newest release that had compiled wheels by the last day."""
        for version in sorted(files_by_version, reverse=True):
            is_compiled = any(file.is_compiled for file in files_by_version[version])
            if is_compiled and self.day_of(project, version) <= (self.rules.last_day or ""):
                return version
        return None

    def _release(
        self, project: str, version: Version, files: list[ListedFile], newest_compiled: Version | None
    ) -> Release | Exclusion:
        rules = self.rules
        python = rules.platform.python
        is_pinned = self._is_pinned(project, version)
        if project in rules.locked_versions and not is_pinned:
            return Exclusion("the lock has another version")
        if not is_pinned:
            files = [file for file in files if not file.is_yanked]
        if not files:
            return Exclusion("it was yanked")
        if digests := rules.locked_digests.get(f"{project}=={version}"):
            files = [file for file in files if not file.sha256 or file.sha256 in digests]
        if not files:
            return Exclusion("the index has none of the files that the lock has hashes for")
        if not _suits_python(files[0].requires_python, python):
            return Exclusion(f"it needs Python {files[0].requires_python}", depends_on_python=True)

        release = self._from_wheel(project, files) or self._from_source(project, files, is_pinned, newest_compiled)
        if release is None:
            host = f"Python {python} with glibc {rules.platform.glibc}"
            return Exclusion(f"it has no wheel for {host}", depends_on_python=True)
        if project not in rules.exact and (unfit := rules.why_unfit(project, version)):
            return unfit
        return release

    def _from_wheel(self, project: str, files: list[ListedFile]) -> Release | None:
        if _is_named_in(project, self.rules.no_binary):
            return None
        best = None
        for file in files:
            rank = _rank_of_wheel(file.tags, self.rules.platform) if file.tags else None
            # Of two that differ only in a build number, the name that sorts last is the later one.
            if rank and (best is None or (rank, file.name) > best[0]):
                best = (rank, file.name), file
        return Release(best[1].version, best[1]) if best else None

    def _from_source(
        self, project: str, files: list[ListedFile], is_pinned: bool, newest_compiled: Version | None
    ) -> Release | None:
        """A source package is offered where its makers expect people to build it, and else only as a last resort."""
        sources = [file for file in files if not file.tags]
        if not sources or _is_named_in(project, self.rules.only_binary):
            return None
        version = sources[0].version
        has_wheels = any(file.is_compiled for file in files)
        is_from_before_wheels = newest_compiled is not None and version < newest_compiled
        if _is_named_in(project, self.rules.no_binary):
            return Release(version, sources[0])
        if is_hopeless_to_build(project):
            return None
        if not has_wheels and (is_pinned or not is_from_before_wheels):
            return Release(version, sources[0])
        return Release(version, sources[0], lacks_wheel=has_wheels) if self.rules.may_build_anything else None

    def _of_the_day(self, project: str, releases: dict[Version, Release]) -> dict[Version, Release]:
        """Return the releases that had come out by the last day. If none of those will do, the first that does."""
        last_day = self.rules.last_day
        if not last_day or not releases:
            return releases
        in_time = {}
        for version, release in releases.items():
            if self.day_of(project, version) <= last_day:
                in_time[version] = release
            else:
                self.excluded[project][version] = Exclusion(f"it came out after {last_day}")

        asked = self.rules.asked.get(project, SpecifierSet())
        wanted = list(asked.filter(releases))
        if wanted and not in_time.keys() & set(wanted):
            first = min(wanted, key=lambda version: (self.day_of(project, version), version))
            in_time[first] = releases[first]
            del self.excluded[project][first]
            self.late[project] = self.day_of(project, first)
        return in_time
