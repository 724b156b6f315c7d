"""The nearest changes to an env that make it solve. Each is solved as a whole before it is offered."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from datetime import date

import yaml
from packaging.requirements import Requirement
from packaging.version import Version

from provision.model import pip_spec
from provision.model.errors import Edit
from provision.model.projects import without_limits_on
from provision.model.settings import LATEST, PIP, EnvSpec, FrameworkSpec
from provision.solver.errors import Unsolvable
from provision.solver.fitting import with_framework
from provision.solver.inputs import Start
from provision.solver.requirements import spelled
from provision.solver.search import Outcome
from provision.stack.frameworks.registry import definition_of, framework_of, framework_packages

Fix = tuple[Edit, ...]
Solve = Callable[[EnvSpec, Start], Outcome]

_MOST_SINGLE_CHANGES_TRIED = 5
_MOST_FIXES = 2
_MOST_ROUNDS = 6
_PYTHON = "python"


def _limited_packages(spec: EnvSpec) -> dict[str, Requirement]:
    """Return the packages and frameworks whose versions the env limits, and that its own keys can set otherwise."""
    lines = [*spec.pip_constraints, *spec.pip]
    for project in spec.projects:
        lines += [line for line in project.metadata.requires if not pip_spec.is_for_an_extra(line)]
    limited = {}
    for requirement in filter(None, map(pip_spec.parse, lines)):
        name = pip_spec.key_of(requirement.name)
        if requirement.specifier and (name not in framework_packages() or framework_of(name)):
            limited[framework_of(name) or name] = requirement
    for framework in spec.frameworks:
        if framework.version != LATEST:
            limited[framework.name] = Requirement(f"{framework.name}=={framework.version}")
        elif framework.range or any((framework.companions or {}).values()):
            limited[framework.name] = Requirement(framework.name + framework.range)
    return limited


def _with_own_line(spec: EnvSpec, line: str) -> EnvSpec:
    """Return the env as it would be read with this line under its `pip`."""
    name = pip_spec.name_of(line)

    def others(lines: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(other for other in lines if pip_spec.name_of(other) != name)

    return replace(
        spec,
        pip=(*others(spec.pip), line),
        own_pip=(*others(spec.own_pip), line),
        pip_constraints=others(spec.pip_constraints),
        projects=without_limits_on(spec.projects, [str(name)]),
    )


def _with_own_framework(spec: EnvSpec, name: str, version: str, limit: str = "") -> EnvSpec:
    """Return the env as it would be read with this framework as one of its keys."""
    old = spec.framework(name)
    is_from_file = old is not None and old.companions is not None
    companions = dict.fromkeys(old.companions or (), "") if old and is_from_file else None
    definition = definition_of(name)
    # A file may list the framework or its companions for pip while it takes the framework from conda.
    # The env's own key replaces those lines too.
    lines = [line for line in spec.pip if line not in spec.own_pip and "[" not in line]
    taken = [line for line in lines if pip_spec.name_of(line) in (name, *definition.companions)]
    if companions is not None:
        companions |= {str(pip_spec.name_of(line)): "" for line in taken if pip_spec.name_of(line) != name}
    spec = with_framework(spec, FrameworkSpec(name, version, PIP, range=limit, companions=companions))
    projects = without_limits_on(spec.projects, [*definition.pip_names, *definition.companions])
    return replace(spec, projects=projects, pip=tuple(line for line in spec.pip if line not in taken))


def _line(limited: Requirement, versions: str) -> str:
    """Return the requirement with these versions in place of its own."""
    return spelled(limited, with_versions=False) + versions


def _oldest_allowed(limited: Requirement) -> str:
    """Return a specifier for the releases from the user's version upwards."""
    bounds = [clause.version.removesuffix(".*") for clause in limited.specifier if clause.operator != "!="]
    return f">={max(map(Version, bounds)).public}" if bounds else ""


class HintSearch:
    def __init__(self, solve: Solve, spec: EnvSpec, start: Start) -> None:
        self._solve = solve
        self.spec = spec
        self.start = start
        self.limited = _limited_packages(spec)

    def _attempt(self, spec: EnvSpec, lowest: Collection[str] = ()) -> Outcome | Unsolvable:
        try:
            return self._solve(spec, replace(self.start, lowest=lowest))
        except Unsolvable as failure:
            return failure

    def _freed(self, names: Collection[str], only_upwards: bool) -> EnvSpec:
        spec = self.spec
        for name in names:
            versions = _oldest_allowed(self.limited[name]) if only_upwards else ""
            if framework_of(name):
                spec = _with_own_framework(spec, name, LATEST, versions)
            else:
                spec = _with_own_line(spec, _line(self.limited[name], versions))
        return spec

    def _suspects(self, failure: Unsolvable) -> list[str]:
        """Return the limited packages that have a part in a failure. The frameworks, which matter most, come last."""
        names = []
        for package in failure.packages:
            owners = [spec.name for spec in self.spec.frameworks if package in definition_of(spec.name).companions]
            names += owners or [framework_of(package) or package]
        suspects = [name for name in dict.fromkeys(names) if name in self.limited]
        return sorted(suspects, key=lambda name: framework_of(name) is not None)

    def _nearest(self, names: Collection[str]) -> Outcome | Unsolvable:
        """Solve with these packages free: at their first later releases that do, or else their last earlier ones."""
        outcome = self._attempt(self._freed(names, only_upwards=True), lowest=names)
        if isinstance(outcome, Unsolvable):
            return self._attempt(self._freed(names, only_upwards=False))
        return outcome

    def _fix_from(self, names: Collection[str], outcome: Outcome) -> Fix:
        """Return the edits that pin these packages as in the outcome, or none if the env does not solve with them."""
        spec = self.spec
        edits = []
        for name in sorted(names):
            framework = outcome.spec.framework(name)
            if framework:
                spec = _with_own_framework(spec, name, framework.version)
                edits.append(Edit(name, framework.version, spec.name))
            elif name in outcome.picked.versions:
                spec = _with_own_line(spec, _line(self.limited[name], f"=={outcome.picked.versions[name].public}"))
        if spec.own_pip != self.spec.own_pip:
            listed = yaml.safe_dump(list(spec.own_pip), default_flow_style=True, width=1 << 20).strip()
            edits.append(Edit("pip", listed, spec.name))
        return () if isinstance(self._attempt(spec), Unsolvable) else tuple(edits)

    def _with_another_python(self) -> Fix:
        """A Python that is named, or that the env has already, is the only one that has been tried."""
        free = replace(self.spec, python=None, python_choices=(), locked=None, name=f"{self.spec.name}.new")
        try:
            outcome = self._solve(free, Start(commits=self.start.commits))
        except Unsolvable:
            return ()
        return (Edit(_PYTHON, str(outcome.spec.python), self.spec.name),)

    def _on_a_later_day(self) -> Fix:
        assert self.spec.as_of
        today = date.today()
        days = [f"{year}-12-31" for year in range(int(self.spec.as_of[:4]), today.year)]
        for day in (*days, today.isoformat()):
            if day > self.spec.as_of and not isinstance(self._attempt(replace(self.spec, as_of=day)), Unsolvable):
                return (Edit("as_of", day, self.spec.name),)
        return ()

    def _several_at_once(self, failure: Unsolvable) -> Fix:
        """Free each package that a failure names until the env solves, then take back each that need not move."""
        names: list[str] = []
        outcome: Outcome | Unsolvable = failure
        for _ in range(_MOST_ROUNDS):
            if not isinstance(outcome, Unsolvable):
                break
            more = [name for name in self._suspects(outcome) if name not in names]
            if not more:
                break
            names += more
            outcome = self._attempt(self._freed(names, only_upwards=False))
        if isinstance(outcome, Unsolvable):
            return self._with_python_too(names)
        for name in reversed(list(names)):
            fewer = [other for other in names if other != name]
            if fewer and not isinstance(self._attempt(self._freed(fewer, only_upwards=False)), Unsolvable):
                names = fewer
        nearest = self._nearest(names)
        return () if isinstance(nearest, Unsolvable) else self._fix_from(names, nearest)

    def _with_python_too(self, names: list[str]) -> Fix:
        if not names or not (self.spec.python or self.start.installed):
            return ()
        freed = self._freed(names, only_upwards=False)
        python_fix = HintSearch(self._solve, freed, self.start)._with_another_python()
        if not python_fix:
            return ()
        search = HintSearch(
            self._solve, replace(self.spec, python=python_fix[0].value), Start(commits=self.start.commits)
        )
        nearest = search._nearest(names)
        fix = () if isinstance(nearest, Unsolvable) else search._fix_from(names, nearest)
        return (*python_fix, *fix) if fix else ()

    def _single_changes(self, failure: Unsolvable) -> Iterator[Fix]:
        if failure.depends_on_python and (self.spec.python or self.spec.python_choices or self.start.installed):
            yield self._with_another_python()
        for name in self._suspects(failure)[-_MOST_SINGLE_CHANGES_TRIED:]:
            outcome = self._nearest([name])
            if not isinstance(outcome, Unsolvable):
                yield self._fix_from([name], outcome)

    def fixes(self, failure: Unsolvable) -> tuple[Fix, ...]:
        """Return alternatives that each make the env solve. Raises CannotTell."""
        fixes = []
        for fix in filter(None, self._single_changes(failure)):
            fixes.append(fix)
            if len(fixes) == _MOST_FIXES:
                break
        if not fixes:
            fixes = [self._several_at_once(failure)]
        if not any(fixes) and self.spec.as_of:
            fixes = [self._on_a_later_day()]
        return tuple(filter(None, fixes))
