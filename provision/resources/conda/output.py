"""Reading what conda prints: its solver's refusals, and the tips that are of no use while a run is going on."""

import re
from collections.abc import Sequence

from packaging.utils import canonicalize_name

from provision.downloads.session import Session
from provision.transport.session import ProgressReader

# The names of the errors with which conda's solvers give up.
_SOLVER_ERROR = re.compile(r"PackagesNotFound|ResolvePackageNotFound|Unsatisfiable")
# A package in the solver's list (`  - six=1.0`) or at the root of its tree (`├─ six 1.0`), but not a channel's URL.
_REFUSED_PACKAGE = re.compile(
    r"(?m)^(?: *- (?:package |nothing provides requested )?|[├└]─ )(?:\S+::)?([\w.-]+)(?!\S*://)"
)
_VERSION_AND_BUILD = re.compile(r"-\d.*")  # in `six-1.16.0-py_0`

# Each of these matches a whole line, without its indentation.
_TIPS = (
    # How to activate the new env. An installer prints mamba's form of it.
    r"#",
    r"(# )?To (de)?activate (this|an active) environment, use:?",
    r"(#\s+[$>] )?(conda|source|mamba|micromamba) (de)?activate\b.*",
    r"Or to execute a single command in this environment, use:",
    r"(micro)?mamba run .* mycommand",
    # That there is a newer conda.
    r"==> WARNING: A newer version of conda exists\. <==",
    r"(current|latest) version: [\d.]+",
    r"Please update conda by running",
    r"\$ conda update -n base .*",
    r"Or to minimize the number of packages updated during conda update use",
    r"conda install conda=[\d.]+",
    # The advertisement for conda-pypi.
    r".*WARNING conda\.conda_pypi\.main:notify_.*",
    r"Did you know\? .*",
    r"using conda-pypi\. Get started:",
    r"https://bit\.ly/\w+",
)


def is_solver_error(lines: Sequence[str]) -> bool:
    return any(_SOLVER_ERROR.search(line) for line in lines)


def solver_complaint(lines: Sequence[str]) -> list[str]:
    """Return the solver's error and all that follows it, or nothing if conda failed for another reason."""
    for index, line in enumerate(lines):
        if _SOLVER_ERROR.search(line):
            return list(lines[index:])
    return []


def refused_names(lines: Sequence[str]) -> set[str]:
    """Return the names of the packages that the solver says it cannot find or cannot fit in."""
    text = "\n".join(lines)
    error = _SOLVER_ERROR.search(text)
    if not error:
        return set()
    complaint, _, _ = text[error.start() :].partition("Current channels")
    packages = _REFUSED_PACKAGE.findall(complaint)
    return {canonicalize_name(_VERSION_AND_BUILD.sub("", package)) for package in packages}


def tips_to_log(session: Session) -> ProgressReader:
    """Return a progress reader that writes conda's tips to the log, and keeps them out of the live line."""
    tip = re.compile("|".join(_TIPS))

    def read(line: str) -> tuple[int, int, str] | None:
        if not tip.fullmatch(line.strip()):
            return None
        session.say("log", line)
        return 0, 0, ""  # progress with no amount and no text leaves the live line as it is

    return read
