"""Python projects that come as source: a repository, what its projects declare, and how one is to be built."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from provision.model.errors import Citation

AS_OF_COMMIT = "commit"


@dataclass(frozen=True)
class RepoSpec:
    """An env's `repo`."""

    url: str
    ref: str | None = None  # None for the default branch
    cite: Citation | None = None
    # The rest is known once the repository has been read.
    commit: str = ""
    package: str = ""  # the package at its top that has its name, if there is one
    main_framework: str = ""  # the one that its code imports most
    uses_tensorflow_1: bool = False  # its code calls tf.contrib


@dataclass(frozen=True)
class FileSpec:
    """An env's `file`. With `repo`, the path is inside the repository, and may be left for provision to find."""

    path: str | None = None
    through_conda: bool = False
    build_strings: bool = True
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    without: tuple[str, ...] = ()  # packages of the file to leave out
    cite: Citation | None = None


@dataclass(frozen=True)
class BuildSpec:
    """One entry of an env's `build`."""

    name: str  # a package, or a folder of the repository
    is_wanted: bool = True
    isolation: bool | None = None  # None leaves it to provision
    needs: tuple[str, ...] = ()
    environment: dict[str, str] = field(default_factory=dict)
    jobs: int | None = None
    command: str | None = None  # in place of pip
    wheel: str | None = None  # a pattern for the file that `command` makes
    cite: Citation | None = None


@dataclass(frozen=True)
class ProjectMetadata:
    """What can be learnt about a package from its files, without running any of them."""

    name: str = ""
    version: str = ""
    requires: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    requires_python: str = ""
    is_complete: bool = True  # if not, only building it tells all that it requires
    build_requires: tuple[str, ...] = ()
    builds_with_torch: bool = False
    has_cuda_code: bool = False
    has_compiled_code: bool = False


@dataclass(frozen=True)
class LocalProject:
    """A project in a folder of an env's repository, which is installed from the checkout."""

    folder: str  # `.` for the top
    metadata: ProjectMetadata
    is_editable: bool = False
    extras: tuple[str, ...] = ()
    cite: Citation | None = None

    @property
    def name(self) -> str:
        return self.metadata.name


def without_limits_on(projects: tuple[LocalProject, ...], names: Collection[str]) -> tuple[LocalProject, ...]:
    """Return the projects without their requirements for these packages, which the inventory sets itself."""
    from provision.model.pip_spec import name_of  # slow to import

    changed = []
    for project in projects:
        requires = tuple(line for line in project.metadata.requires if name_of(line) not in names)
        changed.append(replace(project, metadata=replace(project.metadata, requires=requires)))
    return tuple(changed)
