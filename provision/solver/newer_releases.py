"""Makes rows of the version tables for a framework's releases that came out after them, from their own metadata."""

from collections import defaultdict

from packaging.version import Version

from provision.model import pip_spec, versions
from provision.model.settings import PIP
from provision.model.wheels import PYTHONS
from provision.solver.catalogue import Catalogue, Indexes
from provision.solver.pages import ListedFile, wheel_with
from provision.solver.requirements import lenient, name_of
from provision.stack.frameworks.base import FrameworkDefinition, PublishedRelease
from provision.stack.frameworks.registry import builds_of
from provision.stack.tables import NewRow, Tables

_COMPANION_RELEASES_TRIED = 8


def _final_wheels(catalogue: Catalogue, indexes: Indexes, project: str) -> dict[Version, list[ListedFile]]:
    """Return the wheels of each plain release, newest first."""
    wheels = defaultdict(list)
    for file in catalogue.files(project, indexes):
        if file.tags and not (file.version.is_prerelease or file.version.local or file.is_yanked):
            wheels[file.version].append(file)
    return dict(sorted(wheels.items(), reverse=True))


def _companion_for(catalogue: Catalogue, indexes: Indexes, companion: str, name: str, version: Version) -> str | None:
    """Return the companion's newest release that accepts this release of its framework."""
    for release, files in list(_final_wheels(catalogue, indexes, companion).items())[:_COMPANION_RELEASES_TRIED]:
        requirements = filter(None, map(lenient, catalogue.metadata(companion, files[0]).requires))
        if all(needed.specifier.contains(version) for needed in requirements if name_of(needed) == name):
            return str(release)
    return None


def _pythons_of(files: list[ListedFile]) -> list[str]:
    pythons = []
    for python in PYTHONS:
        if any(
            wheel_with(file.tags).suits(python) and pip_spec.suits_python(file.requires_python, python)
            for file in files
        ):
            pythons.append(python)
    return pythons


def rows_for_newer_releases(
    catalogue: Catalogue, indexes: Indexes, tables: Tables, definition: FrameworkDefinition
) -> list[NewRow]:
    name = definition.name
    known = builds_of(tables, name, PIP, on_gpu=True)
    if not known:
        return []
    rows = []
    for version, files in reversed(_final_wheels(catalogue, indexes, name).items()):
        if version <= Version(known[-1].version):
            continue
        companions = {}
        for companion in definition.companions:
            if found := _companion_for(catalogue, indexes, companion, name, version):
                companions[companion] = found
        glibc = min((wheel_with(file.tags).glibc(catalogue.arch) or "0" for file in files), key=versions.Version)
        release = PublishedRelease(
            str(version), _pythons_of(files), glibc, catalogue.metadata(name, files[0]), companions
        )
        rows += definition.rows_for(tables, release)
    return rows
