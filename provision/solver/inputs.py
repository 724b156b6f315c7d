"""Turns one env, for one Python, into what the solver is given: the requirements, and the rules for its candidates."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from provision.model import pip_spec, versions
from provision.model.conda_spec import CondaSpec
from provision.model.facts import InstalledEnv
from provision.model.projects import ProjectMetadata
from provision.model.settings import PIP, WHEEL, EnvSpec
from provision.model.solution import UNKNOWN_VERSION
from provision.model.stack import Env
from provision.resources.pip.index import option_values
from provision.solver import uv
from provision.solver.candidates import Exclusion, Release, Rules
from provision.solver.catalogue import Indexes
from provision.solver.dated import Picked, pick_versions
from provision.solver.fitting import Fitting
from provision.solver.given import Given, provided
from provision.solver.graph import Graph
from provision.solver.repositories import Repositories
from provision.solver.requirements import Platform, name_of
from provision.stack.envs.package_facts import is_same_on_conda
from provision.stack.frameworks.registry import builds_of, definition_of, definitions, framework_versioned_as

_LAST_TENSORFLOW_1 = "1.15.5"
_ANY_GLIBC = "2.99"
_LAST_PIP_BEFORE_PYTHON_3_6 = "20.1"  # that conda has

# Says why a project's release must not be chosen, given the indexes that the env uses.
WhyUnfit = Callable[[Indexes, str, Version], Exclusion | None]


@dataclass(frozen=True)
class Start:
    """What an env is solved from, besides its spec."""

    installed: InstalledEnv | None = None  # as the host has it, or else as the lock has it
    preferred: dict[str, str] = field(default_factory=dict)
    commits: dict[str, str] = field(default_factory=dict)  # by the URL that was asked for
    lowest: Collection[str] = ()  # see uv.Request


@dataclass(frozen=True)
class Relaxation:
    """What is allowed only once the env has failed to solve without it."""

    may_leave_lock: bool = False  # the versions in uv.lock or pylock.toml are only preferred
    may_build_anything: bool = False  # also what has wheels for other Pythons


def is_part_of_a_build(project: str) -> bool:
    """Return whether a project's version follows from a framework's build, as that of nvidia-cudnn-cu12 does."""
    return any(re.fullmatch(definition.pip_parts, project) for definition in definitions())


def _named_in(options: list[str], option: str) -> set[str]:
    """Return the packages that an option such as `--no-binary` names."""
    names: set[str] = set()
    for value in option_values(options, option):
        names.update(name if name == ":all:" else canonicalize_name(name) for name in value.split(","))
    return names


def _pip_version(spec: EnvSpec) -> str:
    """Return the newest pip that the env can have, which decides the wheels that it can install."""
    for conda_spec in map(CondaSpec.parse, spec.conda):
        if conda_spec.name == "pip" and conda_spec.pinned:
            return f"{conda_spec.pinned}.99"
    if versions.Version(spec.python or "") < versions.Version("3.6"):
        return _LAST_PIP_BEFORE_PYTHON_3_6
    return Platform.pip


def _frameworks_from_conda(env: Env) -> dict[str, Release]:
    """Return stand-ins for conda's frameworks and their companions, so that pip's packages can require them."""
    releases = {}
    for framework in env.frameworks:
        if framework.source in (PIP, WHEEL):
            continue
        is_exact = framework.version.count(".") >= 2
        releases[framework.name] = provided(framework.name, framework.version if is_exact else UNKNOWN_VERSION)
        for name in (*definition_of(framework.name).separately_versioned, *dict(framework.companions)):
            releases[name] = provided(name, UNKNOWN_VERSION)
    return releases


class SolverInputs:
    """The parts of an env that stay the same whichever releases of the frameworks are tried."""

    def __init__(
        self, fitting: Fitting, repositories: Repositories, spec: EnvSpec, start: Start, relaxation: Relaxation
    ) -> None:
        assert spec.python
        self.fitting = fitting
        self.spec = spec
        self.start = start
        self.platform = Platform(spec.python, fitting.facts.arch, fitting.facts.glibc or _ANY_GLIBC, _pip_version(spec))
        self._repositories = repositories
        self._relaxation = relaxation

    @cached_property
    def given(self) -> Given:
        """The packages that come from a URL, a wheel or the repository. They are fetched at first use."""
        given = Given(self.spec, self.platform, self.fitting.catalogue, self._repositories, self.start.commits)
        framework_wheels = [framework.wheel for framework in self.spec.frameworks if framework.wheel]
        given.collect([*self.spec.wheels, *framework_wheels])
        return given

    def solve_with(
        self, env: Env, options: list[str], frameworks: list[Requirement], exact: dict[str, str], why_unfit: WhyUnfit
    ) -> tuple[Picked, Graph]:
        """Solve the env with these requirements for its frameworks. Raises Unsolvable or CannotTell.

        `options` are pip's. `exact` has the one build that each of some frameworks and companions must be.
        """
        spec = self.spec
        indexes = Indexes.of(options, self.fitting.catalogue.web)
        from_conda = self._packages_from_conda()
        # The frameworks come last. uv would otherwise go back to a package's first releases to keep the newest of them.
        requirements = [*self.platform.active(spec.pip), *self.given.requirements, *frameworks]
        if spec.as_of:  # PyPI's dates then stand in for conda's
            requirements += [Requirement(name) for name in from_conda if is_same_on_conda(name)]
        constraints = [limit for limit in self.platform.active(spec.pip_constraints) if not limit.url]
        constraints += self._limits_of_conda_frameworks(env)

        rules = Rules(
            self.platform,
            indexes,
            partial(why_unfit, indexes),
            partial(self._needs_of_helper, env),
            asked=self._limits_by_project([*requirements, *constraints]),
            given=_frameworks_from_conda(env) | self.given.releases,
            installed=self._installed_releases(),
            exact=exact,
            from_conda=from_conda,
            as_of=None if spec.locked_versions else spec.as_of,
            locked_versions=self._binding_locked_versions(),
            locked_digests=spec.locked_digests,
            may_build_anything=self._relaxation.may_build_anything,
            no_binary=_named_in(options, "--no-binary") | {build.name for build in spec.builds},
            only_binary=_named_in(options, "--only-binary"),
        )
        request = uv.Request(
            requirements,
            constraints,
            overrides=self.platform.active(spec.pip_overrides),
            preferred=self._preferred_versions(env),
            lowest=self.start.lowest,
            allows_prereleases="--pre" in options,
        )
        picked = pick_versions(self.fitting.catalogue, rules, request)
        return picked, Graph(picked, requirements)

    def _needs_of_helper(self, env: Env, project: str, version: Version) -> tuple[str, ...]:
        """Return the tables' pins for a framework that is there as a plain package, as tensorflow-cpu beside torch is.

        The env's own frameworks get their pins with their builds.
        """
        name = framework_versioned_as(project)
        if name is None or definition_of(name).has_build_in_version:
            return ()
        if any(framework.name == name for framework in env.frameworks):
            return ()
        for build in builds_of(self.fitting.tables, name, PIP, on_gpu=False):
            if build.version == str(version):
                return build.pins
        return ()

    def _packages_from_conda(self) -> dict[str, CondaSpec | None]:
        """Return the packages that conda installs, each with conda's spec for it if the env has one."""
        packages: dict[str, CondaSpec | None] = {}
        for conda_spec in map(CondaSpec.parse, self.spec.conda):
            packages[canonicalize_name(conda_spec.name)] = conda_spec
        for requirement in self.platform.active(self.spec.pip):
            if name_of(requirement) in packages and requirement.specifier:
                del packages[name_of(requirement)]  # pip installs last, so its version stands
        for requirement in self.platform.active(self.spec.through_conda):
            packages[name_of(requirement)] = None
        return packages

    def _limits_of_conda_frameworks(self, env: Env) -> list[Requirement]:
        """Return limits such as `numpy<2`, which must also hold if it is pip that brings the package."""
        pinned = {name_of(line) for line in self.platform.active(self.spec.pip) if "==" in str(line.specifier)}
        limits = []
        for framework in env.frameworks:
            for text in framework.conda_constraints:
                name = CondaSpec.parse(text).name
                if is_same_on_conda(name) and name not in pinned and (limit := pip_spec.parse(text)):
                    limits.append(limit)
        return limits

    def _limits_by_project(self, requirements: list[Requirement]) -> dict[str, SpecifierSet]:
        """Return all that these requirements, and the packages that come from no index, ask of each project."""
        requirements = list(requirements)
        for release in self.given.releases.values():
            dependencies = self.platform.dependencies(release.metadata or ProjectMetadata())
            requirements += [needed for needed, extra in dependencies if not extra]

        limits: dict[str, SpecifierSet] = defaultdict(SpecifierSet)
        for requirement in requirements:
            limits[name_of(requirement)] &= requirement.specifier
        return dict(limits)

    def _installed_releases(self) -> dict[str, Release]:
        """Return the releases that the env has already and that are to stay if they can."""
        env = self.start.installed
        if env is None or env.requires is None:
            return {}
        releases = {}
        for name, version in env.pip.items():
            if name in self.start.preferred:
                metadata = ProjectMetadata(name, requires=env.requires.get(name, ()))
                is_from_index = name not in env.origins and name not in env.conda
                releases[name] = replace(provided(name, version, metadata), is_on_index=is_from_index)
        return releases

    def _binding_locked_versions(self) -> dict[str, tuple[str, ...]]:
        """Return the versions in the file's lock that must hold. The frameworks' builds follow the host instead."""
        if self._relaxation.may_leave_lock:
            return {}
        return {name: pins for name, pins in self.spec.locked_versions.items() if not is_part_of_a_build(name)}

    def _preferred_versions(self, env: Env) -> dict[str, str]:
        """Return the versions to keep if they fit. The file's lock outranks the host's env, and that the tables."""
        preferred = {}
        if not self.spec.as_of:
            preferred = {framework.name: framework.version for framework in env.frameworks if framework.source == PIP}
            if self.spec.repo and self.spec.repo.uses_tensorflow_1:
                preferred["tensorflow"] = _LAST_TENSORFLOW_1
        preferred |= self.start.preferred
        preferred = {name: version.partition("+")[0] for name, version in preferred.items()}
        for name, pins in self.spec.locked_versions.items():
            if preferred.get(name) not in pins:
                preferred[name] = max(pins, key=Version).partition("+")[0]

        usable = {}
        for name, version in preferred.items():
            if name not in self.start.lowest and version[:1].isdigit():
                usable[name] = version
        return usable
