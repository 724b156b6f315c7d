"""conda's version limits in pip's terms.

pip replaces a package of conda's whenever a dependency asks it to, so it has to be told which versions must stay.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from provision.model.conda_spec import ANY, CondaSpec
from provision.model.facts import InstalledEnv
from provision.model.pip_spec import name_of


@dataclass(frozen=True)
class PipLimit:
    """The versions of one package that pip may choose from."""

    name: str
    versions: str
    conda_spec: str  # the spec that this limit is a translation of

    def __str__(self) -> str:
        return self.name + self.versions


def _pip_range(spec: CondaSpec, installed: str) -> str:
    """Return a range that pip can read and that has the installed version, or "" if there is none."""
    for clauses in spec.alternatives:
        # pip wants `==` where conda has no operator.
        versions = ",".join((clause.operator or "==") + clause.version for clause in clauses)
        try:
            if SpecifierSet(versions).contains(Version(installed), prereleases=True):
                return versions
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
        if record is None or spec.version == ANY:
            continue
        # A name alone does not tell: conda's `graphviz` and PyPI's are different programs.
        for name, version in record.python_packages.items():
            if name in left_to_pip:
                continue
            if versions := _pip_range(spec, version):
                limits.append(PipLimit(name, versions, text))
    return limits
