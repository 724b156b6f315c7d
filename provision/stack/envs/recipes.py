"""How each package that comes as source is to be built for this host."""

import hashlib
import shlex
from collections.abc import Sequence
from dataclasses import replace

from provision.model.builds import Recipe
from provision.model.projects import BuildSpec, ProjectMetadata
from provision.model.settings import EnvSpec
from provision.model.stack import Env, Stack
from provision.model.versions import Version
from provision.stack.envs.package_facts import build_row
from provision.stack.nvidia.cards import Card
from provision.stack.tables import Tables

FIRST_CUDA_ON_CONDA_FORGE = "12.0"
# NVIDIA's own conda channel has a whole toolkit under each of these labels. Source: anaconda.org/nvidia.
NVIDIA_LABELS = {
    "11.3": "11.3.1",
    "11.4": "11.4.4",
    "11.5": "11.5.2",
    "11.6": "11.6.2",
    "11.7": "11.7.1",
    "11.8": "11.8.0",
}


def cuda_for_builds(env: Env, stack: Stack) -> str:
    """Return the CUDA version that the env's extensions are compiled with, or "" if there is none or it is unknown."""
    for framework in env.frameworks:
        if framework.name == "torch":
            return framework.cuda or ""
    return env.toolkit or (stack.toolkits[0].version if stack.toolkits else "")


def architectures(tables: Tables, cards: Sequence[Card], cuda: str) -> str:
    """Return what to compile for, as in `8.6;9.0`. A card that is newer than the toolkit runs an older one's code."""
    known: list[Version] = []
    for row in tables.get("gpus", "architectures"):
        if not cuda or Version(row["first_cuda"]) <= Version(cuda):
            known += map(Version, row["cc"])
    chosen = set()
    for card in cards:
        if card.capability:
            own = Version(card.capability)
            chosen.add(max((other for other in known if other.major == own.major and other <= own), default=own))
    return ";".join(map(str, sorted(chosen)))


def build_spec_for(spec: EnvSpec, name: str, folder: str = "") -> BuildSpec | None:
    for build in spec.builds:
        if build.name in (name, folder):
            return build
    return None


def options_digest(build: BuildSpec | None) -> str:
    """Return a text that changes whenever an entry of `build` would give another result."""
    if build is None:
        return ""
    options = (build.isolation, build.needs, sorted(build.environment.items()), build.command, build.wheel)
    if options == (None, (), [], None, None):
        return ""
    return hashlib.sha256(repr(options).encode()).hexdigest()[:12]


def as_recorded(entry: dict[str, str]) -> ProjectMetadata:
    """Return what a lock's entry tells about how its package builds."""
    return ProjectMetadata(
        build_requires=tuple(shlex.split(entry.get("needs", ""))),
        builds_with_torch="against" in entry,
        has_cuda_code="cuda" in entry,
        has_compiled_code="tools" in entry,
    )


def _with_known_needs(recipe: Recipe, name: str, version: str, cards: str) -> Recipe:
    row = build_row(name, version)
    if row is None:
        return recipe
    capabilities = [Version(card) for card in cards.split(";") if card]
    numbers = ";".join(str(capability).replace(".", "") for capability in capabilities)
    families = ";".join(dict.fromkeys(f"{capability.major}0" for capability in capabilities))
    environment = {}
    for variable, template in row.get("environment", {}).items():
        if value := template.format(numbers=numbers, families=families):
            environment[variable] = value
    return replace(
        recipe,
        isolation=False,
        with_torch=True,
        with_cuda=True,
        compiles=True,
        needs=[*recipe.needs, *row.get("needs", ())],
        environment=environment,
        gigabytes=row.get("gigabytes", recipe.gigabytes),
    )


def recipe_for(name: str, version: str, source: ProjectMetadata, build: BuildSpec | None, cards: str) -> Recipe:
    """Return the recipe from what the package's files show, the tables' row for it, and its entry in `build`."""
    recipe = Recipe(
        options=options_digest(build),
        isolation=False if source.builds_with_torch else None,
        with_torch=source.builds_with_torch,
        with_cuda=source.has_cuda_code,
        compiles=source.has_compiled_code,
        may_need_more=not source.is_complete,
        needs=list(source.build_requires),
    )
    recipe = _with_known_needs(recipe, name, version, cards)
    if build is None:
        return recipe
    recipe = replace(
        recipe,
        needs=[*recipe.needs, *build.needs],
        environment=recipe.environment | build.environment,
        jobs=build.jobs,
        command=build.command or "",
        wheel=build.wheel or "",
    )
    if build.isolation:
        return replace(recipe, isolation=True, with_torch=False)
    if build.isolation is False or build.needs or build.command:
        # The user knows something that its files do not show, so it gets all that a build may want.
        return replace(
            recipe, isolation=False, with_torch=True, compiles=True, with_cuda=recipe.with_cuda or bool(build.command)
        )
    return recipe


def has_toolkit_for(cuda: str, stack: Stack) -> bool:
    """Return whether the host has, or conda can give, a toolkit that builds for this CUDA version."""
    if Version(cuda) >= Version(FIRST_CUDA_ON_CONDA_FORGE) or cuda in NVIDIA_LABELS:
        return True
    return any(Version(toolkit.version).major == Version(cuda).major for toolkit in stack.toolkits)
