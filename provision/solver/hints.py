"""The nearest changes to an env that make it solve. Each is solved as a whole before it is offered."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from datetime import date

import yaml
from packaging.requirements import Requirement
from packaging.version import Version

from provision.model.errors import Edit
from provision.model.projects import FileSpec
from provision.model.settings import LATEST, EnvSpec, FrameworkSpec
from provision.solver.edited_specs import as_new_env, with_own_framework, with_own_line, without_packages
from provision.solver.errors import Unsolvable
from provision.solver.fitting import with_framework
from provision.solver.inputs import Start
from provision.solver.limits import framework_key, limited_packages, packages_of_repository_only, pinned_companions
from provision.solver.requirements import spelled
from provision.solver.search import Outcome
from provision.stack.frameworks.registry import (
    FRAMEWORKS,
    definition_of,
    framework_packages,
)

# Edits that together make an env solve. An empty one means that none was found.
Fix = tuple[Edit, ...]
Solve = Callable[[EnvSpec, Start], Outcome]

_MOST_SINGLE_CHANGES_TRIED = 5
_MOST_FIXES = 2
_MOST_ROUNDS = 6


def _with_versions(requirement: Requirement, versions: str) -> str:
    """Return the requirement's line with these versions in place of its own."""
    return spelled(requirement, with_versions=False) + versions


def _this_or_later(requirement: Requirement) -> str:
    """Return a specifier for the releases from the user's version upwards."""
    bounds = [clause.version.removesuffix(".*") for clause in requirement.specifier if clause.operator != "!="]
    if not bounds:
        return ""
    return f">={max(map(Version, bounds)).public}"


def _one_line_of_yaml(value: object) -> str:
    return yaml.safe_dump(value, default_flow_style=True, sort_keys=False, width=1 << 20).strip()


def _file_setting(choice: FileSpec) -> str:
    """Return the value of an env's `file` that stands for this choice."""
    setting: dict[str, object] = {}
    if choice.path:
        setting["path"] = choice.path
    if choice.through_conda:
        setting["installer"] = "conda"
    if not choice.build_strings:
        setting["build_strings"] = False
    for key, names in (("extras", choice.extras), ("groups", choice.groups), ("without", choice.without)):
        if names:
            setting[key] = list(names)
    return _one_line_of_yaml(setting)


class HintSearch:
    """Searches for the edits that mend one failure of an env.

    Every method raises CannotTell if the metadata for an attempt cannot be had.
    """

    def __init__(self, solve: Solve, spec: EnvSpec, start: Start, failure: Unsolvable) -> None:
        self._solve = solve
        self._spec = spec
        self._start = start
        self._failure = failure
        self._limited = limited_packages(spec)
        # Set by `other_versions` if the env has a further fault, which shows once the first is out of the way.
        self.further_failure: Unsolvable | None = None
        # An attempt can take seconds, and the kinds of change often come to the same one.
        self._attempts: list[tuple[EnvSpec, Collection[str], Outcome | Unsolvable]] = []

    def other_versions(self) -> tuple[Fix, ...]:
        """Return alternatives that each make the env solve, with other versions of its packages or of Python."""
        fixes = []
        for fix in self._single_changes():
            if fix:
                fixes.append(fix)
            if len(fixes) == _MOST_FIXES:
                break
        if fixes:
            return tuple(fixes)
        fix = self._several_changes() or self._later_day()
        return (fix,) if fix else ()

    def leaving_out(self) -> Fix:
        """Return the edit that leaves out one of the repository's packages in the conflict, or else all of them."""
        if not self._spec.repo:
            return ()  # the user's own files can simply be edited
        removable = packages_of_repository_only(self._spec) - set(framework_packages())
        suspects = [name for name in self._failure.packages if name in removable]

        choices = [[name] for name in suspects[:_MOST_SINGLE_CHANGES_TRIED]]
        if len(suspects) > 1:
            choices.append(suspects)
        for names in choices:
            spec = without_packages(self._spec, names)
            if self._solves(spec):
                return (Edit("file", _file_setting(spec.repo_file), spec.name),)
        return ()

    # The kinds of change

    def _single_changes(self) -> Iterator[Fix]:
        """Yield the result of changing only Python, and of changing only one package, for each package."""
        if self._failure.depends_on_python and self._is_python_limited():
            yield self._another_python()
        for name in self._suspects(self._failure.packages)[-_MOST_SINGLE_CHANGES_TRIED:]:
            yield self._nearest_versions([name])

    def _another_python(self) -> Fix:
        """Return the edit that sets the Python which a new env with these packages would get."""
        search = self._search_in(as_new_env(self._spec))
        outcome = search._attempt(search._spec)
        if isinstance(outcome, Unsolvable):
            return ()
        return (Edit("python", str(outcome.spec.python), self._spec.name),)

    def _several_changes(self) -> Fix:
        """Return edits for several packages, and for Python too if no versions of theirs are enough."""
        suspects = self._suspects(self._failure.packages)
        if not suspects:
            return ()
        names, outcome = self._free_until_solved(suspects)
        if not isinstance(outcome, Unsolvable):
            return self._nearest_versions(self._those_that_must_move(names))
        if set(outcome.packages).isdisjoint([*self._failure.packages, *names]):
            self.further_failure = outcome
        if not self._is_python_limited():
            return ()

        # Another Python may have no wheels of further pinned packages, which then have to move as well.
        names, outcome = self._search_in(as_new_env(self._spec))._free_until_solved(names)
        if isinstance(outcome, Unsolvable):
            return ()
        python = str(outcome.spec.python)
        search = self._search_in(replace(self._spec, python=python))
        versions_fix = search._nearest_versions(search._those_that_must_move(names))
        if not versions_fix:
            return ()
        return (Edit("python", python, self._spec.name), *versions_fix)

    def _later_day(self) -> Fix:
        """Return the edit that moves `as_of` to the first year's end at which the env solves, or to today."""
        as_of = self._spec.as_of
        if not as_of:
            return ()
        today = date.today()
        year_ends = [f"{year}-12-31" for year in range(int(as_of[:4]), today.year)]
        for day in (*year_ends, today.isoformat()):
            if day > as_of and self._solves(replace(self._spec, as_of=day)):
                return (Edit("as_of", day, self._spec.name),)
        return ()

    def _nearest_versions(self, names: list[str]) -> Fix:
        """Return the edits that move these packages to the first later releases with which the env solves.

        If no later releases solve, they move to the newest earlier ones that do.
        """
        lowest = list(names)
        for name in names:
            lowest += pinned_companions(self._spec.framework(name))
        # The Python that suits the user's versions comes first. A newer one has no wheels of their next releases.
        likely_python = self._spec.likely_python or self._failure.python
        outcome = self._attempt(replace(self._with_later_versions_of(names), likely_python=likely_python), lowest)
        if isinstance(outcome, Unsolvable):
            outcome = self._attempt(self._with_any_version_of(names))
        if isinstance(outcome, Unsolvable):
            return ()
        return self._pins_as_in(outcome, names)

    # The steps that they share

    def _attempt(self, spec: EnvSpec, lowest: Collection[str] = ()) -> Outcome | Unsolvable:
        for earlier_spec, earlier_lowest, earlier_outcome in self._attempts:
            if (earlier_spec, earlier_lowest) == (spec, lowest):
                return earlier_outcome
        outcome: Outcome | Unsolvable
        try:
            outcome = self._solve(spec, replace(self._start, lowest=lowest))
        except Unsolvable as failure:
            outcome = failure
        self._attempts.append((spec, lowest, outcome))
        return outcome

    def _solves(self, spec: EnvSpec) -> bool:
        return not isinstance(self._attempt(spec), Unsolvable)

    def _is_python_limited(self) -> bool:
        return bool(self._spec.python or self._spec.python_choices or self._start.installed)

    def _search_in(self, spec: EnvSpec) -> "HintSearch":
        """Return a search for the env with another Python. That rebuilds it, so its installed versions do not count."""
        return HintSearch(self._solve, spec, Start(commits=self._start.commits), self._failure)

    def _free_until_solved(self, names: list[str]) -> tuple[list[str], Outcome | Unsolvable]:
        """Allow any version of these packages, and then also of those that each further failure names.

        Return all the packages that were freed, and the result of the last attempt.
        """
        outcome = self._attempt(self._with_any_version_of(names))
        for _ in range(_MOST_ROUNDS):
            if not isinstance(outcome, Unsolvable):
                break
            more = [name for name in self._suspects(outcome.packages) if name not in names]
            if not more:
                more = [name for name in self._suspects(outcome.packages_for_any_python) if name not in names]
            if not more:
                break
            names = [*names, *more]
            outcome = self._attempt(self._with_any_version_of(names))
        return names, outcome

    def _those_that_must_move(self, names: list[str]) -> list[str]:
        """Give each package its own limit back in turn, and return those with which the env then stops solving."""
        needed = names
        for name in reversed(names):
            fewer = [other for other in needed if other != name]
            if fewer and self._solves(self._with_any_version_of(fewer)):
                needed = fewer
        return needed

    def _suspects(self, packages: Collection[str]) -> list[str]:
        """Return those of a conflict's packages that the env limits. The frameworks, which matter most, come last."""
        names = []
        for package in packages:
            owners = [spec.name for spec in self._spec.frameworks if package in definition_of(spec.name).companions]
            names += owners or [framework_key(self._spec, package) or package]
        suspects = [name for name in dict.fromkeys(names) if name in self._limited]
        return sorted(suspects, key=lambda name: name in FRAMEWORKS)

    def _with_any_version_of(self, names: list[str]) -> EnvSpec:
        spec = self._spec
        for name in names:
            if name in FRAMEWORKS:
                spec = with_own_framework(spec, name, LATEST)
            else:
                spec = with_own_line(spec, _with_versions(self._limited[name], ""))
        return spec

    def _with_later_versions_of(self, names: list[str]) -> EnvSpec:
        """Return the env in which these packages, and a framework's companions, may move upwards only."""
        spec = self._spec
        for name in names:
            versions = _this_or_later(self._limited[name])
            if name not in FRAMEWORKS:
                spec = with_own_line(spec, _with_versions(self._limited[name], versions))
                continue
            spec = with_own_framework(spec, name, LATEST, versions)
            framework = spec.framework(name)
            pinned = pinned_companions(self._spec.framework(name))
            if framework and framework.companions:
                later = {companion: f">={Version(version).public}" for companion, version in pinned.items()}
                spec = with_framework(spec, replace(framework, companions=framework.companions | later))
        return spec

    def _pins_as_in(self, outcome: Outcome, names: list[str]) -> Fix:
        """Return the edits that pin these packages as in the outcome, or none if the env does not solve with them."""
        spec = self._spec
        edits = []
        for name in sorted(names):
            framework = outcome.spec.framework(name)
            if framework:
                spec = with_own_framework(spec, name, framework.version)
                edits.append(Edit(name, framework.version, spec.name, brings=self._new_companions(framework, outcome)))
            elif name in outcome.picked.versions:
                pin = f"=={outcome.picked.versions[name].public}"
                spec = with_own_line(spec, _with_versions(self._limited[name], pin))
        if spec.own_pip != self._spec.own_pip:
            edits.append(Edit("pip", _one_line_of_yaml(list(spec.own_pip)), spec.name))
        return tuple(edits) if self._solves(spec) else ()

    def _new_companions(self, framework: FrameworkSpec, outcome: Outcome) -> tuple[str, ...]:
        """Return the companions that move while their framework stays, since they are then all that a hint changes."""
        old = self._spec.framework(framework.name)
        if old is None or old.version != framework.version:
            return ()
        moved = []
        for name, wanted in pinned_companions(old).items():
            picked = outcome.picked.versions.get(name)
            if picked and picked.public != Version(wanted).public:
                moved.append(f"{name}=={picked.public}")
        return tuple(moved)
