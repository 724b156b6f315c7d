"""Finds out from a repository's files what env it wants."""

import posixpath
import re

from packaging.utils import canonicalize_name

from provision.inventory.envfiles.environment_file import check_listing, describes_a_project, read_into
from provision.inventory.envfiles.listing import Listing
from provision.inventory.envfiles.lock_files import is_pylock
from provision.inventory.envfiles.pyproject_file import ProjectReader, read_toml
from provision.inventory.envfiles.requirements_file import RequirementsReader
from provision.inventory.envfiles.slips import mend_slips
from provision.inventory.envfiles.snapshot import Snapshot
from provision.model.change import abridged
from provision.model.conda_spec import CondaSpec
from provision.model.errors import Citation, InputError, Problem, suggest
from provision.model.projects import FileSpec, LocalProject
from provision.stack.frameworks.registry import framework_of

# In the order in which they are looked for. Locks come first, since they say the most.
_USUAL_FILES = (
    *("uv.lock", "pylock.toml"),
    *("environment.yml", "environment.yaml", "conda.yml", "conda.yaml", "env.yml", "env.yaml"),
    *("requirements.txt", "requirement.txt"),
)
_REQUIREMENTS = "requirements.txt"
_USUAL_NESTED_FILES = tuple(f"requirements/{name}.txt" for name in ("requirements", "base", "runtime", "main"))
_MAY_DESCRIBE_AN_ENV = re.compile(
    r"(?i)(^|/)(requirements/[^/]+\.txt|[^/]*requirements[^/]*\.txt|environment[^/]*\.ya?ml)$"
)
# Folders whose contents are not needed to run the repository's own code.
_SIDE_FOLDER = re.compile(r"(?i)(^|/)(\.\w+|tests?|docs?|examples?|benchmarks?|tutorials?)/")


def _has_project(snapshot: Snapshot) -> bool:
    """Return whether the top folder is a project. A pyproject.toml may hold only the settings of a linter."""
    if "setup.py" in snapshot.paths:
        return True
    path = snapshot.folder / "pyproject.toml"
    if not path.is_file():
        return False
    pyproject = read_toml(path)
    tools = pyproject.get("tool")
    has_poetry = isinstance(tools, dict) and "poetry" in tools
    return has_poetry or any(key in pyproject for key in ("project", "build-system", "dependency-groups"))


def _declares_requirements(snapshot: Snapshot) -> bool:
    try:
        return bool(snapshot.project_in(".").requires)
    except ValueError:
        return True  # reading it as the env's file will say what is wrong with it


def _find_file(snapshot: Snapshot, has_project: bool, cite: Citation | None) -> str | None:
    """Return the file that describes the env, or None if only the project's own files or nothing does."""
    for path in _USUAL_FILES:
        if path in snapshot.paths:
            return path
    if has_project and _declares_requirements(snapshot):
        return None
    for path in _USUAL_NESTED_FILES:
        if path in snapshot.paths:
            return path
    if has_project:
        return None
    others = [path for path in snapshot.paths if _MAY_DESCRIBE_AN_ENV.search(path) and not _SIDE_FOLDER.search(path)]
    if len(others) > 1:
        hint = f"name the one that you want, as in `file: {others[0]}`"
        cites = (cite,) if cite else ()
        raise InputError(Problem("the repository has several environment files", cites, (abridged(others),), hint))
    return others[0] if others else None


def _require_file(snapshot: Snapshot, choice: FileSpec, path: str) -> None:
    if path not in snapshot.paths:
        candidates = [other for other in snapshot.paths if _MAY_DESCRIBE_AN_ENV.search(other)]
        hint = suggest(path, candidates, "beside `repo`, `file` is a path from the top of the repository")
        raise InputError(Problem(f"the repository has no {path}", (choice.cite,) if choice.cite else (), hint=hint))


def _add_requirements_beside(reader: RequirementsReader, snapshot: Snapshot, path: str) -> None:
    """Read requirements.txt too if conda's file only prepares for it. Otherwise the two are alternatives."""
    listing = reader.listing
    if not path.endswith((".yml", ".yaml")) or _REQUIREMENTS not in snapshot.paths:
        return
    if _REQUIREMENTS in snapshot.text(path):
        return
    if listing.pip or any(framework_of(CondaSpec.parse(line.text).name) for line in listing.conda):
        listing.notes.append(f"the repository's {path} is used; `file: {_REQUIREMENTS}` would choose the other")
    else:
        reader.read_file(snapshot.folder / _REQUIREMENTS, None)


def _add_own_extensions(listing: Listing, snapshot: Snapshot, cite: Citation | None) -> None:
    """Add the CUDA extensions in the repository's folders. Its README would have each built by hand."""
    listed = [project.folder for project in listing.projects]
    if any(project.folder == "." and project.metadata.has_cuda_code for project in listing.projects):
        return  # then the others are its optional parts, or libraries that it vendors
    for path in snapshot.paths:
        folder, file_name = posixpath.split(path)
        if file_name != "setup.py" or not folder or _SIDE_FOLDER.search(path):
            continue
        if any(f"{folder}/".startswith(f"{other}/") for other in listed):
            continue
        if "CUDAExtension" in snapshot.text(path):
            listing.projects.append(LocalProject(folder, snapshot.project_in(folder), cite=cite))
            listed.append(folder)


def own_package(snapshot: Snapshot) -> str:
    """Return the package at the top of the repository that has the repository's name, if there is one."""
    for path in snapshot.paths:
        folder, file_name = posixpath.split(path)
        if file_name == "__init__.py" and canonicalize_name(folder) == canonicalize_name(snapshot.name):
            return folder
    return ""


def read_repository(snapshot: Snapshot, choice: FileSpec, cite: Citation | None, is_shared: bool) -> Listing:
    """Return what the repository lists. `cite` is where the inventory names it."""
    listing = Listing()
    reader = RequirementsReader(listing, snapshot.folder, repository=snapshot)
    has_project = _has_project(snapshot)
    path = posixpath.normpath(choice.path) if choice.path else _find_file(snapshot, has_project, cite)
    if path:
        _require_file(snapshot, choice, path)
        read_into(reader, snapshot.folder / path, choice, is_shared)
        if not choice.path:
            _add_requirements_beside(reader, snapshot, path)

    # A requirements file seldom names the project that it stands beside, which is installed all the same.
    is_project_read = path is not None and describes_a_project(snapshot.folder / path)
    is_project_listed = any(project.folder == "." for project in listing.projects)
    has_choices = bool(choice.extras or choice.groups) and not is_pylock(snapshot.folder / (path or "."))
    if not is_project_read and (has_choices or (has_project and not is_project_listed and not choice.path)):
        project = ProjectReader(reader, choice)
        project.read()
        if project.is_installable and not is_project_listed:
            reader.add_project_itself(cite)
        if not path and not project.declaration.is_complete and not project.declaration.requires:
            listing.notes.append(
                "only running setup.py would tell what the repository needs, so that is not checked before `apply`; "
                "to have it checked, list its requirements under `pip`"
            )
        if not path and "poetry.lock" in snapshot.paths:
            listing.notes.append("the repository's poetry.lock is not read; `as_of: commit` comes close to it")

    _add_own_extensions(listing, snapshot, cite)
    if not path and not has_project:
        listing.notes.append("the repository lists no packages; add those that its README names under `pip`")
    listing.likely_python = snapshot.text(".python-version").strip()
    check_listing(listing)
    mend_slips(listing)
    return listing
