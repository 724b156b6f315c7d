"""What an env's solution and its source packages add to the env's variables."""

from dataclasses import asdict, replace
from typing import Any

from provision.model import pip_spec
from provision.model.builds import UNRECORDED, BuildHost, Recipe, is_source
from provision.model.conda_spec import CondaSpec
from provision.model.facts import InstalledEnv
from provision.model.lock import Entries
from provision.model.projects import ProjectMetadata
from provision.model.settings import EnvSpec
from provision.model.solution import Solution, SolvedPackage
from provision.stack.envs.recipes import as_recorded, build_spec_for, recipe_for
from provision.tasks.provision_variable.keys import EnvVariables

_LAST_PIP_FOR_OLD_METADATA = "pip<24.1"


def _entry(package: SolvedPackage) -> dict[str, str]:
    """Return the package's line as a lock would have it, with what the `pip` task must know of a fresh choice."""
    entry = {
        "version": package.version,
        "file": package.file,
        "url": package.url,
        "folder": package.folder,
        "sha256": package.sha256,
        "commit": package.commit,
        "index": package.own_index,
        "editable": "yes" if package.is_editable else "",
        "solved": "yes",
    }
    entry = {key: value for key, value in entry.items() if value}
    if package.accepts is not None:
        entry["accepts"] = package.accepts
    return entry


def with_solution(variables: EnvVariables, spec: EnvSpec, solution: Solution, libraries: list[str]) -> EnvVariables:
    """Return the variables for an env that gets the solver's packages. `libraries` come from conda if it has them."""
    variables = variables.copy()
    entries = dict(variables["locked_pip"])
    for package in solution.packages:
        if package.is_provided or (spec.pip_hashes and not package.folder):
            continue
        locked = entries.get(package.name, {})
        # The lock's own hash stays in force for a release that has not moved.
        if "file" not in locked or locked["version"] != package.version:
            entries[package.name] = _entry(package)
    variables["locked_pip"] = entries
    variables["pip_names"] = [*variables["pip_names"], *entries]
    variables["uses_pip"] = variables["uses_pip"] or bool(entries)
    variables["uses_git"] = variables["uses_git"] or any(
        package.url.startswith("git+") for package in solution.packages
    )
    variables["through_conda"] = [*variables["through_conda"], *libraries]
    variables["conda_constraints"] = [*variables["conda_constraints"], *solution.conda_constraints]
    has_own_pip = any(CondaSpec.parse(text).name == "pip" for text in variables["conda_packages"])
    if solution.needs_old_pip and not has_own_pip:
        variables["conda_packages"] = [*variables["conda_packages"], _LAST_PIP_FOR_OLD_METADATA]
    if solution.is_complete:
        variables["pip_frameworks"] = []
        variables["pip"] = []
    return variables


def _is_outdated_by_hand(name: str, recipe: Recipe, entries: Entries, installed: InstalledEnv | None) -> bool:
    """Return whether an extension that somebody else built is about to lose the torch that it was built against."""
    if installed is None or name in installed.builds or not recipe.with_torch:
        return False
    return "torch" in entries and entries["torch"]["version"] != installed.pip.get("torch")


def builds_for(
    spec: EnvSpec,
    entries: Entries,
    solution: Solution | None,
    host: BuildHost,
    installed: InstalledEnv | None,
    broken: dict[str, str],
) -> dict[str, Any]:
    """Return the `builds` argument of the `pip` task, for those of the entries that come as source."""
    sources: dict[str, ProjectMetadata] = {}
    for package in solution.packages if solution else ():
        if package.source:
            sources[package.name] = package.source

    recipes = {}
    for name, entry in entries.items():
        is_left_to_pip = name in spec.pip_hashes or entry.get("url", "").startswith(("hg+", "svn+", "bzr+"))
        if not is_source(entry) or is_left_to_pip:
            continue
        build = build_spec_for(spec, name, entry.get("folder", ""))
        recipe = recipe_for(name, entry["version"], sources.get(name) or as_recorded(entry), build, host.cards)
        if name not in sources and "isolation" in entry:
            recipe = replace(recipe, isolation=False)
        if _is_outdated_by_hand(name, recipe, entries, installed):
            recipe = replace(recipe, broken=UNRECORDED)
        recipes[name] = replace(recipe, broken=broken.get(name, recipe.broken), left_out=list(spec.left_out))

    # Extensions may import the plain packages while they build, and a repository's own projects may import any.
    listed = [pip_spec.name_of(line) for line in spec.pip]

    def turn(name: str) -> tuple[bool, bool, int]:
        return "folder" in entries[name], recipes[name].with_torch, listed.index(name) if name in listed else -1

    packages = {name: asdict(recipes[name]) for name in sorted(recipes, key=turn)}
    return {"host": asdict(host), "packages": packages} if packages else {}
