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
from provision.solver.errors import Unsolvable
from provision.solver.fitting import with_framework
from provision.solver.inputs import Start
from provision.solver.requirements import spelled
from provision.solver.search import Outcome
from provision.stack.frameworks.registry import definition_of, framework_of, framework_packages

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


def _limited_packages(spec: EnvSpec) -> dict[str, Requirement]:
    """Return the packages and frameworks whose versions the env limits, and that its own keys can set otherwise."""
    constraints = filter(None, map(pip_spec.parse, spec.pip_constraints))
    limited = {}
    for requirement in (*constraints, *_listed_requirements(spec)):
        name = pip_spec.key_of(requirement.name)
        if requirement.specifier and (name not in framework_packages() or framework_of(name)):
            limited[framework_of(name) or name] = requirement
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
        is_python_limited = self._spec.python or self._spec.python_choices or self._start.installed
        if self._failure.depends_on_python and is_python_limited:
            yield self._another_python(self._spec)
        for name in self._suspects(self._failure)[-_MOST_SINGLE_CHANGES_TRIED:]:
            yield self._nearest_versions([name])

    def _several_changes(self) -> Fix:
        """Free each package that a failure names until the env solves, then take back each that need not move."""
        names: list[str] = []
        outcome: Outcome | Unsolvable = self._failure
        for _ in range(_MOST_ROUNDS):
            if not isinstance(outcome, Unsolvable):
                break
            more = [name for name in self._suspects(outcome) if name not in names]
            if not more:
                break
            names += more
            outcome = self._attempt(self._with_any_version_of(names))
        if isinstance(outcome, Unsolvable):
            return self._another_python_and_versions(names)

        for name in reversed(list(names)):
            fewer = [other for other in names if other != name]
            if fewer and self._solves(self._with_any_version_of(fewer)):
                names = fewer
        return self._nearest_versions(names)

    def _another_python(self, spec: EnvSpec) -> Fix:
        """Return the edit that sets the Python which a new env with these packages would get."""
        # Under its own name, the env would be held to the Python that it has on the host.
        new_env = replace(spec, python=None, python_choices=(), locked=None, name=f"{spec.name}.new")
        try:
            outcome = self._solve(new_env, Start(commits=self._start.commits))
        except Unsolvable:
            return ()
        return (Edit("python", str(outcome.spec.python), spec.name),)

    def _another_python_and_versions(self, names: list[str]) -> Fix:
        is_python_limited = self._spec.python or self._start.installed
        if not names or not is_python_limited:
            return ()
        python_fix = self._another_python(self._with_any_version_of(names))
        if not python_fix:
            return ()
        with_that_python = replace(self._spec, python=python_fix[0].value)
        search = HintSearch(self._solve, with_that_python, Start(commits=self._start.commits), self._failure)
        versions_fix = search._nearest_versions(names)
        return (*python_fix, *versions_fix) if versions_fix else ()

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
        try:
            return self._solve(spec, replace(self._start, lowest=lowest))
        except Unsolvable as failure:
            return failure

    def _solves(self, spec: EnvSpec) -> bool:
        return not isinstance(self._attempt(spec), Unsolvable)

    def _suspects(self, failure: Unsolvable) -> list[str]:
        """Return the limited packages that have a part in a failure. The frameworks, which matter most, come last."""
        names = []
        for package in failure.packages:
            owners = [spec.name for spec in self._spec.frameworks if package in definition_of(spec.name).companions]
            names += owners or [framework_of(package) or package]
        suspects = [name for name in dict.fromkeys(names) if name in self._limited]
        return sorted(suspects, key=lambda name: framework_of(name) is not None)

    def _with_any_version_of(self, names: list[str]) -> EnvSpec:
        spec = self._spec
        for name in names:
            if framework_of(name):
                spec = with_own_framework(spec, name, LATEST)
            else:
                spec = with_own_line(spec, _with_versions(self._limited[name], ""))
        return spec

    def _with_later_versions_of(self, names: list[str]) -> EnvSpec:
        """Return the env in which these packages, and a framework's companions, may move upwards only."""
        spec = self._spec
        for name in names:
            versions = _this_or_later(self._limited[name])
            if not framework_of(name):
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
