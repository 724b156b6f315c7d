"""Checks packages that are listed more than once. Every line holds, so lines that conflict are an error."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import combinations

from provision.inventory.envfiles.listing import Line
from provision.model import pip_spec
from provision.model.conda_spec import CondaSpec
from provision.model.errors import InputError, Problem
from provision.stack.frameworks.registry import framework_versioned_as


def _conda_name(text: str) -> str:
    return CondaSpec.parse(text).name


def _conda_lines_conflict(one: Line, other: Line) -> bool:
    return not CondaSpec.parse(one.text).overlaps(CondaSpec.parse(other.text))


def _pip_lines_conflict(one: Line, other: Line) -> bool:
    first = pip_spec.parse(one.text)
    second = pip_spec.parse(other.text)
    assert first and second  # both have a name
    if first.url and second.url:
        return pip_spec.origin(first.url) != pip_spec.origin(second.url)
    return not pip_spec.can_both_hold(first.specifier, second.specifier)


def _by_package(lines: Iterable[Line], name_of: Callable[[str], str | None]) -> dict[str, list[Line]]:
    """Group the lines by package. Lines that name no package, or that repeat an earlier one, are left out."""
    lines_by_package = defaultdict(list)
    seen = set()
    for line in lines:
        name = name_of(line.text)
        if name and line.text not in seen:
            seen.add(line.text)
            # `tensorflow` and `tensorflow-gpu` are names for one thing, but jaxlib has versions of its own.
            package = framework_versioned_as(name) or name
            lines_by_package[package].append(line)
    return lines_by_package


def _conflicts(lines_by_package: dict[str, list[Line]], conflict: Callable[[Line, Line], bool]) -> list[Problem]:
    """Return a problem for the first two lines of each package that conflict."""
    problems = []
    for package, lines in lines_by_package.items():
        for one, other in combinations(lines, 2):
            if conflict(one, other):
                message = f"these lines conflict, since no version of {package} meets both"
                problems.append(Problem(message, (one.cite, other.cite), hint="change or remove one of them"))
                break
    return problems


def refuse_contradictions(conda: Iterable[Line], pip: Iterable[Line]) -> None:
    """Raise InputError if two of conda's lines, or two of pip's, conflict. Pass only pip lines whose markers hold."""
    problems = _conflicts(_by_package(conda, _conda_name), _conda_lines_conflict)
    problems += _conflicts(_by_package(pip, pip_spec.name_of), _pip_lines_conflict)
    if problems:
        raise InputError(*problems)
