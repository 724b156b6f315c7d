"""Solves the envs of one host, and resolves its stack with what the solver chose."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from provision.model import pip_spec
from provision.model.errors import Citation, InputError, Problem
from provision.model.facts import Facts
from provision.model.settings import PIP, EnvSpec, Settings
from provision.model.stack import Env, Stack
from provision.solver.catalogue import Catalogue
from provision.solver.envs import SolvedEnv, conda_limits, find_outcome, plain_indexes, solve_env
from provision.solver.errors import CannotTell, Missing, Unsolvable
from provision.solver.fitting import Fitting
from provision.solver.hints import HintSearch
from provision.solver.inputs import Start
from provision.solver.repositories import Repositories
from provision.stack.fixes import worded
from provision.stack.frameworks.registry import framework_of
from provision.stack.resolve import resolve
from provision.stack.tables import NewRow, Tables

_MOST_CITED = 4
_NO_OTHER_VERSIONS = "no other versions of the pinned packages were found that mend this"


@dataclass
class Solved:
    """The envs that have been solved, and for each other that was to be, why it could not."""

    envs: dict[str, SolvedEnv] = field(default_factory=dict)
    unsolved: dict[str, str] = field(default_factory=dict)
    new_rows: list[NewRow] = field(default_factory=list)

    def settings(self, settings: Settings) -> Settings:
        for env in self.envs.values():
            settings = settings.with_env(env.spec)
        return settings

    def _with_reasons(self, env: Env) -> Env:
        solved = self.envs.get(env.name)
        if solved is None:
            return env
        reasons = solved.reasons
        frameworks = [
            replace(framework, reason=reasons.get(framework.name, framework.reason)) for framework in env.frameworks
        ]
        return replace(env, frameworks=tuple(frameworks), python_reason=reasons["python"], solution=solved.solution)

    def stack(self, settings: Settings, facts: Facts, tables: Tables, any_card: bool = False) -> Stack:
        stack = resolve(self.settings(settings), facts, tables.with_rows(self.new_rows), any_card)
        warnings = list(stack.warnings)
        for name, env in self.envs.items():
            warnings += [f"env {name}: {warning}" for warning in env.warnings]
        return replace(stack, envs=tuple(map(self._with_reasons, stack.envs)), warnings=tuple(warnings))


def _cites(spec: EnvSpec, failure: Unsolvable) -> tuple[Citation, ...]:
    """Return the lines that ask for the packages in a conflict."""
    cites = list(failure.problem.cites)
    cites += [
        cite for text, cite in spec.cites.items() if text in spec.pip and pip_spec.key_of(text) in failure.packages
    ]
    frameworks = set(map(framework_of, failure.packages))
    cites += [framework.cite for framework in spec.frameworks if framework.cite and framework.name in frameworks]
    return tuple(dict.fromkeys(cites))[:_MOST_CITED] or tuple(filter(None, [spec.cite]))


def _hint_without_a_fix(search: HintSearch) -> str:
    further = search.further_failure
    if further is None:
        return f"{_NO_OTHER_VERSIONS}; try leaving one out"
    reasons = "; ".join(further.problem.causes) or further.problem.message
    return f"other versions alone do not mend this, so first correct or leave out what else is in the way: {reasons}"


class StackSolver:
    def __init__(
        self,
        settings: Settings,
        facts: Facts,
        tables: Tables,
        any_card: bool,
        catalogue: Catalogue,
        repositories: Repositories,
    ) -> None:
        self.fitting = Fitting(settings, facts, tables, any_card, catalogue)
        self.repositories = repositories

    def rows_for_declared_frameworks(self) -> list[NewRow]:
        """Return rows for the releases that are newer than the tables, as far as the indexes can be asked."""
        for spec in self.fitting.settings.present_envs:
            for framework in spec.frameworks:
                if framework.source == PIP:
                    with suppress(CannotTell):
                        self.fitting.learn_newer_releases(framework.name, plain_indexes(self.fitting, spec))
        return self.fitting.new_rows

    def _hint_search(self, spec: EnvSpec, start: Start, failure: Unsolvable) -> HintSearch:
        return HintSearch(partial(find_outcome, self.fitting, self.repositories), spec, start, failure)

    def _problem(self, spec: EnvSpec, start: Start, failure: Unsolvable) -> Problem:
        """Return the failure as the user sees it, with the nearest fixes as its hint."""
        message = f"env {spec.name}: {failure.problem.message}"
        problem = replace(failure.problem, message=message, cites=_cites(spec, failure), fixes=())
        search = self._hint_search(spec, start, failure)
        with suppress(CannotTell):
            if fixes := search.other_versions():
                return replace(problem, hint=worded(fixes), fixes=fixes)
            if fix := search.leaving_out():
                hint = f"{problem.hint or _NO_OTHER_VERSIONS}. If the code can do with less, {worded([fix])}"
                return replace(problem, hint=hint, fixes=(fix,))
            return replace(problem, hint=problem.hint or _hint_without_a_fix(search))
        return problem

    def solve(self, specs: list[EnvSpec], starts: Mapping[str, Start], may_change: bool = False) -> Solved:
        """Solve these envs. Raises an InputError with the problems of all.

        `may_change` says that the indexes may have more when pip runs, so that a missing package is no error yet.
        """
        solved = Solved(new_rows=self.fitting.new_rows)
        problems = []
        for spec in specs:
            start = starts.get(spec.name, Start())
            try:
                solved.envs[spec.name] = solve_env(self.fitting, self.repositories, spec, start)
            except CannotTell as error:
                solved.unsolved[spec.name] = str(error)
            except Unsolvable as failure:
                if may_change and isinstance(failure, Missing):
                    solved.unsolved[spec.name] = "; ".join(failure.problem.causes)
                else:
                    problems.append(self._problem(spec, start, failure))
        if problems:
            raise InputError(*problems)
        return solved

    def with_whole_hints(self, problem: Problem, starts: Mapping[str, Start]) -> Problem:
        """Return a conflict that the tables found, with hints that also suit the other packages of its env."""
        names = {edit.env for fix in problem.fixes for edit in fix if edit.env}
        specs = [spec for spec in self.fitting.settings.present_envs if spec.name in names]
        if len(specs) != 1 or not (specs[0].pip or specs[0].projects or conda_limits(specs[0])):
            return problem
        (spec,) = specs
        failure = Unsolvable(problem, [framework.name for framework in spec.frameworks], depends_on_python=True)
        search = self._hint_search(spec, starts.get(spec.name, Start()), failure)
        try:
            fixes = search.other_versions()
        except CannotTell:
            return problem
        # Those that leave the env as it is, such as another driver, are still the tables' to offer.
        fixes = (*(fix for fix in problem.fixes if not any(edit.env for edit in fix)), *fixes)
        hint = worded(fixes) if fixes else _hint_without_a_fix(search)
        return replace(problem, hint=problem.hint.replace(worded(problem.fixes), hint), fixes=fixes)
