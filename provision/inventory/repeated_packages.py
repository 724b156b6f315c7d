"""Packages that are listed more than once. Every line holds, so lines that contradict each other are an error."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import combinations

from provision.inventory.listing import Line
from provision.model import pip_spec
from provision.model.conda_spec import CondaSpec
from provision.model.errors import InputError, Problem
from provision.model.frameworks import framework_of


def _pip_lines_clash(one: str, other: str) -> bool:
    first, second = pip_spec.parse(one), pip_spec.parse(other)
    assert first and second
    if first.url and second.url:
        return pip_spec.origin(first.url) != pip_spec.origin(second.url)
    return not pip_spec.can_both_hold(first.specifier, second.specifier)


def _conda_lines_clash(one: str, other: str) -> bool:
    return not CondaSpec.parse(one).overlaps(CondaSpec.parse(other))


def _clashes(named: Iterable[tuple[str, Line]], clash: Callable[[str, str], bool]) -> list[Problem]:
    groups: dict[str, dict[str, Line]] = defaultdict(dict)
    for name, line in named:
        # `tensorflow` and `tensorflow-gpu` are names for one thing, but jaxlib has versions of its own.
        subject = name if name == "jaxlib" else framework_of(name) or name
        groups[subject].setdefault(line.text, line)
    problems = []
    for subject, lines in groups.items():
        pair = next((pair for pair in combinations(lines.values(), 2) if clash(pair[0].text, pair[1].text)), None)
        if pair:
            message = f"these lines conflict, since no version of {subject} meets both"
            problems.append(Problem(message, (pair[0].cite, pair[1].cite), hint="change or remove one of them"))
    return problems


def refuse_contradictions(conda: Iterable[Line], pip: Iterable[Line]) -> None:
    """`pip` has the lines whose markers hold."""
    problems = _clashes(((CondaSpec.parse(line.text).name, line) for line in conda), _conda_lines_clash)
    named = ((name, line) for line in pip if (name := pip_spec.name_of(line.text)))
    problems += _clashes(named, _pip_lines_clash)
    if problems:
        raise InputError(*problems)
