"""The packages of an env that come from somewhere other than an index: a URL, a wheel, or the env's repository."""

from dataclasses import dataclass, field, replace
from urllib.parse import parse_qs

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from provision.model import pip_spec
from provision.model.errors import Problem
from provision.model.projects import LocalProject, ProjectMetadata
from provision.model.secrets import redact
from provision.model.settings import EnvSpec
from provision.model.solution import UNKNOWN_VERSION, SolvedPackage
from provision.model.wheels import Wheel, checksum_in
from provision.solver.candidates import Release
from provision.solver.catalogue import Catalogue
from provision.solver.errors import CannotTell, Missing
from provision.solver.pages import project_and_version
from provision.solver.repositories import CannotFetch, Repositories, name_in
from provision.solver.requirements import Platform, name_of


def _version(text: str) -> Version:
    try:
        return Version(text)
    except InvalidVersion:
        return Version(UNKNOWN_VERSION)


def provided(name: str, version: str, metadata: ProjectMetadata | None = None) -> Release:
    """Return the release of a package that something other than the solution installs."""
    return Release(_version(version), metadata=metadata or ProjectMetadata(), package=SolvedPackage(name, version))


@dataclass
class Given:
    """Collects those packages, and the ones that they in turn require by URL."""

    spec: EnvSpec
    platform: Platform
    catalogue: Catalogue
    repositories: Repositories
    commits: dict[str, str]  # those that the env has already, by the URL that was asked for
    releases: dict[str, Release] = field(default_factory=dict)
    requirements: list[Requirement] = field(default_factory=list)  # for those that have no line with their name
    warnings: list[str] = field(default_factory=list)

    def collect(self, wheels: list[Wheel]) -> None:
        for wheel in wheels:
            metadata = self.catalogue.metadata_at(wheel.source, wheel.name)
            self.releases[wheel.name] = provided(wheel.name, wheel.version, metadata)
            self.requirements.append(Requirement(wheel.name))
        for project in self.spec.projects:
            self._add_project(project)
        for text in (*self.spec.pip_overrides, *self.spec.pip):
            requirement = pip_spec.parse(text)
            if requirement is None:
                self.requirements.append(Requirement(self._add_url("", text, frozenset())))
            elif requirement.url and self.platform.applies(requirement):
                self._add_url(name_of(requirement), requirement.url, frozenset(requirement.extras))
        for project in self.spec.projects:
            self._add_urls_required_by(project.metadata, frozenset(project.extras))

    def _add_project(self, project: LocalProject) -> None:
        assert self.spec.repo
        version = _version(project.metadata.version)
        package = SolvedPackage(
            project.name,
            str(version),
            folder=project.folder,
            commit=self.spec.repo.commit,
            is_editable=project.is_editable,
            source=project.metadata,
        )
        self.releases[project.name] = Release(version, metadata=project.metadata, package=package)
        self.requirements.append(Requirement(f"{project.name}[{','.join(project.extras)}]"))

    def _add_urls_required_by(self, metadata: ProjectMetadata, extras: frozenset[str]) -> None:
        for requirement, extra in self.platform.dependencies(metadata):
            if requirement.url and (not extra or extra in [canonicalize_name(name) for name in extras]):
                self._add_url(name_of(requirement), requirement.url, frozenset(requirement.extras))

    def _add_url(self, name: str, url: str, extras: frozenset[str]) -> str:
        """Add the package at a URL, and return its name. `name` is empty if the requirement gave none."""
        if name in self.releases:
            return name
        if url.startswith("git+"):
            metadata, package = self._from_git(name, url)
        elif url.startswith(("http://", "https://")):
            metadata, package = self._from_archive(name, url)
        else:
            raise CannotTell(f"only pip can read {redact(url)}")
        version = _version(metadata.version)
        is_editable = name in self.spec.editable or url in self.spec.editable
        package = replace(package, version=str(version), url=pip_spec.origin(url), is_editable=is_editable)
        self.releases[package.name] = Release(version, metadata=metadata, package=package)
        self._add_urls_required_by(metadata, extras)
        return package.name

    def _from_archive(self, name: str, url: str) -> tuple[ProjectMetadata, SolvedPackage]:
        if "subdirectory=" in url:
            raise CannotTell(f"only pip can read {redact(url)}")
        file_name = url.partition("#")[0].partition("?")[0].rpartition("/")[2]
        metadata = self.catalogue.metadata_at(url, name or project_and_version(file_name)[0] or name_in(file_name))
        checksum = checksum_in(url)
        if checksum and checksum.algorithm != "sha256":
            raise CannotTell(f"only pip checks the {checksum.algorithm} digest of {file_name}")
        source = None if file_name.endswith(".whl") else metadata
        return metadata, SolvedPackage(
            name or metadata.name, "", sha256=checksum.digest if checksum else "", source=source
        )

    def _from_git(self, name: str, url: str) -> tuple[ProjectMetadata, SolvedPackage]:
        address, ref = pip_spec.repository_and_ref(url)
        folder = parse_qs(url.partition("#")[2]).get("subdirectory", ["."])[0].strip("/")
        commit = self.commits.get(pip_spec.origin(url), "")
        try:
            snapshot = self.repositories.snapshot(address, commit or ref)
            metadata = snapshot.project_in(folder)
            commit = snapshot.commit
        except CannotFetch as error:
            if self.repositories.sees_what_the_host_will:
                problem = Problem(f"cannot fetch {redact(address)}", causes=tuple(error.causes))
                hint = "correct its address, or give the account access"
                raise Missing(replace(problem, hint=hint), [name]) from None
            metadata = ProjectMetadata(canonicalize_name(name_in(address)), is_complete=False)
            self.warnings.append(f"{redact(address)} could not be read ({error}), so what it requires is not known")
        except ValueError as error:
            raise CannotTell(f"{redact(address)} has a malformed pyproject.toml: {error}") from None

        if any(build.command for build in self.spec.builds if build.name == name):
            metadata = ProjectMetadata(name, is_complete=False)  # the command may build any part of the repository
        return metadata, SolvedPackage(name or metadata.name, "", commit=commit, source=metadata)
