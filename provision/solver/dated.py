"""One run of the solver, or several where `as_of` has to give way, with its failure put into words."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import date, timedelta

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from provision.model.errors import Problem
from provision.model.facts import InstalledEnv
from provision.model.secrets import redact
from provision.model.versions import span
from provision.resources.pip.causes import GENERAL_HINT, MIRROR_HINT, NETWORK_HINT, Cause, cause
from provision.resources.pip.index import PYPI
from provision.solver import uv
from provision.solver.candidates import Candidates, Exclusion, Rules
from provision.solver.catalogue import Catalogue, Indexes
from provision.solver.errors import CannotTell, Missing, Unsolvable
from provision.solver.requirements import name_of, spelled

_PAGES_AT_ONCE = 8
_MOST_LATER_DAYS = 4
_MOST_ROUNDS = 4
_MOST_REASONS = 6
# What goes with a release, such as torch's torchvision, may come out a little after it.
_GRACE = timedelta(days=7)
_LAST_DAY_OF_ALL = "9000-01-01"
# A package in uv's reasons, with any versions, as in `numpy>=1.26,<2`.
_MENTION = re.compile(r"([a-z0-9][a-z0-9.-]*[a-z0-9])(?:\[[\w,-]*\])?((?:[<>=!]=?[\w.*+!]*[\w*],?)*)")


@dataclass(frozen=True)
class Picked:
    versions: dict[str, Version]
    candidates: Candidates


def _excluded_within(candidates: Candidates, project: str, specifier: SpecifierSet) -> dict[Exclusion, list[Version]]:
    versions_by_reason: dict[Exclusion, list[Version]] = {}
    for version, exclusion in sorted(candidates.excluded.get(project, {}).items()):
        if specifier.contains(version, prereleases=False):
            versions_by_reason.setdefault(exclusion, []).append(version)
    return versions_by_reason


def _reason_lines(project: str, excluded: dict[Exclusion, list[Version]]) -> list[str]:
    lines = []
    for exclusion, versions in excluded.items():
        lines.append(f"{project} {span([str(version) for version in versions])}: {exclusion.reason}")
    return lines


def _conflict(candidates: Candidates, reasons: str) -> Unsolvable:
    """Return uv's reasons, with why it was not offered the releases that they ask for."""
    mentioned: dict[str, None] = {}
    exclusion_lines = []
    depends_on_python = False
    for project, clauses in dict.fromkeys(_MENTION.findall(reasons)):
        if project not in candidates.projects:
            continue
        mentioned[project] = None
        try:
            specifier = SpecifierSet(clauses)
        except InvalidSpecifier:
            continue
        excluded_here = _excluded_within(candidates, project, specifier)
        depends_on_python = depends_on_python or any(exclusion.depends_on_python for exclusion in excluded_here)
        if not any(specifier.contains(version, prereleases=True) for version in candidates.releases(project)):
            exclusion_lines += _reason_lines(project, excluded_here)
    causes = (reasons, *list(dict.fromkeys(exclusion_lines))[-_MOST_REASONS:])
    for source, error in candidates.catalogue.silent.items():
        causes += (f"{redact(source)} might have other releases, but it does not answer ({error})",)
    return Unsolvable(Problem("its packages do not go together", causes=causes), list(mentioned), depends_on_python)


def _cause_on(catalogue: Catalogue, indexes: Indexes, requirement: Requirement, rules: Rules) -> Cause | None:
    files = [file.as_index_file() for file in catalogue.files(name_of(requirement), indexes, on_any_system=True)]
    if not files:
        return Cause(f"there is no such project on {redact(', '.join(indexes.all or indexes.link_pages))}")
    platform = rules.platform
    env = InstalledEnv(platform.python, {}, {"pip": platform.pip}, arch=platform.arch)
    return cause(requirement, files, env, platform.glibc)


def _why_not_on_indexes(candidates: Candidates, requirement: Requirement) -> Cause | None:
    """Return why no file on the indexes meets a requirement, or None if one does and is not offered."""
    catalogue = candidates.catalogue
    indexes = candidates.rules.indexes
    found = _cause_on(catalogue, indexes, requirement, candidates.rules)
    if found is None:
        return None
    for source, error in catalogue.silent.items():
        return Cause(f"{redact(source)} does not answer ({error})", NETWORK_HINT)
    if indexes.main and PYPI not in indexes.all:
        try:
            if _cause_on(catalogue, Indexes(PYPI), requirement, candidates.rules) is None:
                return Cause(f"PyPI has it, and the mirror {redact(indexes.main)} does not", MIRROR_HINT)
        except CannotTell:
            pass  # PyPI was asked only to compare the mirror with
    return found


def _require_releases(candidates: Candidates, requirements: list[Requirement]) -> None:
    """Raise an error that names every requirement for which nothing is offered. uv would stop at the first."""
    with ThreadPoolExecutor(_PAGES_AT_ONCE) as pool:
        offers = list(pool.map(candidates.releases, map(name_of, requirements)))
    causes = []
    hints = []
    names = []
    depends_on_python = False
    for requirement, offered in zip(requirements, offers, strict=True):
        project = name_of(requirement)
        specifier = Requirement(spelled(requirement)).specifier
        is_offered = any(specifier.contains(version, prereleases=True) for version in offered)
        if is_offered or project in candidates.rules.given:
            continue
        names.append(project)
        excluded_here = _excluded_within(candidates, project, specifier)
        depends_on_python = depends_on_python or any(exclusion.depends_on_python for exclusion in excluded_here)
        # Asking why takes more requests, so it waits until every Python has been tried.
        found = None
        if candidates.rules.may_build_anything or not excluded_here:
            found = _why_not_on_indexes(candidates, requirement)
        if found:
            causes.append(f"{project}{specifier}: {found}")
            hints.append(found.hint)
        else:
            causes += _reason_lines(project, excluded_here)[-2:]
    if not names:
        return
    hint = "; ".join(dict.fromkeys(filter(None, hints))) or (GENERAL_HINT if hints else "")
    problem = Problem("pip cannot get what the env needs", causes=tuple(causes), hint=hint)
    raise (Missing if hints else Unsolvable)(problem, names, depends_on_python)


def _solve_once(candidates: Candidates, request: uv.Request) -> Picked:
    overridden = set(map(name_of, request.overrides))
    _require_releases(candidates, [needed for needed in request.requirements if name_of(needed) not in overridden])
    try:
        return Picked(uv.solve(candidates, request), candidates)
    except uv.NoSolution as error:
        raise _conflict(candidates, str(error)) from None


def _newest_of_the_day(candidates: Candidates, project: str, as_of: str) -> Version | None:
    asked = candidates.rules.asked.get(project, SpecifierSet())
    in_time = [version for version in candidates.releases(project) if candidates.day_of(project, version) <= as_of]
    return max(asked.filter(in_time), default=None)


def _nearest_to_the_day(picked: Picked, request: uv.Request, as_of: str) -> Picked:
    """Take each package back to its release of that day, unless something needs a later one."""
    for _ in range(_MOST_ROUNDS):
        dated = {}
        for project in picked.versions.keys() - request.preferred.keys():
            if version := _newest_of_the_day(picked.candidates, project, as_of):
                dated[project] = version
        if all(picked.versions[project] == version for project, version in dated.items()):
            break
        preferred = {project: str(version) for project, version in dated.items()}
        request = replace(request, preferred={**preferred, **request.preferred})
        picked = _solve_once(picked.candidates, request)
    return picked


def pick_versions(catalogue: Catalogue, rules: Rules, request: uv.Request) -> Picked:
    """Solve a request. Raises Unsolvable or CannotTell.

    Where the card or a pin needs a release from after `as_of`, what that release needs may come from its day too.
    """
    rules = replace(rules, last_day=rules.as_of)
    for tries_left in reversed(range(_MOST_LATER_DAYS)):
        candidates = Candidates(catalogue, rules)
        try:
            picked = _solve_once(candidates, request)
            break
        except Unsolvable:
            if not candidates.late or not tries_left:
                raise
        latest = min(max(candidates.late.values()), _LAST_DAY_OF_ALL)
        rules = replace(rules, last_day=(date.fromisoformat(latest) + _GRACE).isoformat())
    if rules.as_of and rules.last_day != rules.as_of:
        return _nearest_to_the_day(picked, request, rules.as_of)
    return picked
