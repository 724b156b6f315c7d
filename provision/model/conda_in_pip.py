"""conda's version limits in pip's terms. pip replaces a package of conda's whenever a dependency asks it to."""

from collections.abc import Iterable
from dataclasses import dataclass

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from provision.model.conda_spec import CondaSpec
from provision.model.facts import InstalledEnv
from provision.model.pip_spec import name_of


@dataclass(frozen=True)
class PipLimit:
    name: str
    versions: str
    conda_spec: str  # the one that it stands for

    def __str__(self) -> str:
        return self.name + self.versions


def _pip_range(spec: CondaSpec, installed: str) -> str:
    """Return a range that pip can read and that has the installed version, or "" if there is none."""
    for alternative in spec.version.split("|"):
        clauses = []
        for clause in alternative.split(","):
            clauses.append(f"=={clause}" if clause[0].isdigit() else clause)
        try:
            if SpecifierSet(",".join(clauses)).contains(Version(installed), prereleases=True):
                return ",".join(clauses)
        except (InvalidSpecifier, InvalidVersion):
            continue
    return ""


def limits_for_pip(conda_specs: Iterable[str], pip_specs: Iterable[str], env: InstalledEnv) -> list[PipLimit]:
    """Return a pip requirement for each of these conda specs that limits a Python package's version.

    A package that is also listed for pip is left to that line, as `conda env create` leaves it.
    """
    left_to_pip = set(map(name_of, pip_specs))
    limits = []
    for text in conda_specs:
        spec = CondaSpec.parse(text)
        record = env.conda_records.get(spec.name)
        if record is None or spec.version == "*":
            continue
        # A name alone does not tell: conda's `graphviz` and PyPI's are different programs.
        for name, version in record.python_packages.items():
            if name not in left_to_pip and (versions := _pip_range(spec, version)):
                limits.append(PipLimit(name, versions, text))
    return limits
