"""Works out which Pythons an environment file allows, and which of its lines apply to each."""

from collections.abc import Iterable

from provision.inventory.envfiles.listing import Line, Listing
from provision.model import pip_spec
from provision.model.conda_spec import CondaSpec
from provision.model.wheels import PYTHONS, best_python
from provision.stack.frameworks.registry import framework_of


def applies(line: Line, python: str) -> bool:
    """Return whether a pip line's marker, if it has one, holds. A Python such as 3.12 stands for its last release."""
    if ";" not in line.text:
        return True
    requirement = pip_spec.parse(line.text)
    if requirement is None:
        return True
    full_version = python if python.count(".") > 1 else f"{python}.99"
    return pip_spec.applies(requirement, full_version)


def active_lines(lines: Iterable[Line], python: str) -> list[Line]:
    return [line for line in lines if applies(line, python)]


def is_framework(line: Line) -> bool:
    """Return whether a pip line is for one of the frameworks."""
    return framework_of(pip_spec.name_of(line.text) or "") is not None


def _has_python_marker(line: Line) -> bool:
    _, _, marker = line.text.partition(";")
    return "python_" in marker


def _deciding_lines(listing: Listing) -> list[Line]:
    """Return the lines whose markers limit the choice of Python.

    Those are the frameworks' lines. Otherwise, a list whose every line has a marker must not come out empty.
    """
    lines = listing.pip + [listed.line for listed in listing.wheels]
    marked = [line for line in lines if _has_python_marker(line)]
    if frameworks := [line for line in marked if is_framework(line)]:
        return frameworks
    return marked if len(marked) == len(lines) else []


def _admits_series(spec: CondaSpec, python: str) -> bool:
    """Return whether the spec admits the first or the last release of a Python such as 3.12."""
    return spec.admits(f"{python}.0") or spec.admits(f"{python}.99")


def _all_wheels_suit(listing: Listing, python: str) -> bool:
    return all(wheel.suits(python) for wheel, line in listing.wheels if applies(line, python))


def python_choices(listing: Listing, spec: CondaSpec | None) -> list[str]:
    """Return the Pythons that the file allows. `spec` is its own line for `python`, without a build."""
    choices = [python for python in PYTHONS if spec is None or _admits_series(spec, python)]
    for limit in listing.python_limits:
        choices = [python for python in choices if pip_spec.suits_python(limit.text, python)]
    if not choices:
        return []
    deciding = _deciding_lines(listing)
    # Each of these two narrows the choice only if it leaves something.
    choices = [python for python in choices if active_lines(deciding, python)] or choices
    choices = [python for python in choices if _all_wheels_suit(listing, python)] or choices
    # The file is read once, for the best Python. So another will do only if the same lines apply to it.
    lines_for_best = active_lines(deciding, best_python(choices))
    return [python for python in choices if active_lines(deciding, python) == lines_for_best]
