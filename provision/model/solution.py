"""All the pip packages of one env, as the solver chose them."""

from dataclasses import dataclass

from provision.model.projects import ProjectMetadata

UNKNOWN_VERSION = "0"


@dataclass(frozen=True)
class SolvedPackage:
    name: str
    version: str  # UNKNOWN_VERSION where only building it will tell
    # Where it comes from: a file on an index, a URL, or a folder of the env's repository. With none of these,
    # something else provides it, such as conda or a wheel that the inventory names.
    file: str = ""
    url: str = ""
    folder: str = ""
    sha256: str = ""
    commit: str = ""
    own_index: str = ""  # its index, if only the account's pip.conf names that
    size: int | None = None
    is_editable: bool = False
    source: ProjectMetadata | None = None  # set if it has to be built
    # The versions that would do as well, if conda brings one. None if it has to be this one.
    accepts: str | None = None

    @property
    def label(self) -> str:
        return self.name if self.version == UNKNOWN_VERSION else f"{self.name}=={self.version}"

    @property
    def is_provided(self) -> bool:
        return not (self.file or self.url or self.folder)


@dataclass(frozen=True)
class Solution:
    packages: tuple[SolvedPackage, ...]
    is_complete: bool = True  # if not, pip's own solver adds what is missing
    conda_constraints: tuple[str, ...] = ()
    needs_old_pip: bool = False  # some of their metadata is in a form that today's pip refuses

    @property
    def may_grow(self) -> bool:
        """Whether installing it may bring packages that it does not list."""
        return not self.is_complete or any(
            package.source and not package.source.is_complete for package in self.packages
        )

    @property
    def versions(self) -> dict[str, str]:
        return {package.name: package.version for package in self.packages}
