"""The nearest changes to an env that make it solve. Each is solved as a whole before it is offered."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from datetime import date

import yaml
from packaging.requirements import Requirement
from packaging.version import Version

from provision.model import pip_spec
from provision.model.errors import Edit
from provision.model.projects import FileSpec
from provision.model.settings import LATEST, EnvSpec, FrameworkSpec
from provision.solver.edited_specs import with_own_framework, with_own_line, without_packages
from provision.solver.envs import conda_limits
from provision.solver.errors import Unsolvable
from provision.solver.fitting import with_framework
from provision.solver.inputs import Start
from provision.solver.requirements import spelled
from provision.solver.search import Outcome
from provision.stack.frameworks.registry import (
    FRAMEWORKS,
    definition_of,
    framework_of,
    framework_packages,
    is_cpu_package,
)

# Edits that together make an env solve. An empty one means that none was found.
Fix = tuple[Edit, ...]
Solve = Callable[[EnvSpec, Start], Outcome]

_MOST_SINGLE_CHANGES_TRIED = 5
_MOST_FIXES = 2
_MOST_ROUNDS = 6


def _listed_requirements(spec: EnvSpec) -> list[Requirement]:
    """Return what the env and its repository's projects ask pip for, apart from the projects' extras."""
    lines = list(spec.pip)
    for project in spec.projects:
        lines += [line for line in project.metadata.requires if not pip_spec.is_for_an_extra(line)]
    return list(filter(None, map(pip_spec.parse, lines)))


def _packages_of_repository_only(spec: EnvSpec) -> set[str]:
    """Return the listed packages that none of the env's own keys asks for."""
    names = {pip_spec.key_of(requirement.name) for requirement in _listed_requirements(spec)}
    names -= set(map(pip_spec.key_of, spec.own_pip))
    names -= {build.name for build in spec.builds}
    if spec.jupyter:
        names.discard("ipykernel")
    return names


def _framework_key(spec: EnvSpec, package: str) -> str | None:
    """Return the env's key that sets this package's version, if that is a framework's and not `pip`."""
    name = framework_of(package)
    if name and is_cpu_package(package) and not spec.framework(name):
        return None  # such as tensorflow-cpu beside another framework, which is installed as it is written
    return name


def _as_new_env(spec: EnvSpec) -> EnvSpec:
    """Return the env with any Python. Under its own name, it would be held to the one that it has on the host."""
    return replace(spec, python=None, python_choices=(), locked=None, name=f"{spec.name}.new")


def _conda_pins(spec: EnvSpec) -> list[Requirement]:
    """Return a repository's pins for conda, such as `numpy=1.19.2`, that a line under `pip` can replace."""
    if not spec.repo:
        return []
    pins = []
    for conda_spec in conda_limits(spec):
        if conda_spec.pinned and (pin := pip_spec.parse(f"{conda_spec.name}=={conda_spec.pinned}")):
            pins.append(pin)
    return pins


def _limited_packages(spec: EnvSpec) -> dict[str, Requirement]:
    """Return the packages and frameworks whose versions the env limits, and that its own keys can set otherwise."""
    constraints = filter(None, map(pip_spec.parse, spec.pip_constraints))
    limited = {}
    for requirement in (*_conda_pins(spec), *constraints, *_listed_requirements(spec)):
        name = pip_spec.key_of(requirement.name)
        if requirement.specifier and (name not in framework_packages() or framework_of(name)):
            limited[_framework_key(spec, name) or name] = requirement
    for framework in spec.frameworks:
        if framework.version != LATEST:
            limited[framework.name] = Requirement(f"{framework.name}=={framework.version}")
        elif framework.range or any((framework.companions or {}).values()):
            limited[framework.name] = Requirement(framework.name + framework.range)
    return limited


def _with_versions(requirement: Requirement, versions: str) -> str:
    """Return the requirement's line with these versions in place of its own."""
    return spelled(requirement, with_versions=False) + versions


def _this_or_later(requirement: Requirement) -> str:
    """Return a specifier for the releases from the user's version upwards."""
    bounds = [clause.version.removesuffix(".*") for clause in requirement.specifier if clause.operator != "!="]
    if not bounds:
        return ""
    return f">={max(map(Version, bounds)).public}"


def _pinned_companions(framework: FrameworkSpec | None) -> dict[str, str]:
    """Return the companions of which a file asks for one version, as in `torchvision==0.15.0`."""
    if framework is None or framework.companions is None:
        return {}
    return {name: wanted for name, wanted in framework.companions.items() if wanted[:1].isdigit()}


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
    """Every method raises CannotTell if the metadata for an attempt cannot be had."""

    def __init__(self, solve: Solve, spec: EnvSpec, start: Start, failure: Unsolvable) -> None:
        self._solve = solve
        self._spec = spec
        self._start = start
        self._failure = failure
        self._limited = _limited_packages(spec)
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
        """Return the edit that leaves out the fewest of a repository's packages that the env solves without."""
        if not self._spec.repo:
            return ()  # the user's own files can simply be edited
        removable = _packages_of_repository_only(self._spec) - set(framework_packages())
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
        search = self._search_in(_as_new_env(self._spec))
        outcome = search._attempt(search._spec)
        if isinstance(outcome, Unsolvable):
            return ()
        return (Edit("python", str(outcome.spec.python), self._spec.name),)

    def _several_changes(self) -> Fix:
        """Return edits for several packages, and for Python too if no versions of theirs are enough."""
        names, outcome = self._free_until_solved(self._suspects(self._failure.packages))
        if not isinstance(outcome, Unsolvable):
            return self._nearest_versions(self._those_that_must_move(names))
        if not names:
            return ()
        if set(outcome.packages).isdisjoint([*self._failure.packages, *names]):
            self.further_failure = outcome
        if not self._is_python_limited():
            return ()

        # Another Python may have no wheels of further pinned packages, which then have to move as well.
        names, outcome = self._search_in(_as_new_env(self._spec))._free_until_solved(names)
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
        """Return the edits that move these packages to their first later releases that do, or their last earlier."""
        lowest = list(names)
        for name in names:
            lowest += _pinned_companions(self._spec.framework(name))
        # The Python that suits the user's versions comes first. A newer one has no wheels of their next releases.
        likely_python = self._spec.likely_python or self._failure.python
        outcome = self._attempt(replace(self._with_later_versions_of(names), likely_python=likely_python), lowest)
        if isinstance(outcome, Unsolvable):
            outcome = self._attempt(self._with_any_version_of(names))
        if isinstance(outcome, Unsolvable):
            return ()
        return self._pins_as_in(outcome, names)

    # Their parts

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
        """Return a search in the env with another Python, for which it would be made anew."""
        return HintSearch(self._solve, spec, Start(commits=self._start.commits), self._failure)

    def _free_until_solved(self, names: list[str]) -> tuple[list[str], Outcome | Unsolvable]:
        """Allow any version of these packages, and then of those that each failure names. Return all, and the end."""
        if not names:
            return names, self._failure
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
        """Return the packages without each one whose own limit the env still solves with."""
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
            names += owners or [_framework_key(self._spec, package) or package]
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
            pinned = _pinned_companions(self._spec.framework(name))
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
        for name, wanted in _pinned_companions(old).items():
            picked = outcome.picked.versions.get(name)
            if picked and picked.public != Version(wanted).public:
                moved.append(f"{name}=={picked.public}")
        return tuple(moved)
