"""The Pythons to try for an env that names none, the likeliest first."""

from provision.model import pip_spec
from provision.model.facts import InstalledEnv
from provision.model.settings import EnvSpec
from provision.model.versions import Version
from provision.model.wheels import DEFAULT_PYTHON, PYTHONS

_OLDEST_TRIED = "3.6"  # an older one is used only where a framework or the user asks for it
_YEAR_OF_PYTHON_3_0 = 2011  # if there had always been one release a year, as there has been since 3.8


def _usual_on(day: str | None) -> str:
    """Return the Python that most packages had wheels for on a day: the one that was out for a year or so."""
    if day is None:
        return DEFAULT_PYTHON
    minor = int(day[:4]) - _YEAR_OF_PYTHON_3_0 - 2
    return min(max(f"3.{max(minor, 0)}", _OLDEST_TRIED, key=Version), DEFAULT_PYTHON, key=Version)


def pythons_to_try(spec: EnvSpec, installed: InstalledEnv | None, from_tables: str | None, own: str) -> list[str]:
    """`from_tables` is the Python that the tables choose for the frameworks. `own` is the host's, for a virtualenv."""
    if spec.python:
        return [spec.python]
    allowed = list(spec.python_choices or PYTHONS)
    if installed and installed.python and Version(installed.python).series(2) in allowed:
        return [Version(installed.python).series(2)]
    for project in spec.projects:
        fitting = [python for python in allowed if pip_spec.suits_python(project.metadata.requires_python, python)]
        allowed = fitting or allowed

    usual = Version(_usual_on(spec.as_of))
    older = [python for python in reversed(allowed) if Version(_OLDEST_TRIED) <= Version(python) <= usual]
    newer = [python for python in allowed if Version(python) > usual]
    likely = Version(spec.likely_python).series(2)
    order = [likely, *older, *newer, from_tables] if spec.as_of else [likely, own, from_tables, *older, *newer]
    return [python for python in dict.fromkeys(order) if python is not None and python in allowed] or allowed[-1:]
