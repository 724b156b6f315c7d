"""Looks packages up in the table of what their metadata does not say."""

from collections.abc import Collection, Sequence

from provision.model.facts import Facts
from provision.model.solution import UNKNOWN_VERSION
from provision.model.versions import Version
from provision.stack.nvidia.cards import Card
from provision.stack.tables import BUILT_IN, Row


def build_row(package: str, version: str) -> Row | None:
    """Return what is known about building this release. If the version is not known, the newest row holds."""
    rows: list[Row] = [row for row in BUILT_IN.get("packages", "builds") if row["package"] == package]
    for row in reversed(rows):
        if version == UNKNOWN_VERSION or Version(version) >= Version(row["first"]):
            return row
    return None


def why_cards_cannot_run(package: str, version: str, cards: Sequence[Card]) -> str | None:
    oldest = (build_row(package, version) or {}).get("min_cc")
    for card in cards:
        if not card.is_within(oldest):
            return f"it needs compute capability {oldest}, and the host has {card}"
    return None


def is_hopeless_to_build(package: str) -> bool:
    return package in BUILT_IN.get("packages", "wheels_only")


def is_same_on_conda(package: str) -> bool:
    """Return whether conda has this package under PyPI's name, with PyPI's releases."""
    return package in BUILT_IN.get("packages", "same_on_conda")


def is_placeholder(package: str, version: str) -> bool:
    """Many old packages require `sklearn`. Its release 0.0 brings scikit-learn, and the later ones fail on purpose."""
    return package == "sklearn" and version != "0.0"


def libraries_from_conda(packages: Collection[str], facts: Facts) -> list[str]:
    """Return conda's packages for the system libraries that these pip packages load and the host lacks."""
    lacking = []
    for row in BUILT_IN.get("packages", "libraries"):
        is_needed = any(package in packages for package in row["packages"])
        if is_needed and not any(facts.version_of(name) for name in row["apt"]):
            lacking.append(row["conda"])
    return lacking
