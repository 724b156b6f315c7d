"""Solves one env for one Python.

The frameworks' releases are found first, among those that fit the host, by the metadata of their builds on PyPI. The
tables then choose each one's build, and the env is solved again with exactly those.
"""

import re
from collections.abc import Collection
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
from provision.model.settings import LATEST, PIP, WHEEL, EnvSpec
from provision.model.solution import UNKNOWN_VERSION
from provision.model.stack import Env
from provision.resources.pip.index import option_values
from provision.solver import uv
from provision.solver.catalogue import Indexes
from provision.solver.dated import Picked, pick_versions
from provision.solver.errors import CannotTell, Unsolvable
from provision.solver.fitting import Fitting, at_release, with_framework
from provision.solver.given import Given, provided
from provision.solver.graph import Graph
from provision.solver.repositories import Repositories
from provision.solver.requirements import Platform, name_of
from provision.solver.shelf import Hidden, Release, Rules
from provision.stack.envs.contents import contents_of
from provision.stack.envs.package_facts import is_hopeless_to_build, is_placeholder, why_cards_cannot_run
from provision.stack.envs.releases import admits
from provision.stack.frameworks.registry import (
    definition_of,
    definitions,
    framework_packages,
    framework_versioned_as,
    is_cpu_package,
)
from provision.stack.sources import mirror_for

_MOST_RELEASES_TRIED = 6
_LAST_TENSORFLOW_1 = "1.15.5"
_ANY_GLIBC = "2.99"
_LAST_PIP_BEFORE_PYTHON_3_6 = "20.1"  # that conda has


@dataclass(frozen=True)
class Start:
    """What an env is solved from, besides its spec."""

    installed: InstalledEnv | None = None  # as the host has it, or else as the lock has it
    preferred: dict[str, str] = field(default_factory=dict)
    commits: dict[str, str] = field(default_factory=dict)  # by the URL that was asked for
    lowest: Collection[str] = ()  # see uv.Request


@dataclass(frozen=True)
class Leeway:
    may_leave_lock: bool = False  # the versions in uv.lock or pylock.toml are only preferred
    may_build_anything: bool = False


@dataclass(frozen=True)
class Outcome:
    spec: EnvSpec  # with its Python and its frameworks' releases pinned
    picked: Picked
    graph: Graph
    warnings: tuple[str, ...] = ()
    unseen_builds: dict[str, str] = field(default_factory=dict)  # versions for which PyPI's build has stood in


def _named_in(options: list[str], option: str) -> set[str]:
    """Return the packages that an option such as `--no-binary` names."""
    names: set[str] = set()
    for value in option_values(options, option):
        names.update(name if name == ":all:" else canonicalize_name(name) for name in value.split(","))
    return names


def is_part_of_a_build(project: str) -> bool:
    return any(re.fullmatch(definition.pip_parts, project) for definition in definitions())


class Trial:
    def __init__(
        self, fitting: Fitting, repositories: Repositories, spec: EnvSpec, start: Start, leeway: Leeway
    ) -> None:
        assert spec.python
        self.fitting = fitting
        self.catalogue = fitting.catalogue
        self.repositories = repositories
        self.spec = spec
        self.start = start
        self.leeway = leeway
        self.mirror = mirror_for(fitting.settings.mirror, fitting.facts.arch)
        self.platform = Platform(spec.python, fitting.facts.arch, fitting.facts.glibc or _ANY_GLIBC, self._pip())
        self._passed_over: set[tuple[str, Version]] = set()  # releases whose fitting build did not solve

    def _pip(self) -> str:
        for conda_spec in map(CondaSpec.parse, self.spec.conda):
            if conda_spec.name == "pip" and conda_spec.pinned:
                return f"{conda_spec.pinned}.99"
        is_old = versions.Version(self.spec.python or "") < versions.Version("3.6")
        return _LAST_PIP_BEFORE_PYTHON_3_6 if is_old else Platform.pip

    @cached_property
    def _given(self) -> Given:
        given = Given(self.spec, self.platform, self.catalogue, self.repositories, self.start.commits)
        given.collect([*self.spec.wheels, *(spec.wheel for spec in self.spec.frameworks if spec.wheel)])
        return given

    # What the solver is asked

    def _from_conda(self) -> dict[str, CondaSpec | None]:
        listed: dict[str, CondaSpec | None] = {}
        for conda_spec in map(CondaSpec.parse, self.spec.conda):
            listed[canonicalize_name(conda_spec.name)] = conda_spec
        for requirement in self.platform.active(self.spec.pip):
            if name_of(requirement) in listed and requirement.specifier:
                del listed[name_of(requirement)]  # pip installs last, so its version stands
        return listed | dict.fromkeys(map(name_of, self.platform.active(self.spec.through_conda)))

    def _frameworks_from_conda(self, env: Env) -> dict[str, Release]:
        releases = {}
        for framework in env.frameworks:
            if framework.source in (PIP, WHEEL):
                continue
            definition = definition_of(framework.name)
            is_exact = framework.version.count(".") >= 2
            releases[framework.name] = provided(framework.name, framework.version if is_exact else UNKNOWN_VERSION)
            for name in (*definition.separately_versioned, *dict(framework.companions)):
                releases[name] = provided(name, UNKNOWN_VERSION)
        return releases

    def _limits_of_conda_frameworks(self, env: Env) -> list[Requirement]:
        """Return limits such as `numpy<2`, which must also hold if it is pip that brings the package."""
        pinned = {name_of(line) for line in self.platform.active(self.spec.pip) if "==" in str(line.specifier)}
        limits = []
        for framework in env.frameworks:
            for text in framework.conda_constraints:
                name = CondaSpec.parse(text).name
                # Those packages have the same name and releases on conda as on PyPI. Others, such as mkl, need not.
                if is_hopeless_to_build(name) and name not in pinned and (limit := pip_spec.parse(text)):
                    limits.append(limit)
        return limits

    def _installed(self) -> dict[str, Release]:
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

    def _is_left_as_it_comes(self, spec: EnvSpec, name: str) -> bool:
        """A second framework whose plain package needs no card may only be a helper, as mediapipe's jax is."""
        if spec.framework(name):
            return False
        has_no_tables = self.platform.arch != "x86_64"
        return has_no_tables or (bool(spec.frameworks) and not definition_of(name).has_build_in_version)

    def _why_unfit(
        self, spec: EnvSpec, indexes: Indexes, is_strict: bool, project: str, version: Version
    ) -> Hidden | None:
        if is_placeholder(project, str(version)):
            return Hidden("it is a placeholder that refuses to install")
        name = None if is_cpu_package(project) else framework_versioned_as(project)
        if name is None:
            is_waived = self.fitting.settings.compatibility == "warn"
            reason = None if is_waived else why_cards_cannot_run(project, str(version), self.fitting.cards)
            return Hidden(reason) if reason else None
        if self._is_left_as_it_comes(spec, name):
            return None
        declared = spec.framework(name)
        if version.local or (declared and not admits(declared, str(version))):
            return Hidden("the env asks for another release")
        if (name, version) in self._passed_over:
            return Hidden("its build for this host does not go with the other packages")
        self.fitting.learn_newer_releases(name, indexes)
        conflict = self.fitting.why_not(spec, name, version) if is_strict else None
        if conflict is None:
            return None
        reason = conflict.problem.message.replace(f"{name} {version}", "it")
        return Hidden(reason, conflict.depends_on_python)

    def _pick(
        self, spec: EnvSpec, env: Env, frameworks: list[Requirement], exact: dict[str, str], is_strict: bool = True
    ) -> tuple[Picked, Graph]:
        options = contents_of(self.fitting.settings, spec, env, self.mirror).pip_options
        indexes = Indexes.of(options, self.catalogue.web)
        from_conda = self._from_conda()
        # The frameworks come last. uv would otherwise go back to a package's first releases to keep the newest of them.
        requirements = [*self.platform.active(spec.pip), *self._given.requirements, *frameworks]
        if spec.as_of:  # these have the same name and releases on conda as on PyPI, so PyPI can date them
            requirements += [Requirement(name) for name in from_conda if is_hopeless_to_build(name)]
        constraints = [limit for limit in self.platform.active(spec.pip_constraints) if not limit.url]
        constraints += self._limits_of_conda_frameworks(env)
        overrides = self.platform.active(spec.pip_overrides)

        asked: dict[str, SpecifierSet] = {}
        from_sources = []
        for release in self._given.releases.values():
            from_sources += [
                needed
                for needed, extra in self.platform.dependencies(release.metadata or ProjectMetadata())
                if not extra
            ]
        for requirement in (*requirements, *constraints, *from_sources):
            asked[name_of(requirement)] = asked.get(name_of(requirement), SpecifierSet()) & requirement.specifier

        locked = {name: pins for name, pins in spec.locked_versions.items() if not is_part_of_a_build(name)}
        rules = Rules(
            self.platform,
            indexes,
            partial(self._why_unfit, spec, indexes, is_strict),
            asked=asked,
            given=self._frameworks_from_conda(env) | self._given.releases,
            installed=self._installed(),
            exact=exact,
            from_conda=from_conda,
            as_of=None if spec.locked_versions else spec.as_of,
            locked_versions={} if self.leeway.may_leave_lock else locked,
            locked_digests=spec.locked_digests,
            may_build_anything=self.leeway.may_build_anything,
            no_binary=_named_in(options, "--no-binary") | {build.name for build in spec.builds},
            only_binary=_named_in(options, "--only-binary"),
        )
        request = uv.Request(
            requirements, constraints, overrides, self._preferred(env), self.start.lowest, "--pre" in options
        )
        picked = pick_versions(self.catalogue, rules, request)
        return picked, Graph(picked, requirements)

    def _preferred(self, env: Env) -> dict[str, str]:
        preferred = {}
        if not self.spec.as_of:
            preferred = {framework.name: framework.version for framework in env.frameworks if framework.source == PIP}
        if self.spec.repo and self.spec.repo.uses_tensorflow_1 and not self.spec.as_of:
            preferred["tensorflow"] = _LAST_TENSORFLOW_1
        preferred |= self.start.preferred
        for name, pins in self.spec.locked_versions.items():
            if preferred.get(name, "").partition("+")[0] not in pins:
                preferred[name] = max(pins, key=Version)
        return {
            name: version.partition("+")[0]
            for name, version in preferred.items()
            if name not in self.start.lowest and re.match(r"\d", version)
        }

    # With the frameworks' builds known

    def _exactly(self, spec: EnvSpec) -> Outcome:
        env = self.fitting.env_for(spec)
        contents = contents_of(self.fitting.settings, spec, env, self.mirror)
        requirements = self.platform.active(contents.frameworks)
        indexes = Indexes.of(contents.pip_options, self.catalogue.web)
        exact = {}
        unseen = {}
        for index, requirement in enumerate(requirements):
            name = name_of(requirement)
            clauses = [clause.version for clause in requirement.specifier if clause.operator in ("==", "===")]
            if name not in framework_packages() or not clauses or "*" in clauses[0]:
                continue
            exact[name] = clauses[0]
            if self._is_out_of_sight(name, Version(clauses[0]), indexes):
                unseen[name] = clauses[0]
                exact[name] = Version(clauses[0]).public
                requirements[index] = Requirement(f"{name}=={exact[name]}")
        picked, graph = self._pick(spec, env, requirements, exact)
        outcome = Outcome(spec, picked, graph, tuple(self._given.warnings), unseen)
        return self._with_all_frameworks_fitted(outcome)

    def _is_out_of_sight(self, project: str, version: Version, indexes: Indexes) -> bool:
        """Return whether a build is on a site that does not answer. For a host, that ends the solving."""
        is_listed = any(file.version == version for file in self.catalogue.files(project, indexes))
        if is_listed or not version.local or not self.catalogue.silent:
            return False
        if self.catalogue.web.is_a_host:
            raise CannotTell("; ".join(self.catalogue.silent.values()))
        return True

    def _with_companions(self, spec: EnvSpec, picked: Picked) -> EnvSpec:
        """Name the companions that other packages bring, so that they get the framework's own build."""
        for framework in spec.frameworks:
            if framework.source != PIP or framework.companions is None:
                continue
            brought = [name for name in definition_of(framework.name).companions if name in picked.versions]
            companions = {name: "" for name in brought if name not in self._given.releases} | framework.companions
            spec = with_framework(spec, replace(framework, companions=companions))
        return spec

    def _brought_frameworks(self, spec: EnvSpec, picked: Picked) -> dict[str, Version]:
        """Return the chosen frameworks that the env does not name, those that need a card first."""
        if self.platform.arch != "x86_64":
            return {}  # the tables have no builds to choose from
        brought = {}
        for project, version in picked.versions.items():
            name = framework_versioned_as(project)
            is_from_index = project not in picked.shelf.rules.given and project not in picked.shelf.rules.from_conda
            if name and is_from_index and not is_cpu_package(project) and not spec.framework(name):
                brought[name] = version
        return dict(sorted(brought.items(), key=lambda item: not definition_of(item[0]).has_build_in_version))

    def _with_all_frameworks_fitted(self, outcome: Outcome) -> Outcome:
        spec = self._with_companions(outcome.spec, outcome.picked)
        if spec != outcome.spec:
            return self._exactly(spec)
        for name, version in self._brought_frameworks(spec, outcome.picked).items():
            try:
                return self._exactly(at_release(spec, name, version.public))
            except Unsolvable:
                if not self._is_left_as_it_comes(spec, name):
                    raise
            parent = outcome.graph.parent_of(name) or "the repository"
            warning = f"{parent} brings {name} {version}, which stays without its CUDA libraries"
            outcome = replace(outcome, warnings=(*outcome.warnings, f"{warning}, since those do not fit the env"))
        return outcome

    # Finding the frameworks' releases

    def _freely(self, is_strict: bool) -> tuple[Picked, Graph]:
        """Solve with any release of the frameworks that the env allows. With `is_strict`, it must fit the host."""
        try:
            env = self.fitting.env_for(self.spec)
        except Unsolvable:
            if is_strict:
                raise
            env = Env(self.spec.name, self.platform.python)
        requirements = []
        for framework in self.spec.frameworks:
            if framework.source != PIP:
                continue
            requirements.append(Requirement(framework.name))
            for companion, wanted in (framework.companions or {}).items():
                requirements.append(
                    Requirement(f"{companion}=={wanted}" if wanted[:1].isdigit() else companion + wanted)
                )
        plain = [replace(framework, index=None, extra_index_url=None) for framework in env.frameworks]
        return self._pick(self.spec, replace(env, frameworks=tuple(plain)), requirements, {}, is_strict)

    def _pinned_to(self, picked: Picked) -> EnvSpec:
        spec = self.spec
        for framework in spec.frameworks:
            if framework.source == PIP and framework.name in picked.versions:
                spec = at_release(spec, framework.name, picked.versions[framework.name].public)
        for name, version in self._brought_frameworks(spec, picked).items():
            if not self._is_left_as_it_comes(spec, name):
                spec = at_release(spec, name, version.public)
        return self._with_companions(spec, picked)

    def _by_search(self) -> Outcome:
        first_failure = None
        for _ in range(_MOST_RELEASES_TRIED):
            try:
                picked, graph = self._freely(is_strict=True)
            except Unsolvable as error:
                raise first_failure or error from None
            spec = self._pinned_to(picked)
            if not any(framework.source == PIP for framework in spec.frameworks):
                return self._with_all_frameworks_fitted(Outcome(spec, picked, graph, tuple(self._given.warnings)))
            try:
                return self._exactly(spec)
            except Unsolvable as error:
                first_failure = first_failure or error
            for framework in spec.frameworks:
                declared = self.spec.framework(framework.name)
                if framework.version != LATEST and (declared is None or self.fitting.is_open(declared)):
                    self._passed_over.add((framework.name, Version(framework.version)))
        assert first_failure
        raise first_failure

    def _despite_the_host(self, failure: Unsolvable) -> Outcome:
        """Find the release that the packages want, whatever the host. Its conflict is the one to show, or is waived."""
        self._passed_over.clear()
        try:
            picked, graph = self._freely(is_strict=False)
        except Unsolvable:
            raise failure from None
        spec = self._pinned_to(picked)
        try:
            self.fitting.env_for(spec)
        except Unsolvable as conflict:
            chain = []
            packages = [*conflict.packages, *failure.packages]
            for framework in spec.frameworks:
                chain += graph.chain_to(framework.name)
            problem = replace(conflict.problem, causes=(*chain, *conflict.problem.causes))
            raise Unsolvable(problem, packages, conflict.depends_on_python or failure.depends_on_python) from None
        return self._exactly(spec)

    def solve(self) -> Outcome:
        """Raises Unsolvable or CannotTell."""
        from_pip = [framework for framework in self.spec.frameworks if framework.source == PIP]
        has_say = self.spec.pip or self.spec.projects or self.spec.as_of or self.spec.locked_versions
        is_settled = from_pip and not (has_say and any(map(self.fitting.is_open, from_pip)))
        try:
            return self._exactly(self.spec) if is_settled else self._by_search()
        except Unsolvable as failure:
            unpinned = [name for name in map(framework_versioned_as, failure.packages) if name]
            if is_settled:
                unpinned = [name for name in unpinned if not self.spec.framework(name)]
            if not unpinned:
                raise
            return self._despite_the_host(failure)
