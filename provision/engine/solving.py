"""Solves a connected host's envs, with the indexes and repositories that the host itself will use."""

from dataclasses import replace

from provision.engine.env_survey import first_copy, with_requirements_read
from provision.engine.host import Host
from provision.engine.repositories import account_to_ask_as, repositories_for
from provision.model.errors import HostError, InputError, Problem, Unreachable
from provision.model.lock import LockedEnv
from provision.model.settings import EnvSpec, Settings
from provision.model.stack import Stack
from provision.model.versions import Version
from provision.resources.pip.causes import NETWORK_HINT
from provision.solver.catalogue import Catalogue
from provision.solver.inputs import Start
from provision.solver.once import Once
from provision.solver.stack import Solved, StackSolver
from provision.solver.web import ControllerWeb, HostWeb
from provision.stack.envs.recipes import cuda_for_builds, has_toolkit_for
from provision.stack.tables import NewRow

_solved: Once[Solved] = Once()  # alike hosts are solved once


def _without_implied(spec: EnvSpec) -> EnvSpec:
    """The solver finds out afresh which frameworks the env's packages need."""
    return replace(spec, frameworks=tuple(framework for framework in spec.frameworks if not framework.is_implied))


def _start(host: Host, spec: EnvSpec, seed: LockedEnv | None) -> Start:
    """What the env has, or else what the lock has, stays as far as it can. A new `as_of` starts afresh."""
    copy = first_copy(host, spec)
    installed = with_requirements_read(host, copy) if copy else None
    if installed and spec.python and Version(installed.python or "").series(2) != Version(spec.python).series(2):
        installed = None
    preferred: dict[str, str] = {}
    commits = {}
    if seed and (not spec.as_of or f"as_of {spec.as_of}" in seed.asked):
        preferred |= {name: entry["version"] for name, entry in seed.pip.items()}
    if installed and (not spec.as_of or spec.as_of == installed.as_of):
        preferred |= installed.pip
    entries = list(seed.pip.values()) if seed else []
    if installed:
        entries += [build["entry"] for build in installed.builds.values()]
    for entry in entries:
        if "url" in entry and "commit" in entry:
            commits[entry["url"]] = entry["commit"]
    return Start(installed or (seed.installed if seed else None), preferred | spec.preferred, commits)


class HostSolver:
    def __init__(self, host: Host, settings: Settings, seeds: dict[str, LockedEnv]) -> None:
        self.host = host
        self.seeds = seeds
        self.settings = settings
        for spec in settings.present_envs:
            seed = seeds.get(spec.name)
            self.settings = self.settings.with_env(
                replace(_without_implied(spec), locked=seed.installed if seed else None)
            )

    def _solver(self, spec: EnvSpec) -> StackSolver | None:
        """Return a solver that works as the env's first owner, or None if this run cannot act for one."""
        host = self.host
        account = account_to_ask_as(host, spec)
        if account is None:
            return None
        session = host.session().as_account(account)
        # pip may have a proxy or a certificate of its own, without which its indexes cannot be reached.
        if not host.network.serves(session, "pip") and not (spec.projects or spec.as_of or spec.builds):
            return None
        addresses = [*spec.pip, *(option[-1] for option in spec.pip_options), *(wheel.source for wheel in spec.wheels)]
        addresses += [framework.wheel.source for framework in spec.frameworks if framework.wheel]
        for project in spec.projects:
            addresses += project.metadata.requires
        host.network.known_sites.add(addresses)

        for_dates = ControllerWeb(self.settings.mirror) if spec.as_of else None
        catalogue = Catalogue(HostWeb(session), host.facts.arch, for_dates)
        repositories = repositories_for(host, account)
        return StackSolver(self.settings, host.facts, host.target.tables, False, catalogue, repositories)

    def _may_change(self, spec: EnvSpec) -> bool:
        """Return whether pip may find more than the solver did, as after one of the user's roles has set it up."""
        session = self.host.session().as_account(str(account_to_ask_as(self.host, spec)))
        has_own_roles = any(not role.is_bundled for role in self.host.target.playbook.roles)
        return has_own_roles or self.host.network.own(session).pip_looks_elsewhere

    def _kind_of_host(self, solver: StackSolver, spec: EnvSpec, start: Start) -> str:
        facts = self.host.facts
        web = solver.fitting.catalogue.web
        machine = (facts.system, facts.arch, facts.glibc, facts.driver, facts.toolkit_versions, solver.fitting.cards)
        settings = replace(self.settings, envs=(spec,), roles=())
        indexes = (web.main_index, web.extra_indexes, self._may_change(spec))
        return repr((id(self.host.target.inventory), machine, facts.secure_boot, settings, indexes, start))

    def _solve(self, spec: EnvSpec) -> Solved:
        solver = self._solver(spec)
        if solver is None:
            return Solved()
        self.host.announce(f"solving the env {spec.name}")
        start = _start(self.host, spec, self.seeds.get(spec.name))

        def solve() -> Solved:
            try:
                return solver.solve([spec], {spec.name: start}, self._may_change(spec))
            except Unreachable:
                raise
            except HostError as error:
                return Solved(unsolved={spec.name: error.problem.message})

        key = self._kind_of_host(solver, spec, start)
        solved = _solved.get(key, solve)
        if solver.repositories.is_used:
            self.host.end_downloads()  # git's gateway does not know the sites that the roles will name
        if solved.unsolved:  # that may be this host's own trouble
            _solved.forget(key)
        return solved

    def solve(self, names: list[str]) -> Solved:
        """Solve these envs. Raises an InputError for one that cannot be had."""
        solved = Solved()
        for spec in self.settings.present_envs:
            if spec.name not in names:
                continue
            one = self._solve(spec)
            solved.envs |= one.envs
            solved.unsolved |= one.unsolved
            solved.new_rows += one.new_rows
            needs_solution = spec.projects or spec.as_of or spec.builds or spec.locked_versions
            if spec.name in one.unsolved and needs_solution:
                raise HostError(f"the env {spec.name} cannot be solved", [one.unsolved[spec.name]], NETWORK_HINT)
        return solved

    def rows_for_newer_releases(self) -> list[NewRow]:
        rows = []
        for spec in self.settings.present_envs:
            if spec.frameworks and (solver := self._solver(spec)):
                rows += solver.rows_for_declared_frameworks()
        return rows

    def with_whole_hints(self, problem: Problem) -> Problem:
        for spec in self.settings.present_envs:
            has_hint = any(edit.env == spec.name for fix in problem.fixes for edit in fix)
            if has_hint and (spec.pip or spec.projects) and (solver := self._solver(spec)):
                self.host.announce(f"looking for versions that fit the env {spec.name}")
                return solver.with_whole_hints(problem, {spec.name: _start(self.host, spec, None)})
        return problem


def require_toolkits(settings: Settings, stack: Stack) -> None:
    """Refuse an env whose extensions no toolkit could build, before its torch is downloaded."""
    for spec, env in zip(settings.present_envs, stack.envs, strict=True):
        packages = env.solution.packages if env.solution else ()
        extensions = [package.name for package in packages if package.source and package.source.has_cuda_code]
        cuda = cuda_for_builds(env, stack)
        if extensions and cuda and not has_toolkit_for(cuda, stack):
            message = f"env {env.name}: {extensions[0]} has to be compiled with CUDA {Version(cuda).major}"
            cause = f"its torch is built for CUDA {cuda}, and neither the host nor conda has that toolkit"
            hint = f"add {cuda} to `cuda` if NVIDIA has it for this Ubuntu, or set `torch` to 1.10 or later in the env"
            raise InputError(Problem(message, (spec.cite,) if spec.cite else (), (cause,), hint))
