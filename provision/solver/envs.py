"""Solves one env: finds the first Python for which it can be had, and says what the user should know of the result."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from provision.model.change import abridged
from provision.model.conda_spec import CondaSpec
from provision.model.errors import Problem
from provision.model.settings import LATEST, PIP, EnvSpec, FrameworkSpec
from provision.model.solution import Solution, SolvedPackage
from provision.model.stack import Env
from provision.model.wheels import DEFAULT_PYTHON, best_python
from provision.solver.catalogue import Indexes
from provision.solver.errors import CannotTell, Missing, Unsolvable
from provision.solver.fitting import Fitting, at_release, with_framework
from provision.solver.inputs import Relaxation, SolverInputs, Start, is_part_of_a_build
from provision.solver.pages import wheel_with
from provision.solver.pythons import pythons_to_try
from provision.solver.repositories import Repositories
from provision.solver.requirements import needs_old_pip
from provision.solver.search import FrameworkSearch, Outcome
from provision.stack.envs.contents import contents_of
from provision.stack.envs.package_facts import build_row, is_same_on_conda
from provision.stack.envs.releases import admits
from provision.stack.envs.venvs import preferred_python
from provision.stack.frameworks.registry import framework_of
from provision.stack.sources import mirror_for

_SIZES_AT_ONCE = 12


@dataclass(frozen=True)
class SolvedEnv:
    spec: EnvSpec  # with what the solver chose, where the tables alone would choose otherwise
    solution: Solution
    reasons: dict[str, str]  # for those choices: `python`, and the frameworks by name
    warnings: tuple[str, ...]


def _tables_choice(fitting: Fitting, spec: EnvSpec) -> Env | None:
    try:
        return fitting.env_for(spec)
    except Unsolvable:
        return None


def plain_indexes(fitting: Fitting, spec: EnvSpec) -> Indexes:
    """Return the env's indexes, without those that only a framework's build would add."""
    mirror = mirror_for(fitting.settings.mirror, fitting.facts.arch)
    options = contents_of(fitting.settings, spec, Env(spec.name, ""), mirror).pip_options
    return Indexes.of(options, fitting.catalogue.web)


def _most_telling(failures: list[Unsolvable]) -> Unsolvable:
    """Return the failure to show: one that no other Python would mend, or else the first with the least missing."""
    return min(failures, key=lambda failure: (failure.depends_on_python, not isinstance(failure, Missing)))


def _with_dated_conda_framework(fitting: Fitting, spec: EnvSpec, framework: FrameworkSpec) -> EnvSpec:
    """Pin a framework from conda to its newest release of the day that fits, or else to the first later one."""
    assert spec.as_of
    days = fitting.catalogue.days(framework.name, plain_indexes(fitting, spec), spec.as_of)
    releases = [release for release in sorted(days) if admits(framework, str(release)) and not release.is_prerelease]
    in_time = [release for release in reversed(releases) if days[release] <= spec.as_of]
    later = [release for release in releases if days[release] > spec.as_of]
    known = fitting.known_releases(framework.name)
    for release in (*in_time, *later):
        pinned = at_release(spec, framework.name, str(release))
        if str(release) in known and _tables_choice(fitting, pinned):
            return pinned
    return spec


def conda_limits(spec: EnvSpec) -> list[CondaSpec]:
    """Return the env's specs for conda that limit a version, of the packages that PyPI can tell something about."""
    specs = map(CondaSpec.parse, spec.conda)
    return [conda_spec for conda_spec in specs if conda_spec.version != "*" and is_same_on_conda(conda_spec.name)]


def _for_conda_pins_first(fitting: Fitting, spec: EnvSpec, pythons: list[str]) -> list[str]:
    """Put first the Pythons for which conda is likely to have the env's pinned packages, going by PyPI's wheels.

    No Python is ruled out, because conda often builds a release for more of them than PyPI has wheels for.
    """
    if len(pythons) == 1:
        return pythons
    lacking = dict.fromkeys(pythons, 0)
    for conda_spec in conda_limits(spec):
        try:
            files = fitting.catalogue.files(conda_spec.name, plain_indexes(fitting, spec))
        except CannotTell:
            return pythons  # an env that takes everything from conda does not need the index
        wheels = [wheel_with(file.tags) for file in files if file.tags and conda_spec.admits(str(file.version))]
        for python in pythons:
            if not any(wheel.suits(python) for wheel in wheels):
                lacking[python] += 1
    return sorted(pythons, key=lambda python: lacking[python])


def find_outcome(fitting: Fitting, repositories: Repositories, spec: EnvSpec, start: Start) -> Outcome:
    """Return the first outcome for which the fewest rules are relaxed. Raises Unsolvable or CannotTell."""
    for framework in spec.frameworks:
        if framework.source == PIP:
            fitting.learn_newer_releases(framework.name, plain_indexes(fitting, spec))
        elif spec.as_of and framework.version == LATEST and not framework.wheel:
            spec = _with_dated_conda_framework(fitting, spec, framework)
    from_tables = _tables_choice(fitting, spec)
    own_python = preferred_python(spec, fitting.facts)
    pythons = pythons_to_try(spec, start.installed, from_tables.python if from_tables else None, own_python)
    pythons = _for_conda_pins_first(fitting, spec, pythons)

    failures: list[Unsolvable] = []

    def try_pythons(relaxation: Relaxation) -> Outcome | None:
        for python in pythons:
            inputs = SolverInputs(fitting, repositories, replace(spec, python=python), start, relaxation)
            try:
                return FrameworkSearch(inputs).solve()
            except Unsolvable as failure:
                failure.python = python
                failures.append(failure)
                if not failure.depends_on_python:
                    break
        return None

    relaxation = Relaxation()
    outcome = try_pythons(relaxation)
    # Another tool's lock gives way to the card and to the inventory's own keys, and to nothing else.
    names = [name for failure in failures for name in failure.packages]
    if not outcome and spec.locked_versions and (spec.own_pip or any(map(framework_of, names))):
        relaxation = Relaxation(may_leave_lock=True)
        outcome = try_pythons(relaxation)
    if not outcome and all(failure.depends_on_python for failure in failures):
        outcome = try_pythons(replace(relaxation, may_build_anything=True))
    if not outcome:
        shown = _most_telling(failures)
        shown.packages_for_any_python = [name for failure in failures for name in failure.packages]
        raise shown
    return outcome


def _later_than_the_day(outcome: Outcome) -> list[str]:
    """Return the packages that are newer than `as_of` though nobody pinned them, the frameworks first."""
    candidates = outcome.picked.candidates
    later = []
    for name, version in sorted(outcome.picked.versions.items(), key=lambda item: not framework_of(item[0])):
        is_pinned = "==" in str(candidates.rules.asked.get(name, "")) and name not in candidates.rules.exact
        is_only_a_part = is_part_of_a_build(name) and not framework_of(name)
        if not is_pinned and not is_only_a_part and candidates.day_of(name, version) > (candidates.rules.as_of or ""):
            later.append(f"{name} {version}")
    return later


def _warnings(outcome: Outcome, fitting: Fitting) -> Iterator[str]:
    spec = outcome.spec
    candidates = outcome.picked.candidates
    yield from outcome.warnings
    if later := _later_than_the_day(outcome):
        yield f"nothing of {spec.as_of} fits this host and these requirements, so these are newer: {abridged(later)}"

    if spec.as_of:
        unpinned = [conda.name for conda in map(CondaSpec.parse, spec.conda) if conda.version == "*"]
        if undated := [name for name in unpinned if name != "pip" and name not in outcome.picked.versions]:
            yield f"`as_of` cannot date these packages of conda's, so they are today's: {abridged(undated)}"

    tensorflow = outcome.picked.versions.get("tensorflow")
    if spec.repo and spec.repo.uses_tensorflow_1 and tensorflow and tensorflow.major > 1:
        yield (
            f"the repository's code uses tf.contrib, which TensorFlow {tensorflow} does not have. "
            "Those parts need TensorFlow 1, and so a card from before Ampere"
        )

    moved = []
    for name, version in outcome.picked.versions.items():
        if name in spec.locked_versions and version.public not in spec.locked_versions[name]:
            moved.append(f"{name} {version}")
        if candidates.releases(name)[version].lacks_wheel:
            yield f"{name} {version} has no wheel for Python {spec.python} on this host, so it is built from source"
    if moved:
        yield f"the file's lock does not fit this host or the env's own keys, so these differ: {abridged(moved)}"

    for source, error in fitting.catalogue.silent.items():
        if source in (*candidates.rules.indexes.all, *candidates.rules.indexes.link_pages):
            yield f"an index was passed over, since it does not answer ({error})"
    if unseen := [f"{name} {build}" for name, build in outcome.unseen_builds.items()]:
        yield f"PyPI's build stood in for {unseen[0]}, so the sizes and CUDA libraries shown are not its own"


def _refuse_unused_builds(spec: EnvSpec, packages: list[SolvedPackage]) -> None:
    """Refuse an entry of `build` that would do nothing."""
    built = {name for package in packages if package.source for name in (package.name, package.folder)}
    for build in spec.builds:
        if build.is_wanted and build.name not in built:
            cites = (build.cite,) if build.cite else ()
            hint = f"add {build.name} under `pip`, or remove it from `build`"
            raise Unsolvable(Problem(f"`build` names {build.name}, which pip would not build here", cites, hint=hint))


def _with_torch_for_builds(spec: EnvSpec, outcome: Outcome) -> EnvSpec | None:
    """Return the env with torch added, if a package is built against it and nothing asks for it."""
    if "torch" in outcome.picked.versions or spec.framework("torch"):
        return None
    for package in map(outcome.graph.package, outcome.picked.versions):
        if package.source is None or not package.source.has_compiled_code:
            continue
        if package.source.builds_with_torch or build_row(package.name, package.version):
            return replace(spec, pip=(*spec.pip, "torch"))
    return None


def _solution(outcome: Outcome, fitting: Fitting) -> Solution:
    picked = outcome.picked
    candidates = picked.candidates

    def described(name: str) -> SolvedPackage:
        package = outcome.graph.package(name)
        file = candidates.releases(name)[picked.versions[name]].file
        size = fitting.catalogue.web.size(file.url) if file else None
        return replace(package, size=size, version=outcome.unseen_builds.get(name, package.version))

    with ThreadPoolExecutor(_SIZES_AT_ONCE) as pool:
        packages = list(pool.map(described, sorted(picked.versions)))
    _refuse_unused_builds(outcome.spec, packages)

    from_conda = sorted(picked.versions.keys() & candidates.rules.from_conda.keys())
    is_complete = not from_conda and not outcome.spec.pip_hashes
    for package in packages:
        if package.is_provided and package.name not in candidates.rules.given:
            is_complete = False  # one account's copy of the env has it, and another's may not
    conda = []
    if outcome.spec.as_of:
        conda = [f"{name}<={picked.versions[name]}" for name in from_conda if name != "pip"]
    has_old_metadata = any(
        needs_old_pip(candidates.metadata(name, version)) for name, version in picked.versions.items()
    )
    return Solution(tuple(packages), is_complete, tuple(conda), has_old_metadata)


def _reason_for(name: str, outcome: Outcome, is_implied: bool) -> str:
    as_of = outcome.spec.as_of
    version = outcome.picked.versions.get(name)
    if version and as_of and outcome.picked.candidates.day_of(name, version) > as_of:
        reason = f"the first release after {as_of} that fits"
    elif as_of:
        reason = f"the newest of {as_of} that fits"
    else:
        reason = "the newest release that fits, with the other packages"
    if name in outcome.spec.locked_versions:
        reason = "as near to the file's lock as fits"
    parent = outcome.graph.parent_of(name)
    return f"{parent} needs it; {reason}" if is_implied and parent else reason


def _framework_versions(env: Env | None) -> dict[str, str]:
    if env is None:
        return {}
    return {framework.name: framework.version for framework in env.frameworks}


def _reason_for_python(spec: EnvSpec, outcome: Outcome, from_tables: Env | None) -> str:
    python = outcome.spec.python
    usual_python = best_python(list(spec.python_choices)) if spec.python_choices else DEFAULT_PYTHON
    if not spec.python and python == usual_python and python != DEFAULT_PYTHON:
        return f"the nearest to {DEFAULT_PYTHON} that the env's file allows"

    if from_tables and from_tables.python == python:
        # The tables' reason may name a framework's release. It then holds only if the solver took that release.
        may_name_a_release = not spec.python and python != usual_python
        solved_versions = {framework.name: framework.version for framework in outcome.spec.frameworks}
        if not may_name_a_release or _framework_versions(from_tables) == solved_versions:
            return from_tables.python_reason

    if spec.likely_python.startswith(str(python)):
        return "as .python-version asks"
    if spec.as_of:
        return f"the usual one of {spec.as_of} for which the packages have wheels"
    return "the packages have wheels for it"


def _as_solved(fitting: Fitting, spec: EnvSpec, outcome: Outcome) -> tuple[EnvSpec, dict[str, str]]:
    """Return the env with the solver's choices, and the reasons for those that the tables would not have made."""
    from_tables = _tables_choice(fitting, spec)
    versions = _framework_versions(from_tables)
    solved = replace(spec, python=outcome.spec.python)
    reasons = {"python": _reason_for_python(spec, outcome, from_tables)}
    for framework in outcome.spec.frameworks:
        solved = with_framework(solved, framework)
        if from_tables and versions.get(framework.name) == framework.version:
            reasons |= {old.name: old.reason for old in from_tables.frameworks if old.name == framework.name}
        elif framework != spec.framework(framework.name):
            reasons[framework.name] = _reason_for(framework.name, outcome, framework.is_implied)
    return solved, reasons


def solve_env(fitting: Fitting, repositories: Repositories, spec: EnvSpec, start: Start) -> SolvedEnv:
    """Raises Unsolvable or CannotTell."""
    outcome = find_outcome(fitting, repositories, spec, start)
    if with_torch := _with_torch_for_builds(spec, outcome):
        outcome = find_outcome(fitting, repositories, with_torch, start)
    solved, reasons = _as_solved(fitting, spec, outcome)
    return SolvedEnv(solved, _solution(outcome, fitting), reasons, tuple(_warnings(outcome, fitting)))
