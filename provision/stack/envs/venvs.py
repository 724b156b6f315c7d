"""Which Python a virtualenv is made from: the host's own where that has the version, and otherwise one from conda."""

from provision.model.facts import Facts
from provision.model.settings import EnvSpec
from provision.model.versions import Version, upstream

_OLDEST_BY_DEFAULT = "3.8"  # hardly a package has releases for an older one


def preferred_python(spec: EnvSpec, facts: Facts) -> str:
    """Return the host's own Python, such as 3.12, for a virtualenv. A conda env has no preference."""
    own = Version(upstream(facts.version_of("python3") or "0"))
    return own.series(2) if spec.venv and own >= Version(_OLDEST_BY_DEFAULT) else ""


def hosts_python(python: str, facts: Facts) -> str | None:
    """Return the name of the host's program and package for this version of Python, if it has that."""
    name = f"python{Version(python).series(2)}"
    installed = facts.version_of(name)
    return name if installed and Version(upstream(installed)).is_release_of(python) else None
